//! Runs hooks and turns what they return into results. It keeps no journal and sends no signal.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::returned::{decode, merge, returned, stream_text};
use super::{Observer, Setup};
use crate::catalog::{Catalog, Hook, Provider};
use crate::journal::Audit;
use crate::model::{Deployment, Group, Kind, Outcome};
use crate::policy::Refusal;
use crate::supervise::{Ending, Gate, Report, Sink, Supervisor, Tail, Work};
use crate::text::clipped;
use crate::{files, log, signal};

const MESSAGE_LIMIT: usize = 16 << 10;
const REFUSALS_SHOWN: usize = 3;

pub struct Runner<'a> {
    setup: &'a Setup,
    pub catalog: Catalog<'a>,
    pub supervisor: Supervisor,
}

pub struct Execution {
    pub outcome: Outcome,
    /// The hook's or the host's word on a failure. Empty if a tool merely exited non-zero.
    pub message: String,
    pub audit: Audit,
    pub interrupted: bool,
}

impl Execution {
    pub fn refused(deployment: &Deployment, error: &anyhow::Error) -> Self {
        let message = clipped(&format!("{error:#}"), MESSAGE_LIMIT);
        let audit = Audit { started: log::now(), error: Some(message.clone()), ..Audit::default() };
        Self { outcome: Outcome::failure(deployment, &message), message, audit, interrupted: false }
    }
}

impl<'a> Runner<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self {
            setup,
            catalog: Catalog::new(&setup.paths, &setup.policy, &setup.client),
            supervisor: Supervisor::new(&setup.paths, &setup.client),
        }
    }

    /// Whether policy takes this deployment at all, whatever its group.
    pub fn admit(&self, deployment: &Deployment) -> Result<()> {
        self.setup.check_policy()?;
        self.setup.policy.check_stack(deployment)?;
        signal::check_hosts(deployment, &self.setup.policy)
    }

    /// The deployment's hook, verified and compiled.
    pub fn prepare(
        &mut self,
        deployment: &Deployment,
        observer: &mut dyn Observer,
    ) -> Result<Rc<Hook>> {
        self.admit(deployment)?;
        let group = match &deployment.kind {
            Kind::Hook(group) => group,
            Kind::Malformed(why) => bail!("{why}"),
            Kind::Merged | Kind::NothingToDo => bail!("this deployment has no hook to run"),
        };
        self.supervisor.warm_up();
        let hook = self.catalog.hook_for(group, deployment)?;
        self.compile(&hook, observer)?;
        Ok(hook)
    }

    pub fn compile(&self, hook: &Hook, observer: &mut dyn Observer) -> Result<std::path::PathBuf> {
        let source = hook.provider.to_string();
        let compiled = self.catalog.compile(hook, &self.supervisor, || observer.compiling(&source));
        compiled.with_context(|| format!("failed to load {source}"))
    }

    pub fn run(&mut self, hook: &Hook, deployment: &Deployment, sink: Sink<'_>) -> Execution {
        self.run_after(&mut || Ok(()), hook, deployment, sink)
    }

    /// Calls `gate` before any of the hook's code runs, while its worker gets ready.
    pub fn run_after(
        &mut self,
        gate: Gate<'_>,
        hook: &Hook,
        deployment: &Deployment,
        sink: Sink<'_>,
    ) -> Execution {
        let (started, clock) = (log::now(), Instant::now());
        let Report { ending, streams, activity } =
            match self.call(hook, Work::Apply(deployment), gate, sink) {
                Ok(report) => report,
                Err(error) => return Execution::refused(deployment, &error),
            };
        let interrupted = matches!(ending, Ending::Interrupted);
        let (outputs, failure) = returned(ending);
        let [stdout, stderr] = streams.map(stream_text);
        let mut outcome = Outcome::success(stdout, stderr);

        let failure = match decode(outputs) {
            Ok(outputs) => {
                merge(&mut outcome, outputs, sink);
                failure
            }
            Err(error) => Some((format!("{error:#}"), 1)),
        };
        let mut message = String::new();
        if let Some((said, status)) = failure {
            message = self.with_refusals(said, hook, &activity.refusals);
            outcome = outcome.failing(deployment, &message, status);
        }
        let audit = Audit {
            started,
            duration_ms: clock.elapsed().as_millis() as u64,
            source: Some(hook.provider.to_string()),
            digest: Some(hook.component.digest),
            signer: hook.signer.clone(),
            grant: Some(hook.grant.clone()),
            error: Some(message.clone()).filter(|message| !message.is_empty()),
            activity,
        };
        Execution { outcome, message, audit, interrupted }
    }

    /// The groups whose hook cleans up. A built-in needs a table in policy to count as in use.
    pub fn pruning_groups(&mut self) -> Vec<Group> {
        if self.setup.policy_error.is_some() {
            return Vec::new();
        }
        let mut groups = Vec::from_iter(self.catalog.added_groups().unwrap_or_default());
        groups.retain(|group| {
            let in_use = match self.catalog.resolve(group) {
                Ok((Provider::Builtin(_), _)) => self.setup.policy.hook.contains_key(group),
                Ok((Provider::Component { .. }, _)) => true,
                _ => false,
            };
            in_use && self.catalog.hook(group).is_ok_and(|hook| hook.component.manifest.prune)
        });
        groups
    }

    /// Calls the hook's `prune` with those of `deployments` that are its own.
    pub fn prune(&mut self, hook: &Hook, deployments: &[Deployment]) -> Result<()> {
        let own = Kind::Hook(hook.grant.group.clone());
        let is_current =
            |deployment: &&Deployment| deployment.kind == own && self.admit(deployment).is_ok();
        let current: Vec<&Deployment> = deployments.iter().filter(is_current).collect();
        let report = self.call(hook, Work::Prune(&current), &mut || Ok(()), &mut |_, _| {})?;
        let [_, stderr] = report.streams.map(Tail::text);
        if !stderr.trim().is_empty() {
            tracing::warn!(
                "while pruning {}: {}",
                hook.grant.group,
                clipped(&stderr, MESSAGE_LIMIT)
            );
        }
        match returned(report.ending) {
            (_, Some((said, _))) => {
                bail!(self.with_refusals(said, hook, &report.activity.refusals))
            }
            (_, None) => Ok(()),
        }
    }

    fn call(
        &mut self,
        hook: &Hook,
        work: Work<'_>,
        gate: Gate<'_>,
        sink: Sink<'_>,
    ) -> Result<Report> {
        let mut recompiled = false;
        loop {
            let artifact = self.compile(hook, &mut super::Logged)?;
            let report = self.supervisor.run(hook.as_run(&artifact), work, gate, sink);
            // Only a worker's word says so. One that has run a program is lying.
            let untouched = report.activity.programs.is_empty() && report.activity.hosts.is_empty();
            if recompiled || !untouched || !matches!(report.ending, Ending::Unloadable(_)) {
                return Ok(report);
            }
            files::remove(&artifact)?;
            recompiled = true;
        }
    }

    /// A hook sees a refusal as a bare error, so we add what was refused and how to allow it.
    fn with_refusals(&self, said: String, hook: &Hook, refusals: &[Refusal]) -> String {
        let mut lines = vec![clipped(&said, MESSAGE_LIMIT)];
        // Libraries look before they write. Allowing the write allows the look too.
        let writes = refusals.iter().any(|refusal| !matches!(refusal, Refusal::Read(_)));
        let telling =
            refusals.iter().filter(|refusal| !writes || !matches!(refusal, Refusal::Read(_)));
        for refusal in telling.take(REFUSALS_SHOWN) {
            lines.push(match refusal.remedy(&hook.grant) {
                Some(remedy) => {
                    format!("refused: {refusal}. {}", self.setup.policy.advice(&remedy))
                }
                None => format!("refused: {refusal}"),
            });
        }
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }
}
