//! The real [`Host`]: this server's policy, hooks, logs and way to Heat.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::advance::Host;
use super::runner::Prepared;
use super::{Execution, Observer, Report, Runner, Setup, Status, Supervisor};
use crate::changes;
use crate::delivery::{Origin, Pending};
use crate::journal::log::Log;
use crate::journal::{Audit, Claim, HeldBy};
use crate::model::{Deployment, DeploymentId};
use crate::policy::{OnInterrupt, OnWithdraw, SandboxSpec};
use crate::run::{Cancellation, Canceller, Monitor, Stream, stop};
use crate::sandbox::{Poller, Scope, Trace};
use crate::signal;

/// How much of an interrupted deployment's log goes to Heat.
const TAIL_LIMIT: usize = 16 << 10;

pub struct Server<'a, 'o> {
    pub setup: &'a Setup,
    pub runner: &'o mut Runner<'a>,
    pub observer: &'o mut dyn Observer,
}

impl Host for Server<'_, '_> {
    type Hook = Prepared;

    fn on_interrupt(&self, deployment: &Deployment) -> OnInterrupt {
        self.setup.on_interrupt(&deployment.kind)
    }

    fn needs_approval(&self, deployment: &Deployment) -> bool {
        super::approval::is_needed(self.setup, self.runner, deployment)
    }

    fn held_by(&self) -> HeldBy {
        self.setup.held_by
    }

    fn is_withdrawn(&self, id: &DeploymentId) -> bool {
        self.setup.withdrawals().is_some_and(|listing| listing.is_withdrawn(id))
    }

    fn should_stop(&self) -> bool {
        stop::requested()
    }

    fn prepare(&mut self, deployment: &Deployment) -> Result<Prepared> {
        self.observer.started(deployment);
        self.runner.prepare_for(deployment, self.observer)
    }

    fn run(
        &mut self,
        hook: &Prepared,
        deployment: &Deployment,
        claim: &Claim,
        start: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Execution> {
        let mut recorder = Recorder {
            setup: self.setup,
            deployment,
            claim,
            start,
            log: self.setup.journal.log(&deployment.id),
            observer: self.observer,
            watchers: Vec::new(),
        };
        self.runner.run(hook, deployment, &mut recorder)
    }

    fn reboot(&mut self, before: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // A test or an image build must never reboot the machine that it runs on.
        let default = self.setup.paths.is_system().then_some("reboot");
        let command = self.setup.policy.reboot_command.as_deref().or(default);
        let command = command.context(
            "the hook asked for a reboot, which under --root needs `reboot_command` in policy",
        )?;
        before()?;
        let status =
            Command::new("/bin/sh").args(["-c", command]).stdout(std::io::stderr()).status()?;
        // The shutdown itself may kill the command.
        ensure!(
            status.code().is_none_or(|code| code == 0 || code > 128),
            "`reboot_command` failed ({status})"
        );
        Ok(())
    }

    fn end_processes(&mut self, trace: &Trace, scope: Scope) {
        trace.end(scope);
    }

    fn recover(&mut self, id: &DeploymentId) {
        // Otherwise this would wait for whichever run is committing now.
        if changes::is_unsettled(id, &self.setup.paths) {
            super::recover(&self.setup.journal, &self.setup.paths);
        }
    }

    fn log_tail(&self, id: &DeploymentId) -> String {
        self.setup.journal.log_tail(id, TAIL_LIMIT)
    }

    fn audit(&mut self, id: &DeploymentId, audit: &Audit) {
        let _ = self.setup.journal.write_audit(id, audit);
    }

    fn deliver(&mut self, pending: Pending) {
        // An agent sends what is left over at its own pace, and a second sender would double it.
        if pending.origin != Origin::LeftOver || !self.setup.agent_resends {
            self.setup.delivery().push(pending, Duration::ZERO);
        }
    }

    fn report(&mut self, report: Report) {
        if report.status != Status::Skipped || report.is_unfinished {
            self.setup.journal.log(&report.id).note(&report.summary());
        }
        self.observer.finished(report);
    }
}

/// Follows one run: writes its start to the journal and its output to the log, and cancels it if a
/// person or Heat asks.
struct Recorder<'a> {
    setup: &'a Setup,
    deployment: &'a Deployment,
    claim: &'a Claim,
    start: &'a mut dyn FnMut() -> Result<()>,
    log: Log,
    observer: &'a mut dyn Observer,
    watchers: Vec<Poller<()>>,
}

impl Monitor for Recorder<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.log.output(stream, bytes);
        self.observer.output(stream, bytes);
    }

    fn traced(&mut self, trace: &Trace) {
        self.claim.note_trace(trace);
    }
}

impl Supervisor for Recorder<'_> {
    fn starting(&mut self, spec: &SandboxSpec, canceller: &Canceller) -> Result<()> {
        (self.start)()?;
        let journal = self.setup.journal.clone();
        self.cancel_when(canceller, Cancellation::Requested, move |id| {
            journal.is_cancel_requested(id)
        });

        let can_be_withdrawn =
            spec.on_withdraw == OnWithdraw::Cancel && signal::is_awaited(self.deployment);
        if let Some(listing) = self.setup.withdrawals().filter(|_| can_be_withdrawn) {
            let (listing, interval) = (listing.clone(), self.setup.polling_interval());
            self.cancel_when(canceller, Cancellation::Withdrawn, move |id| {
                listing.is_withdrawn_as_of(id, interval)
            });
        }
        Ok(())
    }
}

impl Recorder<'_> {
    /// Each check has a thread, since asking a Heat that hangs must not delay a person's request.
    fn cancel_when(
        &mut self,
        canceller: &Canceller,
        why: Cancellation,
        check: impl Fn(&DeploymentId) -> bool + Send + 'static,
    ) {
        let (canceller, id) = (canceller.clone(), self.deployment.id.clone());
        self.watchers.push(Poller::start(move || check(&id).then(|| canceller.cancel(why))));
    }
}
