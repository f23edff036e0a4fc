//! One round: collect, and start a pass if one is due. `daemon` repeats it.
//!
//! The agent runs no hook itself, so it stays small, and a pass outlives it.

mod admission;
mod adoption;
pub mod cloud_init;
mod command;
mod daemon;
mod held;
mod metrics;
pub mod parallel;
mod poll_schedule;
mod resend;
pub mod status;
pub mod status_socket;
mod systemd;
mod unconfigured;
mod waiting;

use std::collections::HashSet;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use admission::{Admission, CloudInit};
use command::Running;
use held::Held;
use status_socket::AgentStatus;

use crate::collect::{self, Collector, Round};
use crate::deploy::Handover;
use crate::deploy::parallel::Queue;
use crate::deploy::step::{Facts, Step, next_step};
use crate::journal::{Journal, State};
use crate::model::{DeploymentId, Entry};
use crate::paths::Paths;
use crate::policy::OnInterrupt;
use crate::refresh::HELD;
use crate::settings::{Arguments, Settings};

/// How often to look whether somebody else's pass has ended.
const LOCK_POLL: Duration = Duration::from_millis(200);

/// The name that the agent runs under.
#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Heatshield,
    /// `command` then always goes through the shell, and may be the Python `os-refresh-config`.
    OsCollectConfig,
}

pub struct Agent {
    paths: Paths,
    name: Name,
    settings: Settings,
    collector: Collector,
    journal: Journal,
    handover: Handover,
    /// The last round's keys.
    keys: Vec<String>,
    /// Whether the journal may hold work that no change of metadata will prompt.
    check_journal: bool,
    /// The parallel deployments that were queued when the journal was last checked.
    queued: HashSet<DeploymentId>,
    /// Present while the last refresh is unfinished, because it stopped at a held deployment.
    held: Option<Held>,
    /// Whether the metadata or a hold has changed since the last refresh began.
    has_news: bool,
    started: SystemTime,
    /// Why the last command failed, if it did.
    failure: Option<String>,
    unwritten: Option<adoption::Unwritten>,
    admission: Admission,
    /// Why the agent could do nothing when it was last idle, if it could not.
    obstacle: Option<String>,
}

impl Agent {
    pub fn new(paths: &Paths, name: Name, arguments: Arguments, settings: Settings) -> Self {
        let always_merge = name == Name::OsCollectConfig;
        Self {
            paths: paths.clone(),
            name,
            collector: Collector::new(paths, &settings, always_merge),
            settings,
            journal: Journal::new(paths),
            handover: Handover {
                arguments,
                always_merge,
                resends: name == Name::Heatshield,
                ..Handover::default()
            },
            keys: Vec::new(),
            check_journal: true,
            queued: HashSet::new(),
            held: None,
            has_news: false,
            started: SystemTime::now(),
            failure: None,
            unwritten: None,
            admission: Admission::Pending,
            obstacle: None,
        }
    }

    /// One round, and the command if it is due. Returns the command's status.
    pub fn round(&mut self, force: bool) -> Result<Option<ExitStatus>> {
        // Its caller waits for it, and cloud-init may be ordered after that caller.
        if !self.admit(CloudInit::Ignore) {
            bail!("{}", self.admission.refusal().cloned().unwrap_or_default());
        }
        self.collect();
        if self.name == Name::Heatshield && refresh_is_running(&self.paths) {
            // The lock refuses a caller that the running pass itself started.
            drop(self.journal.lock()?);
            while refresh_is_running(&self.paths) {
                std::thread::sleep(LOCK_POLL);
            }
            self.collect();
        }
        let Some(mut running) = self.start_if_due(force)? else {
            return Ok(None);
        };
        let status = running.child.take().map(|mut child| child.wait()).transpose()?;
        self.command_ended(running, status);
        Ok(status)
    }

    /// Rounds until the settings stand still, as they do not on first boot.
    pub fn settle(&mut self) -> Result<Option<ExitStatus>> {
        let mut status = self.round(false)?;
        for _ in 0..3 {
            if self.awaits_reboot() || !self.reload() {
                break;
            }
            status = self.round(false)?.or(status);
        }
        // A refresh that stops for a reboot or an approval has not failed.
        Ok(status.filter(|_| !self.awaits_reboot() && self.held.is_none()))
    }

    /// Ends a run of single rounds: sends what is undelivered, and leaves its status for `status`.
    pub fn sign_off(&mut self) {
        let mut resender = resend::Resender::start(&self.paths, || {});
        resender.look(&self.handover, Duration::ZERO);
        resender.finish();
        // `os-collect-config` makes one round, which may just have taken Heat's settings.
        let settings = Settings::load(&self.paths, &self.handover.arguments);
        if settings.is_ok_and(|settings| settings == self.settings) {
            self.note_obstacle();
        }
        status_socket::save(
            &self.paths,
            &AgentStatus { finished_its_rounds: true, ..self.status(false) },
        );
        if let Some(file) = &self.settings.metrics_file {
            warn_if_failed(metrics::write(&self.paths, file));
        }
    }

    /// Call it when there is nothing to do. Each cause is logged once.
    fn note_obstacle(&mut self) {
        let obstacle = match &self.admission {
            Admission::Refused(cause) => Some(cause.clone()),
            Admission::Granted(_) => unconfigured::explain(&self.settings, &self.keys),
            Admission::Pending | Admission::CloudInit(_) => None,
        };
        if let Some(cause) = obstacle.as_ref().filter(|_| obstacle != self.obstacle) {
            tracing::warn!("{cause}");
        }
        self.obstacle = obstacle;
    }

    fn status(&self, busy: bool) -> AgentStatus {
        let cache_problem = self.collector.cache.problem();
        AgentStatus {
            files: cache_problem.as_ref().map(|_| self.collector.cache.paths(&self.keys)),
            cache_problem,
            pid: Some(std::process::id()),
            busy: busy || self.admission.awaits_cloud_init(),
            awaits_cloud_init: self.admission.awaits_cloud_init(),
            obstacle: self.obstacle.clone().filter(|_| !busy),
            sources: self.collector.health(),
            failure: self.failure.clone().or(self.unwritten.as_ref().map(|one| one.cause.clone())),
            finished_its_rounds: false,
            arguments: self.handover.arguments.clone(),
        }
    }

    fn collect(&mut self) -> Round {
        self.retry_adoption();
        let round = self.collector.round();
        self.has_news |= round.brought_news;
        self.keys.clone_from(&round.keys);
        self.handover.files = self.collector.cache.paths(&round.keys);
        if round.is_answered {
            self.handover.reached_heat = Some(SystemTime::now());
        }
        round
    }

    fn awaits_reboot(&self) -> bool {
        self.journal.awaits_reboot(self.started)
    }

    fn start_if_due(&mut self, force: bool) -> Result<Option<Running>> {
        if self.awaits_reboot() {
            return Ok(None);
        }
        let changes = self.collector.cache.changes(&self.keys);
        if !force && changes.is_empty() && !self.has_work_left() {
            return Ok(None);
        }
        drop(changes);
        let merged = self.collector.decide();
        self.handover.files = self.collector.cache.paths(&merged.keys);
        (self.keys, self.handover.decisions) = (merged.keys, Some(merged.decisions));
        let changes = self.collector.cache.changes(&self.keys);
        let (cache, command) = (&self.collector.cache, self.shell_command());
        warn_if_failed(cache.publish(&self.keys));
        // Another command may read the backup. The built-in pass need not wait for it.
        if command.is_some() {
            warn_if_failed(cache.back_up());
        }
        let running = Running::start(&self.paths, command, &self.handover, changes)?;
        if command.is_none() {
            warn_if_failed(cache.back_up());
        }
        (self.held, self.has_news) = (None, false);
        Ok(Some(running))
    }

    /// `None` for the built-in pass. A leftover Python `os-refresh-config` would skip policy.
    fn shell_command(&self) -> Option<&str> {
        let is_built_in =
            self.settings.refresh_command().is_some() && self.name == Name::Heatshield;
        self.settings.command.as_deref().filter(|_| !is_built_in)
    }

    /// Whether a refresh is due although the metadata is as the last one left it.
    fn has_work_left(&mut self) -> bool {
        match &self.held {
            // A withdrawal may put the metadata back as it was before the refresh that stopped.
            Some(held) => self.has_news || held.is_released(&self.paths, &self.journal),
            None => self.journal_has_work(),
        }
    }

    fn journal_has_work(&mut self) -> bool {
        if !self.check_journal {
            return false;
        }
        let built_in = self.shell_command().is_none();
        let queued = Queue::new(&self.paths).in_hand(self.handover.serves_queue);
        let needs_a_pass = |entry: &&Entry| {
            let state = self.journal.state(&entry.id);
            let step = next_step(&Facts::at_turn(&state, &entry.kind, OnInterrupt::default()));
            // Another command need not keep this journal, and would be run again for ever.
            let keeps_journal = built_in || state != State::New || self.queued.contains(&entry.id);
            keeps_journal && matches!(step, Step::Run { .. } | Step::Answer(_))
        };
        let listed = collect::entries(&self.handover.files).unwrap_or_default();
        let has_work = listed.iter().filter(needs_a_pass).any(|one| !queued.contains(&one.id));
        // One that is queued comes back if its policy changes.
        self.check_journal = has_work || !queued.is_empty();
        self.queued = queued;
        has_work
    }

    fn command_ended(&mut self, running: Running, status: Option<ExitStatus>) {
        self.check_journal = true;
        self.collector.forget();
        self.failure = None;
        self.check_adoption(running.settings);
        // Another command may mean something else by this status.
        self.held = (status.and_then(|status| status.code()) == Some(HELD.into()))
            .then(|| Held::among(&self.handover.files, &self.paths, &self.journal))
            .filter(|held| self.shell_command().is_none() || !held.is_empty());
        if self.awaits_reboot() {
            tracing::info!("waiting for the reboot");
        } else if self.held.is_some() {
            // The next agent must see a change, or nothing would make it finish the refresh.
            self.collector.cache.commit_in_memory(&running.changes);
        } else if status.is_some_and(|status| status.success()) {
            if self.unwritten.is_none() {
                warn_if_failed(self.collector.cache.commit(running.changes));
            } else {
                // The next agent must see a change, or nothing would make it adopt the settings.
                self.collector.cache.commit_in_memory(&running.changes);
            }
        } else {
            let status = status.map_or("status unknown".into(), |status| status.to_string());
            let failure = format!("the refresh failed ({status}), and will be repeated");
            tracing::error!("{failure}");
            self.failure = Some(failure + "; the agent's log says why");
        }
    }

    /// Reads the settings again. Returns whether they changed; bad ones leave the old in force.
    fn reload(&mut self) -> bool {
        match Settings::load(&self.paths, &self.handover.arguments) {
            Ok(settings) if settings == self.settings => false,
            Ok(settings) => {
                tracing::info!(
                    "the settings changed; collectors: {}",
                    settings.collectors.join(" ")
                );
                self.collector = Collector::new(&self.paths, &settings, self.handover.always_merge);
                (self.settings, self.handover.reached_heat) = (settings, None);
                self.admission.look_again();
                true
            }
            Err(error) => {
                tracing::error!("keeping the old settings: {error:#}");
                false
            }
        }
    }
}

/// For upkeep, as of the cache, which a full disk must not turn into a failure to deploy.
fn warn_if_failed(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!("{error:#}");
    }
}

/// As it is when a script has restarted the agent, or someone has started a pass by hand.
fn refresh_is_running(paths: &Paths) -> bool {
    Journal::new(paths).pass_is_running() || crate::files::is_locked(&paths.refresh_lock())
}
