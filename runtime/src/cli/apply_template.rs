//! What `apply` does for a template beyond what it does for a list: the part that Heat would play.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::console::Console;
use super::input::Steps;
use crate::deploy::{Flow, Observer, Pass, Report, Setup, Status};
use crate::journal::Journal;
use crate::model::{Deployment, DeploymentId, Entry, Kind, Outcome, Raw};
use crate::refresh;
use crate::run::Stream;
use crate::template::resource_part;

pub struct Applying<'a> {
    setup: &'a Setup,
    /// The ids that earlier runs have left in the journal, by resource.
    versions: HashMap<String, Vec<DeploymentId>>,
    /// The merged configs so far. Heat goes on listing those of earlier steps.
    merged: Vec<Entry>,
}

impl<'a> Applying<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let mut versions: HashMap<String, Vec<DeploymentId>> = HashMap::new();
        for id in setup.journal.recorded().into_iter().chain(setup.journal.holds()) {
            if let Some(resource) = resource_part(&id) {
                versions.entry(resource.into()).or_default().push(id.clone());
            }
        }
        Self { setup, versions, merged: Vec::new() }
    }

    /// Runs one step, and records in `steps` how each of its deployments ended.
    pub fn deploy(
        &mut self,
        pass: &mut Pass<'_>,
        list: &[Entry],
        steps: &mut Steps<'_>,
        console: &mut Console,
    ) -> Result<Flow> {
        list.iter().try_for_each(|entry| self.make_way_for(entry, pass))?;
        let mut follower = Follower { journal: &self.setup.journal, steps, console };
        let to_merge = Vec::from_iter(list.iter().filter(|entry| entry.kind == Kind::Merged));
        if !to_merge.is_empty() {
            self.merged.extend(to_merge.iter().copied().cloned());
            let (decisions, rendered) =
                refresh::render_merged(self.setup, &Raw::default(), &self.merged);
            // A pass answers only the merged configs that Heat waits for, but dependents wait too.
            for deployment in to_merge.into_iter().map(Entry::open) {
                let id = &deployment.id;
                follower.finished(match decisions.get(id).map(|one| one.answer(id, &rendered)) {
                    Some(Err(why)) => {
                        Report::of(&deployment, Outcome::failure(&deployment, &why), &why)
                    }
                    _ => Report::skipped(&deployment, "its config is merged into the metadata"),
                });
            }
        }
        Ok(pass.deploy(list, &mut follower))
    }

    /// Forgets a deployment that failed, so that it is tried again. Its resource's other versions
    /// are forgotten too, or going back to one of them would be skipped as already deployed.
    fn make_way_for(&self, entry: &Entry, pass: &Pass<'_>) -> Result<()> {
        let journal = &self.setup.journal;
        let versions = resource_part(&entry.id).and_then(|resource| self.versions.get(resource));
        let has_failed = |result: Outcome| result.failure_reason(&entry.open()).is_some();
        for id in versions.into_iter().flatten() {
            if *id != entry.id {
                pass.forget(id)?;
                // What the template no longer asks for must not wait for approval.
                let removed = journal.claim(id).remove_hold();
                removed.with_context(|| format!("failed to remove the hold on {id}"))?;
            } else if stored_result(journal, id).is_some_and(has_failed) {
                pass.forget(id)?;
            }
        }
        Ok(())
    }
}

fn stored_result(journal: &Journal, id: &DeploymentId) -> Option<Outcome> {
    journal.state(id).has_ended().then(|| journal.result(id).ok())??
}

/// Shows each report, and tells the template how the deployment ended.
struct Follower<'a, 'b> {
    journal: &'a Journal,
    steps: &'a mut Steps<'b>,
    console: &'a mut Console,
}

impl Observer for Follower<'_, '_> {
    fn started(&mut self, deployment: &Deployment) {
        self.console.started(deployment);
    }

    fn compiling(&mut self, source: &str) {
        self.console.compiling(source);
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.console.output(stream, bytes);
    }

    fn finished(&mut self, report: Report) {
        if report.status == Status::Skipped {
            // One that was deployed before gives the outputs that it gave then.
            let signal = stored_result(self.journal, &report.id);
            self.steps.record(&Report { signal, ..report.clone() });
        } else {
            self.steps.record(&report);
        }
        self.console.finished(report);
    }
}
