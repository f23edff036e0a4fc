//! Reads a HOT template as the deployments that Heat would send to one of its servers.
//!
//! This is not Heat. Only what those deployments need is evaluated, and a value that takes a cloud
//! is asked of the user.

mod check;
mod config;
mod deployment;
mod environment;
mod evaluate;
pub mod fragment;
mod functions;
mod left_out;
mod limits;
mod order;
mod parameter;
mod progress;
mod references;
mod registry;
mod servers;
mod stack;
mod yaml;

use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;

pub use deployment::resource_part;
pub use environment::Environment;
pub use progress::{Progress, Turn};

use crate::model::document;
use evaluate::{Evaluator, if_known};
use order::Node;
use references::{Outputs, Run};
use servers::Server;
use stack::{Stack, VERSION};

pub struct Template {
    stack: Stack,
    /// Those for the chosen server, by the names of their resources, in the order of the file.
    deployments: IndexMap<String, Server>,
    order: Vec<Node>,
    /// What is left out, and where else a run by us differs from one by Heat.
    pub notes: Vec<String>,
}

/// The parsed file, if it is a template.
pub fn recognize(text: &str, path: &Path) -> Result<Option<Value>> {
    if !text.contains(VERSION) {
        return Ok(None);
    }
    match yaml::parse(text) {
        Ok(parsed) => {
            let has = |key: &str| parsed.get(key).is_some();
            let is_template = has(VERSION) && !document::LIST_KEYS.into_iter().any(has);
            Ok(is_template.then_some(parsed))
        }
        Err(error) if text.lines().any(|line| line.starts_with(VERSION)) => {
            Err(error.context(path.display().to_string()))
        }
        // A list of deployments may mention a template, and has limits of its own.
        Err(_) => Ok(None),
    }
}

impl Template {
    /// Finds every fault that can be found before a deployment has run.
    pub fn new(
        parsed: Value,
        path: &Path,
        environment: Environment,
        server: Option<&str>,
    ) -> Result<Self> {
        let template = Stack::new(parsed, path, environment).and_then(|one| Self::of(one, server));
        template.with_context(|| path.display().to_string())
    }

    fn of(stack: Stack, server: Option<&str>) -> Result<Self> {
        let mut evaluator = Evaluator::new(&stack);
        let (mut resources, mut deployments) = (Vec::new(), IndexMap::new());
        for (resource, server) in evaluator.deployments_for(server)? {
            resources.push(resource);
            deployments.insert(resource.name.to_owned(), server.clone());
            evaluator.runs.insert(resource.name, Run { server, outputs: Outputs::Pending });
        }
        let order = evaluator.order(&resources)?;
        for resource in resources {
            if_known(evaluator.deployment(resource))?;
        }
        evaluator.check_nothing_is_missing()?;
        evaluator.check_nothing_is_unread()?;
        let notes = evaluator.notes.into_iter().collect();
        Ok(Self { stack, deployments, order, notes })
    }

    /// What its deployments get as `deploy_stack_id`.
    pub fn stack_id(&self) -> String {
        self.stack.id()
    }

    pub fn start(&self) -> Progress<'_> {
        Progress::new(self)
    }
}
