//! One process on the simulated server: a pass, the agent resending, `approve` or `cancel`. Only its
//! hooks and its loop over the list are made up. All that decides or records is the real code.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use heatshield::delivery::{Attempt, Clock, Listing, Origin, Pending, Queue};
use heatshield::deploy::advance::Host;
use heatshield::deploy::{self, Cancelling, Execution, Report};
use heatshield::journal::{Audit, Claim, HeldBy, Journal, Marker, State};
use heatshield::model::{Deployment, DeploymentId, Outcome};
use heatshield::policy::OnInterrupt;
use heatshield::run::Cancellation;
use heatshield::sandbox::{Scope, Trace};

use super::world::Shared;

pub struct Process<'a> {
    pub shared: &'a Shared,
    pub journal: &'a Journal,
    listing: Arc<Listing>,
    queue: Queue,
    /// The deployments whose results only this process has had.
    unstored: Vec<DeploymentId>,
    was_told_to_stop: bool,
    /// Whether, at its last look at Heat, the deployment in hand could be known to be withdrawn.
    could_know_withdrawn: Cell<bool>,
}

impl<'a> Process<'a> {
    pub fn new(shared: &'a Shared, journal: &'a Journal) -> Self {
        let listing = Listing::new(Arc::new(shared.clone()), Arc::new(shared.clone()), None);
        Self {
            shared,
            journal,
            listing: listing.into(),
            queue: Queue::default(),
            unstored: Vec::new(),
            was_told_to_stop: false,
            could_know_withdrawn: Cell::new(false),
        }
    }

    /// Another thread of the same process.
    pub fn thread(&self) -> Self {
        let mut thread = Self::new(self.shared, self.journal);
        thread.listing = self.listing.clone();
        thread
    }

    pub fn approve(&self, id: &DeploymentId) {
        let mut world = self.shared.world();
        world.note(format!("someone approves {id}"));
        world.facts(id).may_be_approved = true;
        let deployment = world.facts(id).entry.open();
        drop(world);
        let is_approved = deploy::approve(self.journal, self, &deployment).is_ok();
        let is_withdrawn = self.shared.world().is_known_withdrawn(id);
        assert!(!(is_approved && is_withdrawn), "{id} was approved after it was withdrawn");
    }

    /// Rule 3: a list that may be cleaned up by is a fresh and whole one from Heat.
    pub fn check_clean_up(&self) {
        if self.listing.fresh_lists().is_ok() {
            let world = self.shared.world();
            let age = world.last_whole_list.map(|time| world.elapsed - time);
            let is_fresh = age.is_some_and(|age| age <= Duration::from_secs(60));
            assert!(is_fresh && world.cached.is_some(), "a clean-up would go by a doubtful list");
        }
    }

    pub fn resend(&mut self, origin: Origin) {
        for id in self.journal.unfinished() {
            // A person retries only what the agent has given up on.
            let is_due = |marker: Marker| marker.undeliverable == (origin == Origin::Retry);
            if matches!(self.journal.state(&id), State::Unsent(marker) if is_due(marker.clone())) {
                let deployment = self.shared.world().facts(&id).entry.open();
                self.deliver(Pending::new(&deployment, origin));
            }
        }
        self.send_for(Duration::from_secs(10));
    }

    /// Begins to cancel a deployment in a process of its own. Returns what is left to wait for.
    pub fn cancel<'d>(&self, deployment: &'d Deployment) -> Option<Cancelling<'d>>
    where
        'a: 'd,
    {
        self.shared.world().note(format!("someone cancels {}", deployment.id));
        let cancelling = Cancelling::begin(self.journal, deployment).ok()?;
        self.go_on_cancelling(cancelling, &deployment.id)
    }

    fn go_on_cancelling<'d>(
        &self,
        mut cancelling: Cancelling<'d>,
        id: &DeploymentId,
    ) -> Option<Cancelling<'d>> {
        let mut process = Process::new(self.shared, self.journal);
        let polled = cancelling.poll(&mut process);
        if let Ok(Some(_)) = polled {
            let mut world = self.shared.world();
            world.note(format!("`cancel` says that {id} is over"));
            world.facts(id).was_cancelled = true;
        }
        process.send_for(Duration::ZERO);
        matches!(polled, Ok(None)).then_some(cancelling)
    }

    pub fn send_for(&mut self, patience: Duration) {
        let shared = Arc::new(self.shared.clone());
        let (journal, listing) = (self.journal.clone(), Some(self.listing.clone()));
        let attempt = Attempt { journal, heat: shared.clone(), listing, clock: shared.clone() };
        let (began, patience) = (shared.now(), Some(patience).filter(|time| !time.is_zero()));
        while !self.queue.is_over(began, patience) {
            match self.queue.take(shared.now()) {
                Ok(pending) => {
                    let id = &pending.entry.id;
                    self.queue.finish(id, attempt.make(&pending), shared.now());
                    if pending.unstored.is_some() && !self.queue.holds(id) {
                        shared.world().facts(id).is_held = false;
                    }
                }
                Err(due) => self.sleep(due.unwrap() - shared.now()),
            }
        }
    }

    fn sleep(&self, time: Duration) {
        self.shared.world().elapsed += time;
    }

    /// What may happen elsewhere while a hook is compiled or runs.
    fn meanwhile(&self) {
        (0..self.shared.roll(12)).for_each(|_| self.shared.rest());
        if !self.shared.others_rest() {
            return;
        }
        self.sleep(Duration::from_millis([5, 5, 2000, 90_000][self.shared.roll(4) as usize]));
        if !self.shared.world().heat_is_reliable && self.shared.roll(3) == 0 {
            super::disturb(self.shared);
            if let Some(other) =
                super::any_deployment(self.shared).filter(|_| self.shared.roll(3) == 0)
            {
                self.cancel(&other);
            }
            if self.shared.roll(3) == 0 {
                Process::new(self.shared, self.journal).resend(Origin::LeftOver);
            }
        }
    }

    fn begin_script(&self, id: &DeploymentId) {
        let mut world = self.shared.world();
        world.note(format!("{id} starts"));
        // Another thread may hear of a withdrawal between this one's look and its start.
        let is_withdrawn =
            world.could_know_withdrawn(id) && (world.slots == 0 || self.could_know_withdrawn.get());
        let disk_has_failed = world.disk_has_failed;
        world.check_turn(id);
        let facts = world.facts(id);
        assert!(!is_withdrawn || !facts.is_awaited, "{id} started after it was withdrawn");
        assert!(facts.answers.is_empty(), "{id} started after Heat had its answer");
        assert!(!facts.needs_approval || facts.may_be_approved, "{id} started unapproved");
        assert!(!facts.was_cancelled, "{id} started after it was cancelled");
        assert!(!facts.is_running || disk_has_failed, "{id} runs beside itself");
        let may_rerun = facts.on_interrupt == OnInterrupt::Rerun;
        assert!(facts.starts < facts.allowed_starts || may_rerun, "{id} ran twice");
        (facts.starts, facts.is_running) = (facts.starts + 1, true);
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        let mut world = self.shared.world();
        self.unstored.iter().for_each(|id| world.facts(id).is_held = false);
    }
}

impl Host for Process<'_> {
    type Hook = ();

    fn on_interrupt(&self, deployment: &Deployment) -> OnInterrupt {
        self.shared.world().facts(&deployment.id).on_interrupt
    }

    fn needs_approval(&self, deployment: &Deployment) -> bool {
        self.shared.world().facts(&deployment.id).needs_approval
    }

    fn held_by(&self) -> HeldBy {
        HeldBy::Refresh
    }

    /// Rule 3: nothing but a withdrawal counts as one.
    fn is_withdrawn(&self, id: &DeploymentId) -> bool {
        let is_withdrawn = self.listing.is_withdrawn(id);
        self.could_know_withdrawn.set(self.shared.world().could_know_withdrawn(id));
        let is_listed = self.shared.world().facts(id).is_listed;
        assert!(!(is_withdrawn && is_listed), "{id} was taken for withdrawn");
        is_withdrawn
    }

    fn should_stop(&self) -> bool {
        self.was_told_to_stop
    }

    fn prepare(&mut self, _: &Deployment) -> Result<()> {
        self.meanwhile();
        if self.shared.roll(8) == 0 { bail!("policy refuses it") } else { Ok(()) }
    }

    fn run(
        &mut self,
        (): &(),
        deployment: &Deployment,
        claim: &Claim,
        start: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Execution> {
        let id = &deployment.id;
        start()?;
        if !self.shared.world().facts(id).is_tenant {
            claim.note_trace(&Trace::default());
        }
        self.begin_script(id);
        self.shared.world().maybe_kill_when_full();
        self.shared.step();
        // A hook takes longer than the steps around it, which is what makes runs overlap.
        (0..self.shared.roll(100)).for_each(|_| self.shared.rest());
        self.meanwhile();
        let is_disturbed = !self.shared.world().heat_is_reliable;
        let request = (is_disturbed && self.shared.roll(8) == 0).then(|| self.cancel(deployment));
        let ending = match self.shared.roll(12) {
            _ if self.journal.is_cancel_requested(id) => Err(Cancellation::Requested.to_string()),
            _ if self.is_withdrawn(id) => Err(Cancellation::Withdrawn.to_string()),
            0 if is_disturbed => Err("interrupted".into()),
            1 if is_disturbed => Ok(194),
            2 | 3 => Ok(3),
            _ => Ok(0),
        };
        drop(request);

        let mut world = self.shared.world();
        world.note(format!("{id} ends with {ending:?}"));
        let facts = world.facts(id);
        facts.is_running = false;
        facts.was_applied |= ending == Ok(0);
        facts.allowed_starts += u32::from(ending == Ok(194));
        let mut execution =
            Execution::refused(deployment, &anyhow!(ending.clone().err().unwrap_or_default()));
        if let Ok(status) = ending {
            execution.outcome.0.insert(Outcome::STATUS.into(), status.into());
        }
        execution.may_reboot = true;
        execution.interrupted = execution.message == "interrupted";
        self.was_told_to_stop = execution.interrupted;
        Ok(execution)
    }

    fn reboot(&mut self, before: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        before()?;
        if self.shared.roll(4) == 0 { bail!("the reboot command failed") } else { Ok(()) }
    }

    /// Every run of the operator's has the same trace, so this ends whatever is left of any.
    fn end_processes(&mut self, _: &Trace, _: Scope) {
        let mut world = self.shared.world();
        world.deployments.iter_mut().for_each(|facts| facts.is_running &= facts.is_tenant);
    }

    fn log_tail(&self, _: &DeploymentId) -> String {
        String::new()
    }

    fn audit(&mut self, _: &DeploymentId, _: &Audit) {}

    fn deliver(&mut self, pending: Pending) {
        if let Some(own) = &pending.unstored {
            let mut world = self.shared.world();
            self.unstored.push(pending.entry.id.clone());
            let facts = world.facts(&pending.entry.id);
            (facts.was_unstored, facts.is_held) = (true, own.outcome.status() == Some(0));
        }
        self.queue.push(pending, self.shared.now());
    }

    fn report(&mut self, report: Report) {
        if !report.reason.starts_with("already") {
            self.shared.world().note(format!("{}: {}", report.id, report.summary()));
        }
    }
}
