//! Drives the real journal, next-step function and delivery through seeded schedules of crashes,
//! failing disks, an unreliable Heat, withdrawals, approvals, cancels and runs that overlap. It checks
//! throughout that the answer is what happened, that nothing is removed on doubt, and that tenants keep
//! to their order and their slots.
//!
//! `HEATSHIELD_SIMULATION_RUNS` sets how many schedules run, and `HEATSHIELD_SIMULATION_SEED` the
//! first one's seed.

mod disk;
mod pass;
mod process;
mod threads;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use heatshield::delivery::Origin;
use heatshield::deploy::step::Occasion;
use heatshield::journal::{Journal, State};
use heatshield::model::{Deployment, Entry};
use heatshield::paths::Paths;
use heatshield::policy::OnInterrupt;

use crate::support::*;
use disk::{Condition, SimDisk};
use process::Process;
use world::{Facts, Killed, Shared};

fn add_deployment(shared: &Shared) {
    let mut world = shared.world();
    let (id, is_awaited) = (format!("d{}", world.deployments.len()), world.random.u8(..6) > 0);
    let inputs =
        is_awaited.then(|| json!({"name": "deploy_signal_id", "value": "http://heat.test/"}));
    let (slots, is_tenant) = (world.slots, world.slots > 0 && world.random.u8(..5) > 0);
    let group =
        if is_tenant { format!("t{}", world.random.usize(..2 * slots)) } else { "g".into() };
    let deployment =
        Deployment::new(json!({"id": id, "group": group, "inputs": Vec::from_iter(inputs)}));
    let policies = [OnInterrupt::Fail, OnInterrupt::Fail, OnInterrupt::Rerun, OnInterrupt::Ignore];
    let on_interrupt = policies[world.random.usize(..4)];
    let needs_approval = world.random.u8(..5) == 0;
    world.note(format!(
        "Heat lists {id} of {group}: awaited {is_awaited}, {on_interrupt:?}, approval {needs_approval}"
    ));
    world.deployments.push(Facts {
        entry: Entry::from(&deployment),
        is_tenant,
        is_awaited,
        on_interrupt,
        needs_approval,
        may_be_approved: false,
        is_listed: true,
        withdrawn_at: None,
        starts: 0,
        allowed_starts: 1,
        was_applied: false,
        is_running: false,
        was_cancelled: false,
        was_unstored: false,
        is_held: false,
        answers: Vec::new(),
    });
}

fn any_deployment(shared: &Shared) -> Option<Deployment> {
    let world = &mut *shared.world();
    world.random.choice(&world.deployments).map(|facts| facts.entry.open())
}

/// Something that happens to the server from outside.
fn disturb(shared: &Shared) {
    let (event, chosen) = (shared.roll(8), any_deployment(shared).unwrap());
    let mut world = shared.world();
    match event {
        0..=3 => {
            use Condition::*;
            let condition =
                [Healthy, Healthy, ReadOnly, NoBlocks, NoInodes, Flaky][world.random.usize(..6)];
            world.note(format!("the disk is {condition:?}"));
            world.files.condition = condition;
            world.disk_has_failed |= condition != Healthy;
        }
        4 if world.facts(&chosen.id).is_listed => {
            world.note(format!("Heat withdraws {}", chosen.id));
            let now = world.elapsed;
            let facts = world.facts(&chosen.id);
            (facts.is_listed, facts.withdrawn_at) = (false, Some(now));
            drop(world);
            add_deployment(shared);
        }
        5 => {
            world.note("the cache is lost".into());
            world.cached = None;
        }
        _ => {
            drop(world);
            add_deployment(shared);
        }
    }
}

/// Runs one process, which may be killed at any step, and then perhaps cuts the power.
fn run_a_process(shared: &Shared, journal: &Journal, may_cut_power: bool) {
    let slots = shared.world().slots as u32;
    let steps_left = (shared.roll(2) == 0).then(|| shared.roll(160 + 60 * slots));
    let (kind, chosen) = (shared.roll(12), any_deployment(shared).unwrap());
    shared.world().steps_left = steps_left;
    shared.world().note(format!("process {kind} starts"));
    let ran = catch_unwind(AssertUnwindSafe(|| {
        let mut process = Process::new(shared, journal);
        match kind {
            0 => _ = process.pass(Occasion::RefreshFailedEarly),
            1 => drop(process.cancel(&chosen)),
            2 => process.resend(Origin::LeftOver),
            3 | 4 => journal.holds().iter().for_each(|id| process.approve(id)),
            _ => _ = process.pass(Occasion::Turn),
        }
    }));
    let world = &mut *shared.world();
    match ran {
        Err(broken_rule) if !broken_rule.is::<Killed>() => resume_unwind(broken_rule),
        Err(_) => world.note("it is killed".into()),
        Ok(()) => {}
    }
    world.most_killed = world.most_killed.max(world.running_tenants());
    world.deployments.iter_mut().for_each(|facts| facts.is_running &= !facts.is_tenant);
    (world.steps_left, world.is_dead) = (None, false);
    if may_cut_power && world.random.u8(..3) == 0 {
        world.note("the power is cut".into());
        world.files.cut_power(&mut world.random);
        world.deployments.iter_mut().for_each(|facts| facts.is_running = false);
    }
    world.elapsed += Duration::from_secs(world.random.u64(..40));
}

/// Once all is well again, every deployment that Heat waits for has its answer, and the journal,
/// which `status` goes by, agrees with what happened.
fn check_after_recovery(shared: &Shared, journal: &Journal) {
    let mut world = shared.world();
    world.note("all is well again".into());
    (world.files.condition, world.heat_is_reliable) = (Condition::Healthy, true);
    drop(world);
    while let Some(held) = Process::new(shared, journal).pass(Occasion::Turn) {
        Process::new(shared, journal).approve(&held);
        assert!(journal.hold(&held).is_some_and(|hold| hold.approved), "{held} is held for ever");
    }
    Process::new(shared, journal).resend(Origin::LeftOver);
    Process::new(shared, journal).resend(Origin::Retry);

    let deployments = std::mem::take(&mut shared.world().deployments);
    for facts in deployments.iter().filter(|facts| facts.is_listed) {
        let (id, deployment) = (&facts.entry.id, facts.entry.open());
        let may_be_left = facts.on_interrupt == OnInterrupt::Ignore;
        assert_eq!(journal.state(id), State::Done, "{id} is unfinished");
        assert!(
            !facts.answers.is_empty() || !facts.is_awaited || may_be_left,
            "{id} was never answered"
        );
        let shows_success = match journal.result(id) {
            Ok(stored) => stored.is_some_and(|result| result.failure_reason(&deployment).is_none()),
            Err(_) => !may_be_left,
        };
        assert!(!shows_success || facts.was_applied, "{id} shows as complete, and was not applied");
    }
    shared.world().deployments = deployments;
}

fn run_schedule(shared: &Shared) {
    let paths = Paths::new(Some("/sim".into()), None).unwrap();
    let journal = Journal::on(Arc::new(SimDisk(shared.clone())), &paths);
    // A disk that fails from the very start has no reserve but the one in memory, which the manual
    // says is lost with the power.
    let has_reserve = shared.roll(10) > 0;
    if has_reserve {
        journal.restock_reserve();
    }
    let slots = [0, 0, 0, 0, 1, 2, 3, 8][shared.roll(8) as usize];
    shared.world().slots = slots;
    (0..=3 * slots).for_each(|_| add_deployment(shared));
    for _ in 0..2 + shared.roll(5) {
        (0..shared.roll(3)).for_each(|_| disturb(shared));
        run_a_process(shared, &journal, has_reserve);
    }
    check_after_recovery(shared, &journal);
}

#[test]
fn every_answer_is_true_and_nothing_is_removed_on_doubt() {
    let (runs, first) =
        (setting("HEATSHIELD_SIMULATION_RUNS", 1500), setting("HEATSHIELD_SIMULATION_SEED", 0));
    let (mut counts, mut overlaps, mut most_killed) = ([0; 6], 0, 0);
    for seed in first..first + runs {
        let shared = Shared::new(seed);
        if catch_unwind(AssertUnwindSafe(|| run_schedule(&shared))).is_err() {
            panic!("seed {seed} broke a rule:\n{}", shared.world().history.join("\n"));
        }
        overlaps += u64::from(shared.world().most_killed > 1);
        most_killed = most_killed.max(shared.world().most_killed);
        for facts in &shared.world().deployments {
            let seen = [
                true,
                facts.was_applied,
                facts.was_cancelled,
                facts.was_unstored,
                !facts.is_listed,
                facts.needs_approval && facts.was_applied,
            ];
            counts.iter_mut().zip(seen).for_each(|(count, is_so)| *count += u64::from(is_so));
        }
    }
    let [all, applied, cancelled, unstored, withdrawn, approved] = counts;
    println!(
        "{runs} schedules from seed {first}: {all} deployments, {applied} applied, {cancelled} \
         cancelled, {unstored} with a result that the disk refused, {withdrawn} withdrawn, \
         {approved} applied after approval; {overlaps} killed a pass with several runs under way, \
         and at most {most_killed}"
    );
    assert!(runs < 1000 || overlaps > runs / 50 && most_killed == 8, "runs overlap too rarely");
    assert!(runs < 1000 || counts.iter().all(|count| *count > runs / 20), "some fault is too rare");
}
