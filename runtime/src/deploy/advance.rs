//! Takes one deployment one step further: decide, claim, decide again, act, record, deliver.
//!
//! Hooks, the machine and Heat are reached only through [`Host`], so that the simulation can drive
//! this very code through crashes and failing disks.

use anyhow::{Context, Result, ensure};

use super::changes::{self, REBOOT_STATUS};
use super::step::{Answer, Facts, Occasion, Step, Why, next_step};
use super::{Execution, Report};
use crate::changes::Transaction;
use crate::delivery::{Origin, Pending};
use crate::journal::{Audit, Claim, HeldBy, Journal, Marker, State, Stored};
use crate::model::{Deployment, DeploymentId, Outcome};
use crate::policy::OnInterrupt;
use crate::run::Cancellation;
use crate::sandbox::{Scope, Trace};
use crate::signal;

const REBOOT_LIMIT: u32 = 5;
const UNRECORDED: &str = "the hook was not started, because that could not be recorded";
pub(super) const NEVER_RAN: &str = "it did not run";
const NOT_RESUMED: &str = "the hook has done a part of its work, and cannot be run again";

/// All that a deployment needs beside the journal.
pub trait Host {
    /// A hook that is ready to run.
    type Hook;

    fn on_interrupt(&self, deployment: &Deployment) -> OnInterrupt;
    fn needs_approval(&self, deployment: &Deployment) -> bool;
    fn held_by(&self) -> HeldBy;
    fn is_withdrawn(&self, id: &DeploymentId) -> bool;
    /// Whether this process has been told to stop.
    fn should_stop(&self) -> bool;

    /// An error is the reason why the deployment is refused.
    fn prepare(&mut self, deployment: &Deployment) -> Result<Self::Hook>;
    /// Must call `start` before any of the hook's code runs. An error means that none has.
    fn run(
        &mut self,
        hook: &Self::Hook,
        deployment: &Deployment,
        claim: &Claim,
        start: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Execution>;
    /// `before` is called once it is known that there is a way to reboot.
    fn reboot(&mut self, before: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    /// Ends the processes that a killed pass left behind.
    fn end_processes(&mut self, trace: &Trace, scope: Scope);

    /// Commits or rolls back the changes that a killed pass left of this deployment, if any.
    fn recover(&mut self, _id: &DeploymentId) {}

    /// The end of what the deployment has printed.
    fn log_tail(&self, id: &DeploymentId) -> String;
    fn audit(&mut self, id: &DeploymentId, audit: &Audit);
    fn deliver(&mut self, pending: Pending);
    fn report(&mut self, report: Report);
}

/// Whether a pass may go on to the next deployment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Finished,
    /// The machine is rebooting, the pass was told to stop, or nothing can be recorded. Later
    /// deployments wait.
    Suspended,
    /// A deployment waits for approval, and later ones with it. Only a person can change that.
    Held,
}

impl Flow {
    /// How two things that went on independently have ended, taken together.
    pub fn and(self, other: Self) -> Self {
        if self == Self::Finished || other == Self::Suspended { other } else { self }
    }
}

/// One look at one deployment.
pub struct Advance<'a, H> {
    pub journal: &'a Journal,
    pub host: &'a mut H,
    pub deployment: &'a Deployment,
    pub occasion: Occasion,
    /// What the refresh has to say: why it failed, or its answer to a merged config.
    pub refresh: Option<Result<Outcome, String>>,
}

impl<H: Host> Advance<'_, H> {
    pub fn go(mut self) -> Flow {
        let id = &self.deployment.id;
        let mut hook = None;
        loop {
            // Most of a list needs nothing, which can be seen without a claim.
            let state = self.journal.state(id);
            match self.decide(&state) {
                Step::Nothing(why) => return self.skip(why, &state),
                Step::Deliver => return self.deliver_stored(),
                // Fetching and compiling come before the claim, so that a crash meanwhile is no
                // interruption, and so that the deployment can still be cancelled.
                Step::Run { .. } if hook.is_none() => {
                    hook = Some(self.host.prepare(self.deployment));
                    if self.host.should_stop() {
                        return self
                            .suspend("stopped before its hook began; the next pass runs it");
                    }
                }
                _ => {}
            }
            if let Some(flow) = self.with_claim(self.journal.claim(id), &mut hook) {
                return flow;
            }
        }
    }

    /// Decides again, now that nobody else can change the state. `None` if the hook is needed and
    /// has not been prepared.
    pub(super) fn with_claim(
        &mut self,
        claim: Claim,
        hook: &mut Option<Result<H::Hook>>,
    ) -> Option<Flow> {
        let state = claim.state();
        let step = self.decide(&state);
        if let (
            State::Interrupted(Marker { trace: Some(trace), .. }),
            Step::Run { .. } | Step::Answer(_),
        ) = (&state, step)
        {
            let cancels = self.occasion == Occasion::Cancel;
            self.host
                .end_processes(trace, if cancels { Scope::Everything } else { Scope::Foreground });
        }
        Some(match step {
            Step::Run { reboots } => self.run(hook.take()?, claim, reboots, &state),
            Step::Hold => self.hold(&claim),
            Step::Answer(answer) => self.answer(answer, claim, &state),
            Step::LeaveUnanswered => self.leave_unanswered(&claim),
            Step::Nothing(why) => self.skip(why, &state),
            Step::Deliver | Step::Wait => {
                drop(claim);
                self.deliver_stored()
            }
        })
    }

    fn decide(&self, state: &State) -> Step {
        let mut facts = Facts {
            occasion: self.occasion,
            state,
            kind: &self.deployment.kind,
            is_awaited: signal::is_awaited(self.deployment),
            is_withdrawn: false,
            lacks_approval: false,
            on_interrupt: self.host.on_interrupt(self.deployment),
        };
        // Finding out may take a request to Heat, and it matters only to a hook that would run.
        if let Step::Run { .. } = next_step(&facts) {
            facts.is_withdrawn = self.host.is_withdrawn(&self.deployment.id);
            facts.lacks_approval = self.host.needs_approval(self.deployment)
                && !self.journal.is_approved(self.deployment);
        }
        next_step(&facts)
    }

    fn run(&mut self, hook: Result<H::Hook>, claim: Claim, reboots: u32, state: &State) -> Flow {
        let deployment = self.deployment;
        let mut start = || claim.start(deployment, reboots).context(UNRECORDED);
        let mut execution =
            match hook.and_then(|hook| self.host.run(&hook, deployment, &claim, &mut start)) {
                Ok(execution) => execution,
                Err(mut error) => {
                    if *state != State::New {
                        error = error.context(NOT_RESUMED);
                    }
                    let refused = Execution::refused(deployment, &error);
                    self.host.audit(&deployment.id, &refused.audit);
                    return self.conclude(claim, refused.outcome, &refused.message, Ran::No);
                }
            };
        if !execution.asks_for_reboot() {
            execution.settle(deployment);
        }
        self.host.audit(&deployment.id, &execution.audit);
        if execution.interrupted {
            match self.decide(&State::Interrupted(Marker::default())) {
                Step::Answer(answer) => {
                    let (outcome, message) = self.explain(answer, &State::Running);
                    self.conclude(claim, outcome, &message, Ran::Yes)
                }
                Step::LeaveUnanswered => self.leave_unanswered(&claim),
                _ => self.suspend("interrupted; the next pass runs it again"),
            };
            return Flow::Suspended;
        }
        if execution.asks_for_reboot() {
            let Err(error) = self.reboot(&claim, reboots + 1, execution.changes.as_ref()) else {
                execution.changes.into_iter().for_each(Transaction::keep);
                return self.suspend("rebooting; the hook runs again afterwards");
            };
            execution.message = format!("{error:#}");
            execution.outcome =
                execution.outcome.failing(deployment, &execution.message, REBOOT_STATUS as i32);
            execution.settle(deployment);
        }
        let flow = self.conclude(claim, execution.outcome, &execution.message, Ran::Yes);
        execution
            .changes
            .into_iter()
            .for_each(|one| changes::keep(one, self.journal, &deployment.id));
        flow
    }

    /// After a crash between the two writes, the hook runs again on the files as they were.
    fn reboot(&mut self, claim: &Claim, reboots: u32, changes: Option<&Transaction>) -> Result<()> {
        ensure!(reboots <= REBOOT_LIMIT, "the hook asked for more than {REBOOT_LIMIT} reboots");
        self.host.reboot(&mut || {
            claim.note_reboot(reboots)?;
            changes.map_or(Ok(()), |changes| changes.commit(None))
        })
    }

    fn hold(&mut self, claim: &Claim) -> Flow {
        let id = &self.deployment.id;
        let reason = super::approval::advice(id);
        match claim.hold(self.deployment, self.host.held_by()) {
            Ok(true) => tracing::info!(deployment = %id, "{reason}"),
            Ok(false) => {}
            Err(error) => {
                let why = format!("it cannot be approved until its hold is stored: {error:#}");
                tracing::error!(deployment = %id, "{why}");
                return self.suspend(&why);
            }
        }
        self.host.report(Report::unfinished(self.deployment, &reason));
        Flow::Held
    }

    fn answer(&mut self, answer: Answer, claim: Claim, state: &State) -> Flow {
        let (outcome, message) = self.explain(answer, state);
        if !message.is_empty() {
            self.host.audit(&self.deployment.id, &Audit::of_refusal(&message));
        }
        self.conclude(claim, outcome, &message, Ran::No)
    }

    /// The result for a deployment whose hook gave none, and our own words in it.
    fn explain(&self, answer: Answer, state: &State) -> (Outcome, String) {
        let has_begun = *state != State::New;
        let cause = self.refresh.clone().and_then(Result::err);
        let message = match (answer, cause) {
            (Answer::Merged, None) => {
                return (
                    self.refresh.clone().and_then(Result::ok).unwrap_or_default(),
                    String::new(),
                );
            }
            (Answer::Merged, Some(cause)) => cause,
            (Answer::Cancelled, _) if has_begun => {
                format!("{}; the hook may have done a part of its work", Cancellation::Requested)
            }
            (Answer::Cancelled, _) => format!("{}; {NEVER_RAN}", Cancellation::Requested),
            (_, Some(cause)) if has_begun => {
                format!("interrupted: the hook did not finish, and {cause}")
            }
            (_, Some(cause)) => format!("the deployment did not run, because {cause}"),
            (_, None) => "interrupted: the agent or the machine stopped before the hook finished. \
                If that is expected, set `on_interrupt` in the hook's policy"
                .into(),
        };
        let printed =
            if has_begun { self.host.log_tail(&self.deployment.id) } else { String::new() };
        (Outcome::success(String::new(), printed).failing(self.deployment, &message, 1), message)
    }

    /// Stores a result and has it sent. `message` is our part of a failure, if there is one.
    fn conclude(&mut self, claim: Claim, outcome: Outcome, message: &str, ran: Ran) -> Flow {
        let deployment = self.deployment;
        let outcome = signal::fit(deployment, outcome);
        let pending = Pending::new(deployment, Origin::JustEnded);
        let mut stored = claim.answer(deployment, &outcome);
        // The person who cancels is told at once, so a power cut must not undo it.
        if self.occasion == Occasion::Cancel {
            stored = stored.and_then(|stored| claim.flush().map(|()| stored));
        }
        // An approval is for one run. The next pass removes one that is left here.
        if stored.is_ok() {
            let _ = claim.remove_hold();
        }
        let pending = match stored {
            Ok(Stored::Whole) => {
                drop(claim);
                pending
            }
            // Only its stored text keeps a refused config from being merged later.
            Ok(Stored::OnlyThatItEnded) if crate::merge::is_refusal(deployment, &outcome) => {
                let _ = claim.forget();
                return self.suspend("it waits unanswered until its refusal can be stored");
            }
            Ok(Stored::OnlyThatItEnded) => pending.with_unstored(outcome.clone(), claim),
            // The journal knows that the hook has begun, and with this policy that is enough.
            Err(error) if ran == Ran::Yes && !self.would_run_again(&claim) => {
                tracing::warn!("sending a result that could not be stored: {error:#}");
                pending.with_unstored(outcome.clone(), claim)
            }
            // If Heat were told now, the deployment could still run afterwards.
            Err(error) => {
                let why =
                    format!("it waits unanswered until the journal can be written: {error:#}");
                tracing::error!(deployment = %deployment.id, "{why}");
                return self.suspend(&why);
            }
        };
        self.host.deliver(pending);
        self.host.report(Report::of(deployment, outcome, message));
        Flow::Finished
    }

    fn would_run_again(&self, claim: &Claim) -> bool {
        let state = claim.state();
        !matches!(state, State::Interrupted(_) | State::Unsent(_))
            || self.host.on_interrupt(self.deployment) == OnInterrupt::Rerun
    }

    fn deliver_stored(&mut self) -> Flow {
        self.host.deliver(Pending::new(self.deployment, Origin::LeftOver));
        let reason = "already deployed, but Heat has not taken the result";
        self.host.report(Report::skipped(self.deployment, reason));
        Flow::Finished
    }

    fn leave_unanswered(&mut self, claim: &Claim) -> Flow {
        let _ = claim.settle().and_then(|()| claim.remove_hold());
        self.host.report(Report::skipped(self.deployment, "interrupted; policy says to leave it"));
        Flow::Finished
    }

    fn skip(&mut self, why: Why, state: &State) -> Flow {
        let reason = match (why, state) {
            (_, State::Unknown(cause)) => {
                tracing::error!(deployment = %self.deployment.id, "{cause}");
                self.host.report(Report::unfinished(self.deployment, cause));
                return Flow::Finished;
            }
            (Why::NoConfigForAction, _) => {
                format!("the component has no config for {}", self.deployment.action())
            }
            (Why::AlreadyDone, _) => "already deployed".into(),
            (Why::Withdrawn, _) => "Heat no longer lists it".into(),
            (Why::NotNow | Why::JournalUnreadable, _) => match &self.refresh {
                Some(Ok(_)) => "its config is merged into the metadata".into(),
                Some(Err(cause)) => cause.clone(),
                None if self.occasion == Occasion::MayNotRun => "one before it is held".into(),
                None => "it has no hook to run".into(),
            },
        };
        self.host.report(Report::skipped(self.deployment, &reason));
        Flow::Finished
    }

    fn suspend(&mut self, reason: &str) -> Flow {
        self.host.report(Report::unfinished(self.deployment, reason));
        Flow::Suspended
    }
}

/// Whether this process ran the deployment's hook, and so knows that its start is on disk.
#[derive(Clone, Copy, PartialEq)]
enum Ran {
    Yes,
    No,
}
