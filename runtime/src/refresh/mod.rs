//! One refresh: the phases of os-refresh-config, with the built-in steps among the parts on disk.

mod children;
mod clean_up;
mod completion;
mod entry;
mod environment;
pub mod list;
mod origins;
mod parts;
mod snapshot;
pub mod steps;
mod templates;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

pub use clean_up::{clean_up, note_applied};
pub use entry::{run_for_agent, run_locked};
use templates::merger;
pub use templates::{
    adopt_settings, check_heats_data, expects_heats_list, is_own_template, merge_listed,
    render_merged,
};

use crate::deploy::{Flow, Setup};
use crate::paths::{self, Paths};
use crate::run::stop;
use crate::settings::Settings;
use crate::text::clipped;
use children::Children;
use parts::Part;
use steps::{Ending, Rendered, Reply, Step, Steps};

pub const PHASES: [&str; 4] = ["pre-configure", "configure", "post-configure", "migration"];

/// The exit status after [`Flow::Suspended`]. It is not 0, so that the caller tries again.
pub const SUSPENDED: u8 = 75;

/// The exit status after [`Flow::Held`]. An agent then waits for a person before it tries again.
pub const HELD: u8 = 76;

pub fn exit_status(flow: Flow) -> u8 {
    match flow {
        Flow::Finished => 0,
        Flow::Suspended => SUSPENDED,
        Flow::Held => HELD,
    }
}

const BASE_VARIABLE: &str = "OS_REFRESH_CONFIG_BASE_DIR";

/// The directory that holds the phases.
pub fn base(paths: &Paths) -> PathBuf {
    paths::from_env(BASE_VARIABLE).unwrap_or_else(|| paths.refresh_base())
}

/// Runs every phase, and then answers the deployments that still wait, whatever happened.
fn run(setup: &Setup, timeout: Option<Duration>) -> Result<Flow> {
    stop::on_signals()?;
    let mut refresh = Refresh {
        setup,
        base: base(&setup.paths),
        has_steps: paths::from_env(BASE_VARIABLE).is_none(),
        steps: Steps::new(setup),
        children: Children::new(timeout),
        rendered: None,
        hooks_had_their_turn: false,
    };
    if refresh.has_steps && setup.handover.is_some() {
        // An agent starts a refresh when there is news, which is nearly always a deployment.
        refresh.steps.pass()?.runner.warm_up();
    }
    let ended = match refresh.phases() {
        // A part that the same signal killed has not failed.
        Err(_) if stop::requested() => Ok(Flow::Suspended),
        ended => ended,
    };
    let concluded = match &ended {
        Ok(flow @ (Flow::Suspended | Flow::Held)) => Ok(*flow),
        Ok(Flow::Finished) => refresh.answer(None),
        Err(error) => Ok(refresh.fail(error)),
    };
    ended.and(concluded)
}

struct Refresh<'a> {
    setup: &'a Setup,
    base: PathBuf,
    /// Whoever names a base directory gets only what is in it.
    has_steps: bool,
    steps: Steps<'a>,
    children: Children,
    /// What the templates were rendered from. The agent may have collected more since.
    rendered: Option<Rendered>,
    hooks_had_their_turn: bool,
}

impl Refresh<'_> {
    fn phases(&mut self) -> Result<Flow> {
        for phase in PHASES {
            let flow = self.phase(phase).with_context(|| format!("the {phase} phase failed"))?;
            if flow != Flow::Finished {
                return Ok(flow);
            }
        }
        Ok(Flow::Finished)
    }

    fn phase(&mut self, phase: &str) -> Result<Flow> {
        let mut parts = parts::on_disk(&self.base.join(format!("{phase}.d")))?;
        if self.has_steps {
            parts::add_steps(&mut parts, phase, self.setup);
        }
        if !parts.is_empty() {
            environment::source(&self.base.join("environment.d"), &mut self.children)?;
        }
        for (name, part) in parts::in_order(parts) {
            let flow = match part {
                _ if stop::requested() => Ok(Flow::Suspended),
                Part::File(path) => self.file(&path),
                Part::Step(step) => self.step(step),
            };
            let flow = flow.with_context(|| format!("{name} failed"))?;
            if flow != Flow::Finished {
                return Ok(flow);
            }
        }
        Ok(Flow::Finished)
    }

    fn file(&mut self, path: &Path) -> Result<Flow> {
        // The part may start a pass of its own.
        self.steps.release();
        tracing::info!("running {}", path.display());
        self.children.run_part(path).map(|()| Flow::Finished)
    }

    fn step(&mut self, step: Step) -> Result<Flow> {
        let deploys = matches!(step, Step::Deploy);
        let reply = if self.children.differ_from_us() {
            self.steps.release();
            steps::run_apart(&step, &self.children)
        } else {
            self.steps.run(step)
        };
        // After a hook has used up the time, those behind it run in the next refresh.
        self.hooks_had_their_turn |= deploys && (reply.is_ok() || self.children.timed_out());
        match reply? {
            Reply::Suspended => return Ok(Flow::Suspended),
            Reply::Held => return Ok(Flow::Held),
            Reply::Rendered(rendered) => {
                self.rendered = Some(rendered);
                self.follow_new_timeout();
            }
            Reply::Done => {}
        }
        Ok(Flow::Finished)
    }

    /// A timeout that Heat's metadata has just set holds for the deployments that came with it.
    fn follow_new_timeout(&mut self) {
        let Some(agent) = &self.setup.handover else { return };
        let old = self.setup.settings().and_then(Settings::refresh_command);
        let new = Settings::load(&self.setup.paths, &agent.arguments);
        let new = new.ok().and_then(|settings| settings.refresh_command());
        if let Some((_, new)) = old.zip(new).filter(|(old, new)| old != new) {
            self.children.change_timeout(new.timeout);
        }
    }

    /// Heat hears first, since an error handler may hang or reboot.
    fn fail(&mut self, error: &anyhow::Error) -> Flow {
        if let Err(error) = self.answer(Some(clipped(&format!("{error:#}"), 8000))) {
            tracing::error!("failed to tell Heat of the failure: {error:#}");
        }
        self.children.resume_deadline();
        if let Err(error) = self.phase("error") {
            tracing::warn!("in error.d: {error:#}");
        }
        Flow::Finished
    }

    fn answer(&mut self, failure: Option<String>) -> Result<Flow> {
        self.children.suspend_deadline();
        if !self.has_steps {
            return Ok(Flow::Finished);
        }
        let (rendered, hooks_had_their_turn) = (self.rendered.take(), self.hooks_had_their_turn);
        self.step(Step::Answer(Ending { rendered, failure, hooks_had_their_turn }))
    }
}
