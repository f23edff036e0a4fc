//! Runs a hook for a plan. The result is made as for a real run, but nothing is committed.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::changes::{self, Fault};
use super::{Execution, Observer, Report, Runner};
use crate::catalog::Hook;
use crate::log;
use crate::model::Deployment;
use crate::policy::{Planning, Policy, SandboxSpec, planned_spec};
use crate::run::{self, Activity, Simulation, Stream, Work};
use crate::sandbox::tracer::Findings;
use crate::sandbox::{Earlier, Sandbox, View, observe_machine_for_run};

pub struct PlannedRun {
    execution: Execution,
    pub spec: SandboxSpec,
    pub view: View,
    pub activity: Activity,
    pub simulation: Simulation,
    pub findings: Findings,
}

impl Runner<'_> {
    /// An error means that none of the hook's code has run.
    pub fn run_planned(
        &mut self,
        hook: Rc<Hook>,
        deployment: &Deployment,
        (planning, earlier, simulation): (&Planning, &Earlier, Simulation),
        observer: &mut dyn Observer,
    ) -> Result<PlannedRun> {
        hook.check_inputs(deployment)?;
        let (began, paths) = ((log::now(), Instant::now()), &self.setup.paths);
        let (group, manifest) = (&hook.grant.group, &hook.component.manifest);
        let machine = observe_machine_for_run(paths);
        let spec = planned_spec(group, &hook.rules, &hook.provider, manifest, &machine, planning)
            .with_context(|| format!("the group {group} cannot run"))?;
        let prepared = self.prepare_with(hook, spec, observer)?;

        let spec = prepared.spec.clone();
        let sandbox = Sandbox::create_after(Some(earlier), spec, paths, &mut self.workers)?;
        let (work, declared) = (Work::Apply(deployment), prepared.hook.declared_inputs());
        let mut handle = run::start(sandbox, &prepared.artifact, work, declared)?;
        handle.simulation = Some(simulation);
        let output = &mut |stream: Stream, bytes: &[u8]| observer.output(stream, bytes);
        let mut report = handle.wait(&self.setup.client, &mut self.workers, output, None)?;

        let view = report.view.take().context("a planned run has a copy")?;
        let simulation = report.simulation.take().unwrap_or_default();
        let (activity, findings) = (report.activity.clone(), std::mem::take(&mut report.findings));
        // Where the plan kept the hook from an origin, a line of policy would be the wrong advice.
        let real = prepared.spec.planned.as_ref().map(|real| &real.grant);
        report.activity.refusals.retain(|refusal| real.is_none_or(|real| real.refuses(refusal)));
        let execution = self.conclude(&prepared, deployment, report, None, began, output);
        Ok(PlannedRun { execution, spec: prepared.spec, view, activity, simulation, findings })
    }
}

impl PlannedRun {
    /// Whether a real run that ended so would go on to commit.
    pub fn has_gone_well(&self, deployment: &Deployment) -> bool {
        self.execution.asks_for_reboot()
            || self.execution.outcome.failure_reason(deployment).is_none()
    }

    /// Fails the deployment as a commit would. `error` may hold objections.
    pub fn refuse_changes(
        &mut self,
        deployment: &Deployment,
        error: anyhow::Error,
        policy: &Policy,
    ) {
        self.execution.may_reboot = false;
        let message = changes::explain(Fault::Files(error), &self.spec.grant, policy);
        self.execution.add_failure(deployment, &message);
    }

    pub fn report(&self, deployment: &Deployment) -> Report {
        if self.execution.asks_for_reboot() {
            return Report::unfinished(
                deployment,
                "it asks for a reboot, and would then run again",
            );
        }
        let outcome = crate::signal::fit(deployment, self.execution.outcome.clone());
        Report::of(deployment, outcome, &self.execution.message)
    }
}
