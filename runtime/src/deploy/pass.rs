//! A pass over a list of deployments, in order and with no other pass beside it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use super::advance::{Advance, Flow};
use super::parallel::{self, Queue};
use super::step::{Facts, Occasion, Step, next_step};
use super::{Observer, Report, Runner, Server, Setup, approval};
use crate::files;
use crate::journal::{Claim, Lock, Marker, State};
use crate::merge::{Decision, Decisions};
use crate::model::{Deployment, DeploymentId, Entry, Kind, Outcome};
use crate::policy::OnInterrupt;
use crate::run::stop;
use crate::sandbox::Scope;

/// Where the Python agent's `99-refresh-completed` notes the merged configs that it has answered.
pub const PYTHON_MARKERS: &str = "/var/lib/os-apply-config-deployments/deployed";

/// Whether deployments that have run before run again.
#[derive(Clone, Copy, PartialEq)]
pub enum Again {
    Yes,
    No,
}

/// What becomes of the deployments that are listed after a held one.
#[derive(Clone, Copy, PartialEq)]
enum AfterHold {
    Wait,
    Run,
}

pub struct Pass<'a> {
    setup: &'a Setup,
    pub runner: Runner<'a>,
    /// `None` only while it waits for parallel deployments.
    lock: Option<Lock>,
    has_deployed: bool,
    /// Opened for the first deployment that goes into it.
    queue: Option<parallel::Writer>,
    /// What an agent's parallel pass has, for a pass that would otherwise run those itself.
    with_the_agent: OnceCell<HashSet<DeploymentId>>,
}

impl<'a> Pass<'a> {
    /// Waits for any other pass to end.
    pub fn begin(setup: &'a Setup) -> Result<Self> {
        let lock = setup.journal.lock()?;
        stop::on_signals()?;
        super::recover(&setup.journal, &setup.paths);
        setup.warm_up();
        Ok(Self {
            setup,
            runner: Runner::new(setup),
            lock: Some(lock),
            has_deployed: false,
            queue: None,
            with_the_agent: OnceCell::new(),
        })
    }

    /// Waits for the parallel deployments so far. Other passes may run meanwhile.
    pub fn finish_parallel(&mut self, observer: &mut dyn Observer) -> Result<Flow> {
        let setup = self.setup;
        if !setup.has_runs() {
            return Ok(Flow::Finished);
        }
        self.lock = None;
        let flow = setup.finish_parallel(observer);
        self.lock = Some(setup.journal.lock()?);
        super::recover(&setup.journal, &setup.paths);
        Ok(flow)
    }

    /// Runs what is new, in order. Merged configs are left to [`answer_merged`](Self::answer_merged),
    /// and the end of parallel deployments to [`Setup::finish_parallel`].
    pub fn deploy(&mut self, list: &[Entry], observer: &mut dyn Observer) -> Flow {
        self.run_list(list, AfterHold::Wait, observer)
    }

    /// The same for deployments that do not need each other, so a held one keeps no other waiting.
    pub fn deploy_independent(&mut self, list: &[Entry], observer: &mut dyn Observer) -> Flow {
        self.run_list(list, AfterHold::Run, observer)
    }

    fn run_list(
        &mut self,
        list: &[Entry],
        after_hold: AfterHold,
        observer: &mut dyn Observer,
    ) -> Flow {
        let journal = &self.setup.journal;
        let mut flow = Flow::Finished;
        if journal.awaits_reboot(SystemTime::now()) {
            tracing::info!("waiting for the reboot");
            flow = Flow::Suspended;
        }
        self.end_abandoned_scripts();
        approval::remove_stale_holds(self.setup, list);
        let for_hooks = Vec::from_iter(list.iter().filter(|entry| entry.kind != Kind::Merged));
        let is_new = |entry: &&&Entry| {
            entry.kind != Kind::NothingToDo && journal.state(&entry.id) == State::New
        };
        let mut queued: HashSet<&DeploymentId> =
            for_hooks.iter().filter(is_new).map(|one| &one.id).collect();
        self.has_deployed |= !queued.is_empty();

        for entry in for_hooks {
            let was_queued = queued.remove(&entry.id);
            if stop::requested() {
                flow = Flow::Suspended;
            }
            if flow == Flow::Suspended && !was_queued {
                continue;
            }
            let deployment = entry.open();
            self.runner.more_to_come = !queued.is_empty();
            if let Some(cancelled) =
                was_queued.then(|| self.answered_meanwhile(&deployment)).flatten()
            {
                observer.finished(cancelled);
            } else if flow == Flow::Finished || (flow, after_hold) == (Flow::Held, AfterHold::Run) {
                flow = flow.and(self.take_turn(&deployment, observer));
            } else if flow == Flow::Held && !was_queued {
                // What has run already must not wait for a person before Heat is told.
                if !self.is_running_in_parallel(entry) {
                    self.advance(&deployment, Occasion::MayNotRun, None, observer);
                }
            } else {
                observer.finished(Report::not_reached(&deployment));
            }
        }
        flow
    }

    /// Runs a deployment, or hands it over if it is to run beside others.
    fn take_turn(&mut self, deployment: &Deployment, observer: &mut dyn Observer) -> Flow {
        let (setup, Deployment { id, kind, .. }) = (self.setup, deployment);
        if !setup.policy.runs_in_parallel(kind) {
            return self.advance(deployment, Occasion::Turn, None, observer);
        }
        let state = setup.journal.state(id);
        let step = next_step(&Facts::at_turn(&state, kind, setup.on_interrupt(kind)));
        if !matches!(step, Step::Run { .. } | Step::Wait) {
            // An answer that takes no run need not wait for a slot.
            return self.advance(deployment, Occasion::MayNotRun, None, observer);
        }
        if setup.is_among_runs(id) {
            observer.finished(Report::skipped(deployment, "it is listed twice"));
            return Flow::Finished;
        }
        if setup.agent_serves_queue() {
            let queue = self.queue.get_or_insert_with(|| Queue::new(&setup.paths).writer());
            let Err(error) = queue.add(deployment) else { return Flow::Finished };
            tracing::warn!(deployment = %id, "this pass has to run it itself: {error:#}");
        } else if self
            .with_the_agent
            .get_or_init(|| Queue::new(&setup.paths).in_hand(false))
            .contains(id)
        {
            // To run it here would take it out of its group's order.
            let reason = "the agent runs it in its turn; see `heatshield status`";
            observer.finished(Report::unfinished(deployment, reason));
            return Flow::Finished;
        }
        setup.runs(observer.audience()).update(|schedule| schedule.push(deployment.into()));
        Flow::Finished
    }

    /// Looking at such a deployment would mean waiting for it.
    fn is_running_in_parallel(&self, Entry { id, kind, .. }: &Entry) -> bool {
        self.setup.policy.runs_in_parallel(kind) && self.setup.journal.state(id) == State::Running
    }

    /// Makes those deployments new that a person wants run again: all if `again` says so, and else
    /// those whose rerun has been approved. One that needs approval first keeps its earlier result.
    pub fn prepare_reruns(
        &self,
        list: &[Entry],
        again: Again,
        observer: &mut dyn Observer,
    ) -> Result<Flow> {
        let (journal, mut flow) = (&self.setup.journal, Flow::Finished);
        let held = HashSet::<DeploymentId>::from_iter(journal.holds());
        let is_wanted = |entry: &&Entry| again == Again::Yes || held.contains(&entry.id);
        for entry in list.iter().filter(is_wanted) {
            let (id, deployment) = (&entry.id, entry.open());
            match journal.hold_of(&deployment).filter(|hold| hold.is_rerun && hold.approved) {
                Some(rerun) => self.claim_earlier_run(id).begin_rerun(rerun)?,
                None if again == Again::No || journal.state(id) == State::New => {}
                None if approval::is_needed(self.setup, &self.runner, &deployment) => {
                    journal.claim(id).hold_rerun(&deployment)?;
                    observer.finished(Report::unfinished(&deployment, &approval::advice(id)));
                    flow = Flow::Held;
                }
                None => self.forget(id)?,
            }
        }
        Ok(flow)
    }

    /// Makes a deployment new again.
    pub fn forget(&self, id: &DeploymentId) -> Result<()> {
        if self.setup.journal.state(id) == State::New {
            return Ok(());
        }
        self.claim_earlier_run(id).forget()
    }

    /// Also ends the script that a killed pass has left of it.
    fn claim_earlier_run(&self, id: &DeploymentId) -> Claim {
        let journal = &self.setup.journal;
        if let State::Interrupted(Marker { trace: Some(trace), .. }) = journal.state(id) {
            trace.end(Scope::Foreground);
        }
        journal.claim(id)
    }

    /// The report on a deployment that `cancel` has answered while it was queued.
    fn answered_meanwhile(&self, deployment: &Deployment) -> Option<Report> {
        let journal = &self.setup.journal;
        let is_answered = journal.state(&deployment.id).has_ended();
        let outcome = is_answered.then(|| journal.result(&deployment.id))?.ok()??;
        let message = outcome.text(Outcome::STDERR);
        Some(Report::of(deployment, outcome, message.trim_end()))
    }

    /// The script of a killed pass must not run beside later ones, even if Heat has replaced it.
    fn end_abandoned_scripts(&self) {
        let journal = &self.setup.journal;
        for id in journal.unfinished() {
            if let State::Interrupted(Marker { trace: Some(trace), .. }) = journal.state(&id)
                && self.setup.on_interrupt(&journal.record(&id).kind) != OnInterrupt::Ignore
            {
                trace.end(Scope::Foreground);
            }
        }
    }

    /// Answers each merged deployment that Heat waits for, once, with the result of the refresh.
    pub fn answer_merged(
        &mut self,
        list: &[Entry],
        decisions: &Decisions,
        refresh: &Result<()>,
        observer: &mut dyn Observer,
    ) -> Flow {
        let journal = &self.setup.journal;
        for entry in list.iter().filter(|entry| entry.kind == Kind::Merged) {
            // It was listed after this refresh began, so its config has not been applied yet.
            let Some(decision) = decisions.get(&entry.id) else { continue };
            let (deployment, marker) = (entry.open(), self.python_marker(&entry.id));
            let is_new = || journal.state(&entry.id) == State::New;
            // Heat has had its answer, so only the log can say that the keys are gone.
            let has_failed = |result: Outcome| result.failure_reason(&deployment).is_some();
            if let Decision::Refused(why) = decision
                && marker.exists()
                && !journal.result(&entry.id).ok().flatten().is_some_and(has_failed)
            {
                tracing::warn!("{} has been answered before, but {why}", entry.id);
            }
            // Beside a result of ours the marker is ours too, and another run was asked for.
            if is_new() && marker.exists() && !journal.result_path(&entry.id).exists() {
                observer.finished(Report::skipped(&deployment, "already deployed"));
                continue;
            }
            let answer = Some(decision.answer(&entry.id, refresh));
            if self.advance(&deployment, Occasion::RefreshEnded, answer, observer)
                == Flow::Suspended
            {
                return Flow::Suspended;
            }
            if !marker.exists() && !is_new() {
                // This is only for going back to the Python agent, so it is no reason to fail.
                let _ = files::create_dir(&self.setup.paths.at(PYTHON_MARKERS), 0o755)
                    .and_then(|()| files::replace(&marker, "", 0o644));
            }
        }
        Flow::Finished
    }

    fn python_marker(&self, id: &DeploymentId) -> PathBuf {
        self.setup.paths.at(PYTHON_MARKERS).join(id.as_str())
    }

    /// Answers the hooks that a failed refresh has cut short or kept from running.
    pub fn answer_failure(
        &mut self,
        list: &[Entry],
        occasion: Occasion,
        cause: &anyhow::Error,
        observer: &mut dyn Observer,
    ) {
        // Those that were handed over no longer depend on a refresh.
        let queued = Queue::new(&self.setup.paths).in_hand(self.setup.agent_serves_queue());
        for entry in list.iter().filter(|entry| entry.kind != Kind::Merged) {
            let is_handed_over = queued.contains(&entry.id) || self.setup.is_among_runs(&entry.id);
            if !is_handed_over && !self.is_running_in_parallel(entry) {
                self.advance(&entry.open(), occasion, Some(Err(format!("{cause:#}"))), observer);
            }
        }
    }

    fn advance(
        &mut self,
        deployment: &Deployment,
        occasion: Occasion,
        refresh: Option<Result<Outcome, String>>,
        observer: &mut dyn Observer,
    ) -> Flow {
        let (setup, runner) = (self.setup, &mut self.runner);
        let host = &mut Server { setup, runner, observer };
        Advance { journal: &setup.journal, host, deployment, occasion, refresh }.go()
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.has_deployed {
            self.setup.give_results_a_head_start();
            self.setup.journal.prune_logs();
        }
    }
}
