//! One time through a template: hands out the deployments that wait for nothing any more.

use std::collections::{HashMap, HashSet};

use super::Template;
use super::evaluate::Evaluator;
use super::order::Node;
use super::references::{Outputs, Run};
use super::stack::Resource;
use crate::model::{Deployment, DeploymentId, Kind, Outcome, json};

pub enum Turn {
    Ready(Deployment),
    /// It depends on one that has not completed. The text says which.
    Skipped(Deployment, String),
    /// An earlier one's outputs do not fit the functions that take them. The text says why.
    Failed(Deployment, String),
}

pub struct Progress<'a> {
    template: &'a Template,
    evaluator: Evaluator<'a>,
    rest: &'a [Node],
    /// The deployments that were handed out, with the names of their resources.
    handed_out: HashMap<DeploymentId, (&'a str, Kind)>,
    completed: HashSet<&'a str>,
    /// For each resource that cannot be made, the deployment that is to blame.
    blocked: HashMap<&'a str, &'a str>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(template: &'a Template) -> Self {
        let mut evaluator = Evaluator::new(&template.stack);
        for (name, server) in &template.deployments {
            evaluator.runs.insert(name, Run { server: server.clone(), outputs: Outputs::Pending });
        }
        let (handed_out, completed, blocked) = Default::default();
        Self { template, evaluator, rest: &template.order, handed_out, completed, blocked }
    }

    /// The deployments that Heat would list next, in its order. Those handed out before count as
    /// failed unless they have been [completed](Self::complete).
    pub fn next_wave(&mut self) -> Option<Vec<Turn>> {
        let number = self.rest.first()?.wave;
        let (wave, rest) = self.rest.split_at(self.rest.partition_point(|one| one.wave == number));
        self.rest = rest;

        let mut deployments = Vec::new();
        for node in wave {
            if let Some(blocker) = node.needs.iter().find_map(|need| self.blocker(need)) {
                self.blocked.insert(&node.name, blocker);
            }
            let is_ours = self.evaluator.runs.contains_key(node.name.as_str());
            deployments.extend(self.evaluator.stack.resource(&node.name).filter(|_| is_ours));
        }
        // Heat lists by name. It makes up those that are not given, so there the file decides.
        deployments.sort_by_cached_key(|one| {
            let name = self.evaluator.optional(|this| this.property(*one, "name"));
            let name = name.as_ref().map(json::text).unwrap_or_default();
            (name.is_empty(), name, self.template.deployments.get_index_of(one.name))
        });
        Some(deployments.into_iter().map(|resource| self.turn(resource)).collect())
    }

    fn blocker(&self, need: &'a str) -> Option<&'a str> {
        let has_failed = self.evaluator.runs.contains_key(need) && !self.completed.contains(need);
        self.blocked.get(need).copied().or(has_failed.then_some(need))
    }

    fn turn(&mut self, resource: Resource<'a>) -> Turn {
        if let Some(blocker) = self.blocked.get(resource.name) {
            let reason = format!("it depends on `{blocker}`, which did not complete");
            return Turn::Skipped(self.evaluator.outline(resource), reason);
        }
        let deployment = self.evaluator.deployment(resource);
        match self.evaluator.check_nothing_is_missing().and(deployment) {
            Ok(deployment) => {
                self.handed_out
                    .insert(deployment.id.clone(), (resource.name, deployment.kind.clone()));
                Turn::Ready(deployment)
            }
            Err(error) => {
                let reason = format!("{}: {error:#}", self.evaluator.stack.path().display());
                Turn::Failed(self.evaluator.outline(resource), reason)
            }
        }
    }

    /// Lets the deployments that depend on this one run.
    pub fn complete(&mut self, id: &DeploymentId, outcome: Option<&Outcome>) {
        let Some((name, kind)) = self.handed_out.remove(id) else { return };
        self.completed.insert(name);
        let outputs = match (outcome, kind) {
            (Some(outcome), _) => Outputs::Known(outcome.clone()),
            (None, Kind::Hook(_)) => Outputs::Lost,
            (None, _) => Outputs::Known(Outcome::default()),
        };
        self.evaluator.runs.entry(name).and_modify(|run| run.outputs = outputs);
    }
}
