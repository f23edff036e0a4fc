//! What `apply` does for a template beyond what it does for a list: the part that Heat would play.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};

use super::console::Console;
use super::input::Steps;
use crate::deploy::{Again, Flow, Observer, Pass, Report, Setup, Status};
use crate::journal::{Journal, State};
use crate::model::{Deployment, DeploymentId, Entry, Kind, Outcome, Raw};
use crate::refresh;
use crate::run::Stream;
use crate::template::resource_part;

pub struct Applying<'a> {
    setup: &'a Setup,
    again: Again,
    /// The ids that earlier runs have left in the journal, by resource.
    versions: HashMap<String, Vec<DeploymentId>>,
    /// The merged configs so far. Heat goes on listing those of earlier steps.
    merged: Vec<Entry>,
}

impl<'a> Applying<'a> {
    pub fn new(setup: &'a Setup, again: Again) -> Self {
        let mut versions: HashMap<String, Vec<DeploymentId>> = HashMap::new();
        for id in setup.journal.recorded() {
            if let Some(resource) = resource_part(&id) {
                versions.entry(resource.into()).or_default().push(id.clone());
            }
        }
        Self { setup, again, versions, merged: Vec::new() }
    }

    /// Runs one step, and records in `steps` how each of its deployments ended.
    pub fn deploy(
        &mut self,
        pass: &mut Pass<'_>,
        list: &[Entry],
        steps: &mut Steps<'_>,
        console: &mut Console,
    ) -> Result<Flow> {
        let journal = &self.setup.journal;
        let mut follower = Follower {
            journal,
            versions: &mut self.versions,
            steps,
            console,
            unfinished: HashSet::new(),
            error: None,
        };
        let (to_repeat, others): (Vec<_>, Vec<_>) = list
            .iter()
            .cloned()
            .partition(|one| self.again == Again::Yes || has_failed(journal, one));
        let reruns = pass.prepare_reruns(&to_repeat, Again::Yes, &mut follower)?;
        pass.prepare_reruns(&others, Again::No, &mut follower)?;
        let list = Vec::from_iter(
            list.iter().filter(|one| !follower.unfinished.contains(&one.id)).cloned(),
        );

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
        let flow = pass.deploy_independent(&list, &mut follower);
        let flow = flow.and(pass.finish_parallel(&mut follower)?);
        follower.error.map_or(Ok(flow.and(reruns)), Err)
    }
}

/// Removes the holds on those of a stack's deployments that Heat would no longer list: what has
/// changed, what has left the template, and what waits for another deployment.
pub fn withdraw_holds(
    journal: &Journal,
    stack: &str,
    wanted: &HashSet<DeploymentId>,
) -> Result<()> {
    for id in journal.holds() {
        let Some(hold) = resource_part(&id).and_then(|_| journal.hold(&id)) else { continue };
        // An approval lasts for a whole run, which may go on after a reboot.
        let is_under_way = hold.approved && matches!(journal.state(&id), State::Rebooting(_));
        if hold.deployment(&id).input("deploy_stack_id") == Some(stack)
            && !wanted.contains(&id)
            && !is_under_way
        {
            let removed = journal.claim(&id).remove_hold();
            removed.with_context(|| format!("failed to remove the hold on {id}"))?;
        }
    }
    Ok(())
}

fn has_failed(journal: &Journal, entry: &Entry) -> bool {
    stored_result(journal, &entry.id).is_some_and(|one| one.failure_reason(&entry.open()).is_some())
}

fn stored_result(journal: &Journal, id: &DeploymentId) -> Option<Outcome> {
    journal.state(id).has_ended().then(|| journal.result(id).ok())??
}

/// Shows each report, and tells the template how the deployment ended.
struct Follower<'a, 'b> {
    journal: &'a Journal,
    versions: &'a mut HashMap<String, Vec<DeploymentId>>,
    steps: &'a mut Steps<'b>,
    console: &'a mut Console,
    unfinished: HashSet<DeploymentId>,
    /// An observer cannot return one.
    error: Option<anyhow::Error>,
}

impl Follower<'_, '_> {
    /// Otherwise going back to one of them would be skipped as already deployed.
    fn forget_other_versions(&mut self, id: &DeploymentId) {
        let versions = resource_part(id).and_then(|resource| self.versions.remove(resource));
        for other in versions.iter().flatten().filter(|other| *other != id) {
            if let Err(error) = self.journal.claim(other).forget() {
                self.error = Some(error);
            }
        }
    }
}

impl Observer for Follower<'_, '_> {
    fn started(&mut self, deployment: &Deployment) {
        self.forget_other_versions(&deployment.id);
        self.console.started(deployment);
    }

    fn compiling(&mut self, source: &str) {
        self.console.compiling(source);
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.console.output(stream, bytes);
    }

    fn finished(&mut self, report: Report) {
        if report.is_unfinished {
            self.unfinished.insert(report.id.clone());
        } else if report.status == Status::Skipped {
            self.forget_other_versions(&report.id);
            // One that was deployed before gives the outputs that it gave then.
            let signal = stored_result(self.journal, &report.id);
            self.steps.record(&Report { signal, ..report.clone() });
        } else {
            self.steps.record(&report);
        }
        self.console.finished(report);
    }
}
