//! A pass over Heat's list: each deployment from finding its hook to signalling its result.

mod courier;
mod handover;
mod listing;
mod merged;
mod observer;
mod outbox;
mod outputs;
mod runner;
mod setup;

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

pub use courier::{Courier, Delivery};
pub use handover::{Attachment, Handover};
pub use observer::{Logged, Observer, Report, Status};
pub use runner::{Execution, Runner, Supervisor};
pub use setup::Setup;

use crate::journal::log::Log;
use crate::journal::{Journal, Lock, Marker, State};
use crate::model::{Deployment, DeploymentId, Group, Kind, Outcome};
use crate::policy::{OnInterrupt, SandboxSpec};
use crate::run::{Canceller, Monitor, Stream, stop};
use crate::signal;

/// The status with which a hook asks for a reboot and another run.
const REBOOT_STATUS: i64 = 194;
const REBOOT_LIMIT: u32 = 5;

/// Whether a pass got to the end of its list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Finished,
    /// The machine is rebooting, or the pass was told to stop. Later deployments wait.
    Suspended,
}

pub struct Pass<'a> {
    setup: &'a Setup,
    journal: Journal,
    runner: Runner<'a>,
    outbox: outbox::Outbox,
    lock: Lock,
    has_logged: bool,
}

impl<'a> Pass<'a> {
    /// Waits for any other pass to end.
    pub fn begin(setup: &'a Setup) -> Result<Self> {
        let journal = Journal::new(&setup.paths);
        let lock = journal.lock()?;
        stop::on_signals()?;
        let outbox = outbox::Outbox::open(setup.courier());
        Ok(Self { setup, journal, runner: Runner::new(setup), outbox, lock, has_logged: false })
    }

    /// Starts a worker now, for a deployment that is expected.
    pub fn warm_up(&mut self) {
        self.runner.warm_up();
    }

    /// Runs what is new, in order. Merged configs are left to [`settle_merged`](Self::settle_merged).
    pub fn deploy(&mut self, deployments: &[Deployment], observer: &mut dyn Observer) -> Flow {
        if self.journal.awaits_reboot(SystemTime::now()) {
            tracing::info!("waiting for the reboot");
            return Flow::Suspended;
        }
        let for_hooks = deployments.iter().filter(|deployment| deployment.kind != Kind::Merged);
        let mut for_hooks = for_hooks.peekable();
        while let Some(deployment) = for_hooks.next() {
            let next = for_hooks.peek().map(|next| self.journal.state(&next.id));
            self.runner.more_to_come = next == Some(State::New);
            if stop::requested() || self.deploy_one(deployment, observer) == Flow::Suspended {
                return Flow::Suspended;
            }
        }
        Flow::Finished
    }

    fn deploy_one(&mut self, deployment: &Deployment, observer: &mut dyn Observer) -> Flow {
        let id = &deployment.id;
        let reboots = match self.journal.state(id) {
            _ if deployment.kind == Kind::NothingToDo => {
                let why = format!("the component has no config for {}", deployment.action());
                return skip(deployment, &why, observer);
            }
            State::Done => return skip(deployment, "already deployed", observer),
            State::Unsent(marker) => return self.resend(deployment, &marker, observer),
            State::Started if self.on_interrupt(deployment) != OnInterrupt::Rerun => {
                return self.interrupted(deployment, observer);
            }
            State::Started | State::Rebooting => {
                self.journal.marker(id).map_or(0, |marker| marker.reboots)
            }
            State::New => 0,
        };

        observer.started(deployment);
        self.has_logged = true;
        let mut log = self.journal.log(id);
        let Some(execution) = self.execute(deployment, reboots, &mut log, observer) else {
            skip(deployment, "stopped before its hook began; the next pass runs it", observer);
            return Flow::Suspended;
        };
        let _ = self.journal.write_audit(id, &execution.audit);
        if execution.interrupted {
            drop(log);
            self.interrupted(deployment, observer);
            return Flow::Suspended;
        }

        let Execution { mut outcome, mut message, audit, .. } = execution;
        if outcome.status() == Some(REBOOT_STATUS) && audit.grant.is_some_and(|grant| grant.reboot)
        {
            match self.reboot(id, reboots + 1) {
                Ok(()) => {
                    log.note("rebooting; the hook runs again afterwards");
                    skip(deployment, "rebooting", observer);
                    return Flow::Suspended;
                }
                Err(error) => {
                    message = format!("{error:#}");
                    outcome = outcome.failing(deployment, &message, REBOOT_STATUS as i32);
                }
            }
        }
        self.conclude(deployment, outcome, &message, Some(log), observer)
    }

    /// Policy, hook, journal, run. The journal comes after fetching and compiling, so that a
    /// crash during those is no interruption.
    fn execute(
        &mut self,
        deployment: &Deployment,
        reboots: u32,
        log: &mut Log,
        observer: &mut dyn Observer,
    ) -> Option<Execution> {
        let journal = &self.journal;
        let prepared = self.runner.prepare_for(deployment, observer);
        let mut recorder =
            Recorder { journal, deployment, reboots, log, observer, is_recorded: false };
        let execution = match prepared {
            Ok(prepared) => self.runner.run(&prepared, deployment, &mut recorder),
            Err(_) if stop::requested() => return None,
            Err(error) => Err(error),
        };
        let execution = execution.unwrap_or_else(|error| Execution::refused(deployment, &error));
        // A refusal counts as done too.
        if !recorder.is_recorded {
            self.journal.start_as_far_as_possible(deployment);
        }
        Some(execution)
    }

    /// Stores a result and posts it. `message` is our part of a failure, if there is one.
    fn conclude(
        &mut self,
        deployment: &Deployment,
        outcome: Outcome,
        message: &str,
        log: Option<Log>,
        observer: &mut dyn Observer,
    ) -> Flow {
        let outcome = signal::fit(deployment, outcome);
        let saved = self.journal.finish(&deployment.id, &outcome);
        if let Err(error) = &saved {
            tracing::warn!("sending a result that could not be stored: {error:#}");
        }
        self.outbox.post(deployment, saved.is_err().then(|| outcome.clone()), true);

        let report = Report::of(deployment, outcome, message);
        log.unwrap_or_else(|| self.journal.log(&deployment.id)).note(&report.summary());
        observer.finished(report);
        Flow::Finished
    }

    fn resend(
        &mut self,
        deployment: &Deployment,
        marker: &Marker,
        observer: &mut dyn Observer,
    ) -> Flow {
        if !marker.undeliverable && !self.setup.agent_resends {
            self.outbox.post(deployment, None, false);
        }
        skip(deployment, "already deployed, but Heat has not taken the result", observer)
    }

    fn on_interrupt(&self, deployment: &Deployment) -> OnInterrupt {
        match &deployment.kind {
            Kind::Hook(group) => {
                self.setup.policy.table(group).ok().flatten().map(|rules| rules.on_interrupt)
            }
            _ => None,
        }
        .unwrap_or_default()
    }

    fn interrupted(&mut self, deployment: &Deployment, observer: &mut dyn Observer) -> Flow {
        match self.on_interrupt(deployment) {
            OnInterrupt::Rerun => {
                skip(deployment, "interrupted; the next pass runs it again", observer)
            }
            OnInterrupt::Ignore => {
                let _ = self.journal.settle(&deployment.id);
                skip(deployment, "interrupted; policy says to leave it", observer)
            }
            OnInterrupt::Fail => {
                let message = "interrupted: the agent or the machine stopped before the hook \
                    finished. If that is expected, set `on_interrupt` in the hook's policy";
                let tail = self.journal.log_tail(&deployment.id, 16 << 10);
                let outcome = Outcome::success(String::new(), tail).failing(deployment, message, 1);
                self.conclude(deployment, outcome, message, None, observer)
            }
        }
    }

    fn reboot(&mut self, id: &DeploymentId, reboots: u32) -> Result<()> {
        ensure!(reboots <= REBOOT_LIMIT, "the hook asked for more than {REBOOT_LIMIT} reboots");
        // A test or an image build must never reboot the machine that it runs on.
        let default = self.setup.paths.is_system().then_some("reboot");
        let command = self.setup.policy.reboot_command.as_deref().or(default);
        let command = command.context(
            "the hook asked for a reboot, which under --root needs `reboot_command` in policy",
        )?;
        self.journal.note_reboot(id, reboots)?;
        let status = std::process::Command::new("/bin/sh")
            .args(["-c", command])
            .stdout(std::io::stderr())
            .status()?;
        // The shutdown itself may kill the command.
        ensure!(
            status.code().is_none_or(|code| code == 0 || code > 128),
            "`reboot_command` failed ({status})"
        );
        Ok(())
    }

    /// Lets a group's hook undo what Heat no longer lists. See [`Runner::pruning_groups`].
    pub fn prune(&mut self, group: &Group, deployments: &[Deployment]) -> Result<()> {
        let hook = self.runner.catalog.hook(group)?;
        self.runner.prune(hook, deployments)
    }

    /// Lets the next pass start, and waits up to `patience` for Heat to take what is left.
    /// Returns the results that it has not taken, each with the cause.
    pub fn finish(self, patience: Duration) -> Vec<(DeploymentId, String)> {
        drop(self.lock);
        let undelivered = self.outbox.close(patience);
        if self.has_logged {
            self.journal.prune_logs();
        }
        undelivered
    }
}

fn skip(deployment: &Deployment, why: &str, observer: &mut dyn Observer) -> Flow {
    observer.finished(Report::skipped(deployment, why));
    Flow::Finished
}

/// Writes a run's start to the journal, and its output to the log.
struct Recorder<'a> {
    journal: &'a Journal,
    deployment: &'a Deployment,
    reboots: u32,
    log: &'a mut Log,
    observer: &'a mut dyn Observer,
    is_recorded: bool,
}

impl Monitor for Recorder<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.log.output(stream, bytes);
        self.observer.output(stream, bytes);
    }
}

impl Supervisor for Recorder<'_> {
    fn starting(&mut self, _: &SandboxSpec, _: &Canceller) -> Result<()> {
        let started = self.journal.start(self.deployment, self.reboots);
        self.is_recorded = started.is_ok();
        started.context("the deployment did not run, because that could not be recorded")
    }
}
