//! `heatshield plan`: runs deployments in order in one private copy, and tells what each would do.
//!
//! ```text
//! spec ─▶ run, traced ─▶ scan ─▶ check ─▶ a prediction ─▶ the layer that the next run starts from
//! ```
//!
//! It uses no journal, takes no lock and sends no signal. All that it writes is in a [`Workspace`].

mod compare;
mod grants;
mod merged;
mod needs;
mod prediction;
mod suggest;
mod table;
mod workspace;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};

pub use merged::render_in_copy;
pub use prediction::Prediction;
pub use suggest::{Suggestion, suggest};
pub use workspace::Workspace;

use crate::catalog::Hook;
use crate::changes::{ChangeKind, Preview, Source, Style};
use crate::deploy::{Observer, PlannedRun, Report, Runner, Setup};
use crate::model::{Deployment, DeploymentId, Entry, Group, Kind, Raw};
use crate::paths::Paths;
use crate::policy::{Changes, Planning, Purpose};
use crate::run::{Checkpoints, ServiceCall, Simulation, stop};
use crate::sandbox::{Earlier, ScratchDir, await_removals};
use crate::workspace::Tenant;
use needs::{Needs, may_serve_units};

/// Is told of each deployment as it is planned.
pub trait Audience: Observer {
    /// How diffs are to look, if they are wanted.
    fn style(&self) -> Option<Style> {
        None
    }

    fn predicted(&mut self, _prediction: &Prediction) {}
}

/// One time through a list of deployments. The fields are dropped in order, so that no view is
/// mounted when its layers are removed.
pub struct Planner<'a> {
    setup: &'a Setup,
    real_paths: &'a Paths,
    runner: Runner<'a>,
    planning: Planning,
    earlier: Earlier,
    simulation: Simulation,
    /// The scratch that earlier deployments have left, and whose it is.
    scratch: BTreeMap<PathBuf, Group>,
    seen: HashSet<DeploymentId>,
    _dir: ScratchDir,
}

impl<'a> Planner<'a> {
    /// `setup` has the workspace's paths.
    pub fn new(workspace: &'a Workspace, setup: &'a Setup, purpose: Purpose) -> Result<Self> {
        let dir = ScratchDir::create(&setup.paths, None)?;
        // Each time through starts from the tenants as they really are.
        await_removals();
        Tenant::remove_copies(&workspace.paths)?;
        Ok(Self {
            setup,
            real_paths: &workspace.real_paths,
            runner: Runner::new(setup),
            planning: workspace.planning(purpose),
            earlier: Earlier::new(workspace.dir(), dir.path())?,
            simulation: Simulation::default(),
            scratch: BTreeMap::new(),
            seen: HashSet::new(),
            _dir: dir,
        })
    }

    /// Gives a prediction for each entry. As in `apply`, merged configs are rendered before any
    /// hook runs. `document` is the metadata that the entries came in.
    pub fn plan(
        &mut self,
        entries: &[Entry],
        document: &Raw,
        audience: &mut dyn Audience,
    ) -> Result<Vec<Prediction>> {
        let mut merged = merged::Rendering::new(self, entries, document, audience.style());
        let mut predictions = Vec::new();
        for entry in entries {
            let deployment = entry.open();
            let prediction = match &deployment.kind {
                _ if !self.seen.insert(entry.id.clone()) => {
                    Report::skipped(&deployment, "it is listed twice").into()
                }
                Kind::NothingToDo => {
                    let why = format!("the component has no config for {}", deployment.action());
                    Report::skipped(&deployment, &why).into()
                }
                Kind::Merged => merged.predict(&deployment),
                Kind::Hook(_) | Kind::Malformed(_) => {
                    audience.started(&deployment);
                    let hook = self.runner.hook_for(&deployment);
                    let predicted = hook.and_then(|hook| self.predict(hook, &deployment, audience));
                    predicted.unwrap_or_else(|error| Prediction::refused(&deployment, &error))
                }
            };
            ensure!(!stop::requested(), "interrupted; nothing was changed");
            audience.predicted(&prediction);
            predictions.push(Prediction { diff: String::new(), ..prediction });
        }
        Ok(predictions)
    }

    fn predict(
        &mut self,
        hook: Rc<Hook>,
        deployment: &Deployment,
        audience: &mut dyn Audience,
    ) -> Result<Prediction> {
        if hook.grant.has_own_ids() {
            let limit = self.setup.policy.max_tenants();
            Tenant::copy_for_plan(&hook.grant.group, limit, self.real_paths, &self.setup.paths)?;
        }
        let mut simulation = self.simulation.continued();
        let (earlier, paths) = (self.earlier.clone(), self.setup.paths.clone());
        simulation.checkpoints = Some(Checkpoints::new(earlier, paths));
        let context = (&self.planning, &self.earlier, simulation);
        let mut run = self.runner.run_planned(hook, deployment, context, audience)?;
        let group = run.spec.grant.group.clone();
        if run.spec.stands_in_for_host() {
            run.view.keep_config_dir(&self.earlier.config_dir(&group))?;
        }
        let (preview, mut needs, diff) = match self.examine(&run, audience.style()) {
            Ok(examined) => examined,
            Err(error) => {
                run.refuse_changes(deployment, error, &self.setup.policy);
                return Ok(run.report(deployment).into());
            }
        };

        if run.spec.checks_changes()
            && run.has_gone_well(deployment)
            && let Err(objections) = preview.check()
        {
            needs.ungranted.extend(objections.grantable().map(PathBuf::from));
            run.refuse_changes(deployment, objections.into(), &self.setup.policy);
        }
        let is_kept = match run.spec.grant.changes {
            Changes::Direct => true,
            Changes::Commit => run.has_gone_well(deployment),
            Changes::Discard | Changes::Keep => false,
        };
        let (mut scratch, listed): (Vec<_>, _) =
            preview.list().into_iter().partition(|change| change.is_scratch);
        scratch.retain(|change| !change.is_by_systemd);
        needs.unlisted.extend(preview.linked().into_iter().filter(|change| !change.is_scratch));
        needs.add_removals(&scratch, &self.scratch);
        let lasting = scratch.iter().filter(|one| one.kind == ChangeKind::Added);
        needs.lasting_scratch =
            lasting.map(|one| one.path.clone()).filter(|it| may_serve_units(it)).collect();
        let left = scratch.into_iter().filter(|one| is_kept && one.kind != ChangeKind::Removed);
        self.scratch.extend(left.map(|one| (one.path, group.clone())));
        if run.simulation.calls.iter().any(ServiceCall::runs_unit) {
            let served = self.scratch.iter().filter(|(path, _)| may_serve_units(path));
            needs.for_units = served.map(|(path, group)| (group.clone(), path.clone())).collect();
        }
        let prediction = Prediction::of_run(&run, deployment, listed, needs);
        if is_kept {
            self.earlier.add(&preview)?;
            self.simulation = run.simulation;
        }
        Ok(Prediction { diff, is_kept, ..prediction })
    }

    /// All that takes a look at the machine as the run found it.
    fn examine(&self, run: &PlannedRun, style: Option<Style>) -> Result<(Preview, Needs, String)> {
        let (spec, findings, paths) = (&run.spec, &run.findings, &self.setup.paths);
        let (Some(layout), Some(real)) = (run.view.layout(), &spec.planned) else {
            anyhow::bail!("a planned run has a copy");
        };
        let scratch = &self.scratch;
        let is_rendering = spec.grant.group.as_str() == merged::GROUP;
        let source = if is_rendering { Source::Templates } else { Source::Hook };
        self.earlier.look(|| {
            let preview = Preview::of(layout, &real.grant, paths, &run.simulation.by_systemd)?;
            let mut diff = Vec::new();
            style.map(|style| preview.print(source, style, &mut diff)).transpose()?;
            let mut needs = Needs::of_files(findings, layout, spec, scratch);
            if real.purpose != Purpose::Predict {
                needs.fingerprints = preview.fingerprints()?;
            }
            Ok((preview, needs, String::from_utf8(diff)?))
        })
    }
}
