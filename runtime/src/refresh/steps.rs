//! The built-in steps of a refresh, which stand in for the Python agent's parts.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::children::Children;
use super::completion::{self, Completion};
use super::snapshot::Snapshot;
use super::{list, templates};
use crate::collect::{self, Stamp};
use crate::deploy::step::Occasion;
use crate::deploy::{Flow, Logged, Pass, Setup};
use crate::files;
use crate::log;
use crate::merge::Decisions;
use crate::model::document::DEPLOYMENTS;
use crate::model::{Deployment, Entry, Raw};
use crate::paths::{Paths, THIS_BINARY};
use crate::render::Tree;

/// A clean-up part's name, less its group.
pub const PRUNE_PREFIX: &str = "50-heat-config-";

#[derive(Deserialize, Serialize)]
pub enum Step {
    /// `20-os-apply-config`
    Render,
    /// `50-heat-config-<group>`
    Prune(String),
    /// `55-heat-config`
    Deploy,
    /// `99-refresh-completed`, and its counterpart for a refresh that failed.
    Answer(Ending),
}

#[derive(Deserialize, Serialize)]
pub struct Ending {
    /// Absent if the refresh failed before the templates were written.
    pub rendered: Option<Rendered>,
    pub failure: Option<String>,
    pub hooks_had_their_turn: bool,
}

/// What the answers need of the metadata that the templates were rendered from.
#[derive(Deserialize, Serialize)]
pub struct Rendered {
    /// The listed deployments that may be merged. A copy, so that the rest of the text can go.
    merged: Raw,
    decisions: Decisions,
    completion: Completion,
}

impl Rendered {
    fn of(Snapshot { metadata, decisions, .. }: Snapshot) -> Self {
        let merged = Raw::list(list_in(&metadata).items().filter(Deployment::may_be_merged));
        Self { merged, decisions, completion: Completion::of(&metadata) }
    }
}

fn list_in(metadata: &Tree) -> Raw {
    metadata.get(DEPLOYMENTS).map(Tree::raw).unwrap_or_default()
}

#[derive(Deserialize, Serialize)]
pub enum Reply {
    Done,
    Rendered(Rendered),
    Suspended,
    Held,
}

impl From<Flow> for Reply {
    fn from(flow: Flow) -> Self {
        match flow {
            Flow::Finished => Self::Done,
            Flow::Suspended => Self::Suspended,
            Flow::Held => Self::Held,
        }
    }
}

/// Steps that follow each other share one pass.
pub struct Steps<'a> {
    setup: &'a Setup,
    pass: Option<Pass<'a>>,
    /// The list as it was last read, and how its file looked then. A part may rewrite it.
    list: Option<(Option<Stamp>, Rc<[Entry]>)>,
}

impl<'a> Steps<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self { setup, pass: None, list: None }
    }

    pub fn run(&mut self, step: Step) -> Result<Reply> {
        let flow = match step {
            Step::Render => return self.render().map(Reply::Rendered),
            Step::Prune(group) => {
                // What is left over harms no deployment, so it holds up none.
                if let Err(error) = self.prune(&group) {
                    tracing::error!("failed to clean up after {group}: {error:#}");
                }
                Flow::Finished
            }
            Step::Deploy => {
                let list = self.list()?.unwrap_or_default();
                self.pass()?.deploy(&list, &mut Logged)
            }
            Step::Answer(ending) => self.answer(ending)?,
        };
        Ok(flow.into())
    }

    fn render(&self) -> Result<Rendered> {
        let (setup, mut snapshot) = (self.setup, Snapshot::read(self.setup)?);
        templates::adopt_settings(setup, &snapshot.metadata);
        list::write(&setup.paths, &list_in(&snapshot.metadata))?;
        // Without policy no config is merged, and the templates would come out empty.
        setup.check_policy()?;
        snapshot.decisions.check_policy()?;
        match templates::check_heats_data(setup, &snapshot.collected) {
            Ok(()) => templates::render_own(setup, &snapshot.metadata, &snapshot.collected)?,
            Err(cause) => {
                tracing::warn!("{cause}");
                // No config has been applied, so each waits for a refresh that renders.
                snapshot.decisions = Decisions::default();
            }
        }
        Ok(Rendered::of(snapshot))
    }

    fn list(&mut self) -> Result<Option<Rc<[Entry]>>> {
        let stamp = collect::stamp(&self.setup.paths.deployment_list());
        self.list.take_if(|(known, _)| *known != stamp);
        if self.list.is_none() {
            self.list = list::read(&self.setup.paths)?.map(|list| (stamp, list.into()));
        }
        Ok(self.list.as_ref().map(|(_, list)| list.clone()))
    }

    fn prune(&mut self, group: &str) -> Result<()> {
        let Some(list) = self.list()? else { return Ok(()) };
        let (setup, runner) = (self.setup, &mut self.pass()?.runner);
        let hook = runner.catalog.hook(&group.parse()?)?;
        super::clean_up(setup, runner, hook, &list)
    }

    fn answer(&mut self, ending: Ending) -> Result<Flow> {
        let mut salvaged = None;
        let Rendered { merged, decisions, completion } = ending.rendered.unwrap_or_else(|| {
            // Otherwise a first boot that fails would never learn where to poll, and nobody would hear.
            let snapshot = Snapshot::salvage(self.setup);
            templates::adopt_settings(self.setup, &snapshot.metadata);
            salvaged = Some(Entry::list(&list_in(&snapshot.metadata)).into());
            Rendered::of(snapshot)
        });
        let refresh = ending.failure.map_or(Ok(()), |cause| Err(anyhow!(cause)));
        // Only a refresh that failed leaves hooks to be answered, even if it spoilt the list's file.
        let list = refresh.is_err().then(|| {
            let setup = self.setup;
            let collected = || Entry::list(&list_in(&Snapshot::salvage(setup).metadata)).into();
            salvaged.or_else(|| self.list().ok().flatten()).unwrap_or_else(collected)
        });
        let pass = self.pass()?;
        if let (Err(cause), Some(list)) = (&refresh, list) {
            let occasion = if ending.hooks_had_their_turn {
                Occasion::RefreshFailedLate
            } else {
                Occasion::RefreshFailedEarly
            };
            pass.answer_failure(&list, occasion, cause, &mut Logged);
        }
        let flow = pass.answer_merged(&Entry::list(&merged), &decisions, &refresh, &mut Logged);
        if refresh.is_ok() {
            completion::announce(self.setup, completion)?;
        }
        Ok(flow)
    }

    pub(super) fn pass(&mut self) -> Result<&mut Pass<'a>> {
        let pass = self.pass.take().map_or_else(|| Pass::begin(self.setup), Ok)?;
        Ok(self.pass.insert(pass))
    }

    /// Ends the pass, if one is open: frees the journal and lets the results go out.
    pub fn release(&mut self) {
        if self.pass.take().is_some() {
            self.setup.let_results_out();
        }
    }
}

/// Runs a step in a child, which [`serve`]s it.
pub(super) fn run_apart(step: &Step, children: &Children) -> Result<Reply> {
    let request = serde_json::to_vec(&(step, LevelFilter::current().to_string()))?;
    let mut command = children.command(THIS_BINARY);
    command.arg0("hs-step").arg("__step").stdin(files::input_from(request)?).stdout(Stdio::piped());
    let reply = children.wait(command.spawn().context("failed to start the step")?)?;
    serde_json::from_slice::<Result<Reply, String>>(&reply)?.map_err(|cause| anyhow!(cause))
}

pub fn serve() -> Result<()> {
    let (step, level): (Step, String) = serde_json::from_reader(io::stdin().lock())?;
    log::start(level.parse().unwrap_or(Level::INFO));
    let setup = Setup::unattended(&Paths::new(None, None)?);
    let mut steps = Steps::new(&setup);
    let reply = steps.run(step).map_err(|error| format!("{error:#}"));
    drop(steps);
    let reply = match (reply, setup.finish_parallel(&mut Logged)) {
        (Ok(Reply::Done), parallel) => Ok(parallel.into()),
        (reply, _) => reply,
    };
    setup.finish_unattended();
    Ok(io::stdout().write_all(&serde_json::to_vec(&reply)?)?)
}
