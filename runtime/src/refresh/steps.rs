//! The built-in steps of a refresh, which stand in for the Python agent's parts.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::children::Children;
use super::{completion, list, templates};
use crate::deploy::{Flow, Logged, Pass, Setup};
use crate::files;
use crate::log;
use crate::model::Deployment;
use crate::paths::Paths;
use crate::render::metadata;

/// A clean-up part's name, less its group.
pub const PRUNE_PREFIX: &str = "50-heat-config-";
/// What this binary calls itself when it runs one step for its parent. It is no interface.
pub const APART: &str = "hs-step";

#[derive(Deserialize, Serialize)]
pub enum Step {
    /// `20-os-apply-config`
    Render,
    /// `50-heat-config-<group>`
    Prune(String),
    /// `55-heat-config`
    Deploy,
    /// `99-refresh-completed`, and its counterpart for a refresh that failed.
    Answer(Verdict),
}

#[derive(Deserialize, Serialize)]
pub struct Verdict {
    /// Absent if the refresh failed before the templates were written.
    pub metadata: Option<Value>,
    pub failure: Option<String>,
    pub hooks_had_their_turn: bool,
}

#[derive(Deserialize, Serialize)]
pub enum Reply {
    Done,
    Rendered(Value),
    Suspended,
}

/// Steps that follow each other share one pass.
pub struct Steps<'a> {
    setup: &'a Setup,
    pass: Option<Pass<'a>>,
}

impl<'a> Steps<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self { setup, pass: None }
    }

    pub fn run(&mut self, step: Step) -> Result<Reply> {
        let paths = &self.setup.paths;
        match step {
            Step::Render => {
                let metadata = metadata::current(paths)?;
                templates::adopt_settings(self.setup, &metadata);
                list::write(paths, &metadata)?;
                templates::render_own(self.setup, &metadata)?;
                return Ok(Reply::Rendered(metadata));
            }
            Step::Prune(group) => {
                // What is left over harms no deployment, so it holds up none.
                if let Err(error) = self.prune(&group) {
                    tracing::error!("failed to clean up after {group}: {error:#}");
                }
            }
            Step::Deploy => {
                let deployments = list::read(paths)?.unwrap_or_default();
                if self.pass()?.deploy(&deployments, &mut Logged) == Flow::Suspended {
                    return Ok(Reply::Suspended);
                }
            }
            Step::Answer(verdict) => self.answer(verdict)?,
        }
        Ok(Reply::Done)
    }

    fn prune(&mut self, group: &str) -> Result<()> {
        match list::read(&self.setup.paths)? {
            Some(deployments) => self.pass()?.prune(&group.parse()?, &deployments),
            None => Ok(()),
        }
    }

    fn answer(&mut self, verdict: Verdict) -> Result<()> {
        let mut metadata = verdict.metadata.unwrap_or_else(|| {
            // Else a first boot that fails would never learn where to poll, and nobody would hear.
            let metadata = metadata::salvaged(&self.setup.paths);
            templates::adopt_settings(self.setup, &metadata);
            metadata
        });
        let deployments = match metadata["deployments"].take() {
            Value::Array(entries) => Deployment::list(entries),
            _ => Vec::new(),
        };
        let refresh = verdict.failure.map_or(Ok(()), |cause| Err(anyhow!(cause)));
        let pass = self.pass()?;
        if let Err(cause) = &refresh {
            pass.abandon(&deployments, cause, verdict.hooks_had_their_turn, &mut Logged);
        }
        pass.settle_merged(&deployments, &refresh, &mut Logged);
        refresh.map_or(Ok(()), |()| completion::announce(self.setup, &metadata))
    }

    pub(super) fn pass(&mut self) -> Result<&mut Pass<'a>> {
        let pass = self.pass.take().map_or_else(|| Pass::begin(self.setup), Ok)?;
        Ok(self.pass.insert(pass))
    }

    /// Ends the pass, if one is open: frees the journal and lets the results go out.
    pub fn release(&mut self) {
        if let Some(pass) = self.pass.take() {
            pass.finish(self.setup.patience());
        }
    }
}

/// Runs a step in a child, which [`serve`]s it.
pub(super) fn run_apart(step: &Step, children: &Children) -> Result<Reply> {
    let request = serde_json::to_vec(&(step, LevelFilter::current().to_string()))?;
    let mut command = children.command("/proc/self/exe");
    command.arg0(APART).stdin(files::input_from(request)?).stdout(Stdio::piped());
    let reply = children.wait(command.spawn().context("failed to start the step")?)?;
    serde_json::from_slice::<Result<Reply, String>>(&reply)?.map_err(|cause| anyhow!(cause))
}

pub fn serve(paths: &Paths) -> Result<()> {
    let (step, level): (Step, String) = serde_json::from_reader(io::stdin().lock())?;
    log::start(level.parse().unwrap_or(Level::INFO));
    let setup = Setup::unattended(paths);
    let mut steps = Steps::new(&setup);
    let reply = steps.run(step).map_err(|error| format!("{error:#}"));
    steps.release();
    Ok(io::stdout().write_all(&serde_json::to_vec(&reply)?)?)
}
