//! Runs hooks and turns what they return into results. It keeps no journal and sends no signal.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::changes;
use super::outputs::{decode, merge, stream_text};
use super::{Logged, Observer, Setup};
use crate::capability::{Refusal, files::Refusal as FileRefusal};
use crate::catalog::{Catalog, Hook};
use crate::changes::Transaction;
use crate::journal::Audit;
use crate::model::{Deployment, DeploymentId, Exec, Group, Kind, Outcome};
use crate::policy::{Changes, Grant, Provider, SandboxSpec};
use crate::run::{self, Activity, Canceller, Ending, Monitor, Report, Stream, Tail, Work};
use crate::sandbox::{Sandbox, Workers, observe_machine_for_run};
use crate::signing::{self, Signer};
use crate::text::clipped;
use crate::worker::wit::Entry;
use crate::workspace::{Running, Tenant};
use crate::{files, log, signal};

const MESSAGE_LIMIT: usize = 16 << 10;
const INTERRUPTED: &str = "interrupted";
const REFUSALS_SHOWN: usize = 3;

pub struct Runner<'a> {
    pub(super) setup: &'a Setup,
    pub catalog: Catalog<'a>,
    pub(super) workers: Workers,
    /// Whether to prepare the next run's worker during this one.
    pub more_to_come: bool,
}

/// A hook that is verified and compiled, and the sandbox that it is to get.
pub struct Prepared {
    pub hook: Rc<Hook>,
    pub spec: SandboxSpec,
    pub(super) artifact: PathBuf,
    /// Who signed the deployment, if policy asked.
    pub(super) signed_by: Option<Signer>,
    /// Keeps a tenant from being reset.
    pub(super) _tenant: Option<Running>,
}

/// Follows one run from just before its hook begins.
pub trait Supervisor: Monitor {
    /// Called while the worker loads the hook. No guest code runs unless it succeeds.
    fn starting(&mut self, _spec: &SandboxSpec, _canceller: &Canceller) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(Stream, &[u8])> Supervisor for F {}

pub struct Execution {
    pub outcome: Outcome,
    /// The hook's or the host's word on a failure. Empty if a tool merely exited non-zero.
    pub message: String,
    pub audit: Audit,
    /// Whether the pass was told to stop before the hook had ended.
    pub interrupted: bool,
    /// Whether policy lets the hook ask for a reboot.
    pub may_reboot: bool,
    /// Changes that are applied and not yet committed. See [`settle`](Self::settle).
    pub changes: Option<Transaction>,
}

impl Execution {
    pub fn refused(deployment: &Deployment, error: &anyhow::Error) -> Self {
        let message = clipped(&format!("{error:#}"), MESSAGE_LIMIT);
        let audit = Audit::of_refusal(&message);
        Self {
            outcome: Outcome::failure(deployment, &message),
            message,
            audit,
            interrupted: false,
            may_reboot: false,
            changes: None,
        }
    }
}

impl<'a> Runner<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self {
            setup,
            catalog: Catalog::new(&setup.paths, &setup.policy, &setup.client),
            workers: Workers::new(&setup.paths),
            more_to_come: false,
        }
    }

    /// Starts a worker now, for a deployment that is expected.
    pub fn warm_up(&mut self) {
        self.workers.warm_up();
    }

    /// Whether policy takes this deployment at all, whatever its hook, and who signed it.
    pub fn admit(&self, deployment: &Deployment) -> Result<Option<Signer>> {
        self.setup.check_policy()?;
        self.setup.policy.check_stack(deployment)?;
        self.setup.policy.check_spelling(deployment)?;
        signal::check_hosts(deployment, &self.setup.policy)?;
        signing::check(deployment, &self.setup.policy, &self.setup.paths)
    }

    /// Finds the deployment's hook and prepares it. An error is the reason why it cannot run.
    pub fn prepare_for(
        &mut self,
        deployment: &Deployment,
        observer: &mut dyn Observer,
    ) -> Result<Prepared> {
        let signed_by = self.admit(deployment)?;
        let hook = self.find_hook(deployment)?;
        Ok(Prepared { signed_by, ..self.prepare(hook, observer)? })
    }

    /// The hook of a deployment that policy admits.
    pub fn hook_for(&mut self, deployment: &Deployment) -> Result<Rc<Hook>> {
        self.admit(deployment)?;
        self.find_hook(deployment)
    }

    fn find_hook(&mut self, deployment: &Deployment) -> Result<Rc<Hook>> {
        let group = match &deployment.kind {
            Kind::Hook(group) => group,
            Kind::Malformed(why) => bail!("{why}"),
            Kind::Merged | Kind::NothingToDo => bail!("this deployment has no hook to run"),
        };
        self.warm_up();
        for sentence in self.setup.policy.replaced_keys_for(group) {
            tracing::warn!("{sentence}");
        }
        self.catalog.hook_for(group, deployment)
    }

    pub fn prepare(&self, hook: Rc<Hook>, observer: &mut dyn Observer) -> Result<Prepared> {
        let spec = hook.spec(&observe_machine_for_run(&self.setup.paths));
        let spec = spec.with_context(|| format!("the group {} cannot run", hook.grant.group))?;
        self.prepare_with(hook, spec, observer)
    }

    /// Compiles the hook and, if its group is a tenant, gives the spec that tenant's ids.
    pub(super) fn prepare_with(
        &self,
        hook: Rc<Hook>,
        mut spec: SandboxSpec,
        observer: &mut dyn Observer,
    ) -> Result<Prepared> {
        let (artifact, Setup { paths, policy, .. }) = (self.compile(&hook, observer)?, self.setup);
        let admit = || Tenant::admit(&spec.grant.group, policy.max_tenants(), paths);
        let tenant = spec.grant.has_own_ids().then(admit).transpose()?;
        if let Some(running) = &tenant {
            spec.give_ids(running.tenant.ids.base);
        }
        Ok(Prepared { hook, spec, artifact, signed_by: None, _tenant: tenant })
    }

    pub fn compile(&self, hook: &Hook, observer: &mut dyn Observer) -> Result<PathBuf> {
        let source = hook.provider.to_string();
        let compiled = self.catalog.compile(hook, || observer.compiling(&source));
        compiled.with_context(|| format!("failed to load {source}"))
    }

    /// An error means that none of the hook's code has run.
    pub fn run(
        &mut self,
        prepared: &Prepared,
        deployment: &Deployment,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Execution> {
        prepared.hook.check_inputs(deployment)?;
        let began = (log::now(), Instant::now());
        let grant = &prepared.spec.grant;
        let mut transaction = changes::begin(&deployment.id, grant, &self.setup.paths)?;
        let report =
            self.call(prepared, Work::Apply(deployment), supervisor, transaction.as_mut())?;
        Ok(self.conclude(prepared, deployment, report, transaction, began, supervisor))
    }

    /// Turns the report of a run into its result, and applies its last changes or rolls them back.
    pub(super) fn conclude(
        &self,
        Prepared { hook, spec, signed_by, .. }: &Prepared,
        deployment: &Deployment,
        Report { ending, streams, activity, service_failure, view, .. }: Report,
        transaction: Option<Transaction>,
        (started, clock): (String, Instant),
        supervisor: &mut dyn Supervisor,
    ) -> Execution {
        let interrupted = matches!(ending, Ending::Interrupted);
        let (outputs, failure) = self.interpret(ending, &spec.grant, &activity);
        let [stdout, stderr] = streams.map(stream_text);
        let mut outcome = Outcome::success(stdout, stderr);

        let failure = match decode(outputs) {
            Ok(outputs) => {
                merge(&mut outcome, outputs, supervisor);
                failure
            }
            Err(error) => Some((format!("{error:#}"), 1)),
        };
        if let Some((message, status)) = &failure {
            outcome = outcome.failing(deployment, message, *status);
        }
        let message = failure.map(|(message, _)| message).unwrap_or_default();
        let audit = Audit {
            started,
            duration_ms: clock.elapsed().as_millis() as u64,
            source: Some(hook.provider.to_string()),
            digest: Some(hook.component.digest),
            signer: hook.signer.clone(),
            signed_by: signed_by.as_ref().map(Signer::to_string),
            error: Some(message.clone()).filter(|message| !message.is_empty()),
            ..Audit::of_run(spec, activity)
        };
        let mut execution = Execution {
            outcome,
            message,
            audit,
            interrupted,
            may_reboot: spec.grant.reboot,
            changes: transaction,
        };
        let explain = |fault| changes::explain(fault, &spec.grant, &self.setup.policy);
        execution.apply(deployment, service_failure, view.as_ref(), explain);
        if interrupted && execution.message != INTERRUPTED {
            // The answer to an interrupted run is made from its log.
            supervisor.output(Stream::Stderr, format!("{}\n", execution.message).as_bytes());
        }
        execution
    }

    /// The groups whose hook cleans up. A built-in needs a table in policy to count as in use.
    pub fn pruning_groups(&mut self) -> Vec<Group> {
        if self.setup.policy_error.is_some() {
            return Vec::new();
        }
        let mut groups = Vec::from_iter(self.catalog.added_groups().unwrap_or_default());
        groups.retain(|group| {
            let in_use = match self.catalog.resolve(group) {
                Ok((Provider::Builtin(_), table)) => table.is_some(),
                Ok((Provider::Component(_), _)) => true,
                _ => false,
            };
            in_use && self.catalog.hook(group).is_ok_and(|hook| hook.component.manifest.prune)
        });
        groups
    }

    /// Has the hook undo all that it has made for any deployment but these.
    pub fn prune(&mut self, hook: Rc<Hook>, kept: &[Deployment]) -> Result<()> {
        let group = hook.grant.group.clone();
        let prepared = self.prepare(hook, &mut Logged)?;
        let grant = &prepared.spec.grant;
        let id = format!("prune-{group}").parse();
        let id = id.unwrap_or_else(|_| DeploymentId::standing_in_for(group.as_str()));
        let mut transaction = changes::begin(&id, grant, &self.setup.paths)?;
        let quiet = &mut |_: Stream, _: &[u8]| {};
        let report = self.call(&prepared, Work::Prune(kept), quiet, transaction.as_mut())?;
        let [_, stderr] = report.streams.map(Tail::text);
        if !stderr.trim().is_empty() {
            tracing::warn!("while pruning {group}: {}", clipped(&stderr, MESSAGE_LIMIT));
        }
        let explain = |fault| changes::explain(fault, grant, &self.setup.policy);
        let (_, failure) = self.interpret(report.ending, grant, &report.activity);
        let failure = report
            .service_failure
            .map(|failure| explain(failure.into()))
            .or(failure.map(|(message, _)| message));
        changes::settle_unrecorded(transaction, report.view.as_ref(), failure, explain)
    }

    fn call(
        &mut self,
        Prepared { hook, spec, artifact, .. }: &Prepared,
        work: Work<'_>,
        supervisor: &mut dyn Supervisor,
        mut transaction: Option<&mut Transaction>,
    ) -> Result<Report> {
        let Setup { paths, client, .. } = self.setup;
        let sandbox = Sandbox::create(spec.clone(), paths, &mut self.workers)?;
        let handle = run::start(sandbox, artifact, work, hook.declared_inputs())?;
        if self.more_to_come {
            self.workers.prepare_another(spec);
        }
        let canceller = handle.canceller.clone();
        supervisor.starting(spec, &canceller)?;
        let report =
            handle.wait(client, &mut self.workers, supervisor, transaction.as_deref_mut())?;

        // A compromised worker could claim this to get a second run, so retry only if it ran no
        // program and reached no host or unit.
        let untouched = report.activity.programs.is_empty()
            && report.activity.hosts.is_empty()
            && report.service_failure.is_none()
            && !transaction.as_ref().is_some_and(|one| one.has_changes());
        if !untouched || !matches!(report.ending, Ending::Unloadable(_)) {
            return Ok(report);
        }
        // Its view may hold the workspace that the next run needs.
        drop(report);
        files::remove(artifact)?;
        let sandbox = Sandbox::create(spec.clone(), paths, &mut self.workers)?;
        let artifact = self.compile(hook, &mut Logged)?;
        let mut handle = run::start(sandbox, &artifact, work, hook.declared_inputs())?;
        handle.canceller = canceller;
        handle.wait(client, &mut self.workers, supervisor, transaction)
    }

    /// The outputs and, for a failure, its message and status.
    fn interpret(
        &self,
        ending: Ending,
        grant: &Grant,
        activity: &Activity,
    ) -> (Vec<Entry>, Option<(String, i32)>) {
        let explained = |said: &str| self.with_refusals(said, grant, activity);
        let message = match ending {
            Ending::Returned(Ok(outputs)) => return (outputs, None),
            Ending::Returned(Err(failure)) => {
                let message = explained(&failure.error_output);
                return (failure.outputs, Some((message, failure.status_code)));
            }
            Ending::Failed(cause) => explained(&cause),
            Ending::Unloadable(cause) => format!("failed to load the compiled hook: {cause}"),
            Ending::Cancelled(why)
                if matches!(grant.changes, Changes::Commit | Changes::Discard) =>
            {
                why.to_string()
            }
            Ending::Cancelled(why) => format!("{why}; the hook may have done a part of its work"),
            Ending::Interrupted => INTERRUPTED.into(),
        };
        (Vec::new(), Some((clipped(&message, 2 * MESSAGE_LIMIT), 1)))
    }

    /// A hook sees a refusal as a bare error, so we add what was refused and how to allow it.
    fn with_refusals(&self, said: &str, grant: &Grant, activity: &Activity) -> String {
        // A hook that only passes on its program's status got over whatever it was refused itself.
        // The refusals of a copy's proxy are its programs'.
        let got_over = said.is_empty() && !activity.programs.is_empty();
        let is_programs =
            |refusal: &Refusal| grant.exec == Exec::Isolated && matches!(refusal, Refusal::Http(_));
        // Libraries look before they write, and allowing the write allows the look too.
        let is_look = |refusal: &Refusal| matches!(refusal, Refusal::Files(FileRefusal::Read(_)));
        let only_looked = activity.refusals.iter().all(is_look);
        let telling = activity.refusals.iter().filter(|refusal| only_looked || !is_look(refusal));
        let telling = telling.filter(|refusal| !got_over || is_programs(refusal));
        // A refused unit fails the deployment by itself, and is told of there.
        let telling = telling.filter(|refusal| !matches!(refusal, Refusal::Services(_)));
        let mut lines = vec![clipped(said, MESSAGE_LIMIT)];
        // Each line of advice includes those before it, so that the last of each key is enough.
        let mut grant = grant.clone();
        for refusal in telling.take(REFUSALS_SHOWN) {
            let advice = grant.remedy(refusal).map(|remedy| {
                let table = grant.table_with([remedy.line.clone()]);
                grant.widen(remedy);
                format!(". {}", self.setup.policy.advice(&table))
            });
            lines.push(format!("refused: {refusal}{}", advice.unwrap_or_default()));
        }
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }
}
