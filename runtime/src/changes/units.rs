//! The states that units had before a run changed them, and returning to those.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::capability::services::{Call, Effect};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Units {
    /// The boot in which units were last changed. `None` if none ever were.
    boot_id: Option<String>,
    /// In the order in which the run first touched them.
    earlier: Vec<Unit>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Unit {
    name: String,
    /// What the run asked for, each verb once.
    verbs: Vec<String>,
    /// Set if the run started, stopped or reloaded it.
    was_active: Option<bool>,
    /// Whether the run did more to it than to reload it.
    needs_restart: bool,
    /// systemd's `UnitFileState`, set if the run changed that.
    file_state: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Rollback,
    Undo,
}

/// The machine's own `systemctl`.
pub fn systemctl(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("systemctl");
    command.args(["--no-pager", "--no-ask-password"]).args(arguments).stdin(Stdio::null());
    // The agent's own socket is not for its children to report to.
    command.env_remove("NOTIFY_SOCKET");
    command
}

fn run(arguments: &[&str]) -> Result<String> {
    let output = systemctl(arguments).output().context("failed to run systemctl")?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`systemctl {}` failed: {}", arguments.join(" "), said.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// `verb` is `is-active` or `is-enabled`, whose status is an answer and no failure.
fn state(verb: &str, unit: &str) -> Result<String> {
    let output = systemctl([verb, "--", unit]).output().context("failed to run systemctl")?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn is_active(unit: &str) -> Result<bool> {
    Ok(matches!(state("is-active", unit)?.as_str(), "active" | "activating" | "reloading"))
}

fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

impl Units {
    /// Notes what a call is about to change. Returns whether any of that is news.
    pub fn note(&mut self, call: &Call) -> Result<bool> {
        let mut is_news = self.boot_id.replace(boot_id()).is_none();
        for name in &call.units {
            let known = self.earlier.iter().position(|unit| unit.name == *name);
            let index = known.unwrap_or_else(|| {
                self.earlier.push(Unit { name: name.clone(), ..Unit::default() });
                self.earlier.len() - 1
            });
            let unit = &mut self.earlier[index];
            if !unit.verbs.iter().any(|verb| verb == call.verb.name) {
                unit.verbs.push(call.verb.name.into());
                is_news = true;
            }
            if call.changes_activity() {
                is_news |= !mem::replace(&mut unit.needs_restart, true);
            }
            if (unit.needs_restart || call.verb.effect == Effect::Config)
                && unit.was_active.is_none()
            {
                unit.was_active = Some(is_active(name)?);
            }
            if call.verb.effect == Effect::Enablement && unit.file_state.is_none() {
                unit.file_state = Some(state("is-enabled", name)?);
            }
        }
        Ok(is_news)
    }

    /// Notes that units are about to be changed in this boot. Returns whether that is news.
    pub fn note_boot(&mut self) -> bool {
        let now = boot_id();
        self.boot_id.as_mut().is_some_and(|noted| mem::replace(noted, now.clone()) != now)
    }

    pub fn names(&self) -> Vec<String> {
        self.earlier.iter().map(|unit| unit.name.clone()).collect()
    }

    pub fn summary(&self) -> impl Iterator<Item = String> {
        self.earlier.iter().map(|unit| format!("{}: {}", unit.name, unit.verbs.join(", ")))
    }

    /// Early in a boot, waiting for a unit would wait for the very service that runs this.
    fn has_rebooted(&self) -> bool {
        self.boot_id.as_ref().is_some_and(|noted| *noted != boot_id())
    }

    pub fn has_any_to_withdraw(&self) -> bool {
        self.earlier.iter().any(|unit| unit.was_active == Some(false) || unit.file_state.is_some())
    }

    /// Stops what the run started, and takes back what it enabled. This comes before the files go
    /// back, since it needs unit files that may go with them. It is done once.
    pub fn withdraw(&mut self) -> Result<()> {
        let wait = if self.has_rebooted() { "--no-block" } else { "--quiet" };
        let mut outcome = Ok(());
        for unit in self.earlier.iter_mut().rev() {
            let name = unit.name.as_str();
            if unit.was_active.take_if(|was_active| !*was_active).is_some() {
                // Stopping a unit that does not exist is an error, and leaves it as it should be.
                let stopped = run(&[wait, "stop", "--", name]);
                if is_active(name).unwrap_or(true) {
                    outcome = outcome.and(stopped.map(drop));
                }
                let _ = run(&["reset-failed", "--", name]);
            }
            if let Some(earlier) = unit.file_state.take() {
                outcome = outcome.and(set_file_state(name, &earlier));
            }
        }
        outcome
    }

    /// Has systemd and the units that were running read the files that are back.
    pub fn restore(&self, occasion: Occasion) -> Result<()> {
        // Where systemd is not running, the run's calls failed and changed nothing.
        if self.boot_id.is_none() || run(&["show", "--property=Version"]).is_err() {
            return Ok(());
        }
        let mut outcome = run(&["daemon-reload"]).map(drop);
        for unit in self.earlier.iter().filter(|unit| unit.was_active == Some(true)) {
            // A unit that failed several times in a row would refuse to start.
            let _ = run(&["reset-failed", "--", &unit.name]);
            let how: &[&str] = if self.has_rebooted() {
                &["--no-block", "try-restart"]
            } else if unit.needs_restart || occasion == Occasion::Undo {
                &["restart"]
            } else {
                &["reload-or-restart"]
            };
            outcome = outcome.and(run(&[how, &["--", &unit.name]].concat()).map(drop));
        }
        outcome
    }
}

fn set_file_state(unit: &str, earlier: &str) -> Result<()> {
    let change = |verb: &str| run(&[verb, "--", unit]).map(drop);
    if state("is-enabled", unit)? == "masked" && earlier != "masked" {
        change("unmask")?;
    }
    match (earlier, state("is-enabled", unit)?.as_str()) {
        (earlier, now) if earlier == now => Ok(()),
        ("enabled", _) => change("enable"),
        ("masked", "enabled") => change("disable").and_then(|()| change("mask")),
        ("masked", _) => change("mask"),
        (_, "enabled") => change("disable"),
        _ => Ok(()),
    }
}
