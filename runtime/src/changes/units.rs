//! The states that units had before a run changed them, and returning to those.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, mem, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use crate::capability::services::{Call, Effect};

/// A unit may have no limit of its own, and Heat's answer waits for the rollback. By systemd's
/// defaults, a restart takes at most three minutes.
const PATIENCE: Duration = Duration::from_secs(300);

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
    /// Its unit file, if that was linked in from elsewhere. `disable` removes such a link.
    linked_from: Option<PathBuf>,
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

fn output_within(patience: Duration, mut command: Command) -> io::Result<Output> {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output()));
    ended.recv_timeout(patience).unwrap_or_else(|_| {
        let _ = pidfd_send_signal(process, Signal::KILL);
        Err(io::Error::other(format!("it had not ended after {} s", patience.as_secs())))
    })
}

/// What `systemctl` printed, if `is_answer` accepts how it ended.
fn ask(arguments: &[&str], is_answer: impl FnOnce(&Output) -> bool) -> Result<String> {
    let failed = format!("`systemctl {}` failed", arguments.join(" "));
    let output = output_within(PATIENCE, systemctl(arguments)).context(failed.clone())?;
    ensure!(is_answer(&output), "{failed}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn run(arguments: &[&str]) -> Result<String> {
    ask(arguments, |output| output.status.success())
}

/// It is empty for a unit that does not exist.
fn file_state(unit: &str) -> Result<String> {
    ask(&["is-enabled", "--", unit], |_| true)
}

/// A running systemd has a word for any unit, so its silence must not pass for "inactive".
fn is_active(unit: &str) -> Result<bool> {
    let state = ask(&["is-active", "--", unit], |said| !said.stdout.is_empty() || !has_systemd())?;
    Ok(matches!(state.as_str(), "active" | "activating" | "reloading"))
}

fn has_systemd() -> bool {
    sd_notify::booted().unwrap_or(false)
}

fn linked_from(unit: &str) -> Option<PathBuf> {
    let target = fs::read_link(Path::new("/etc/systemd/system").join(unit)).ok();
    target.filter(|file| file.is_absolute() && file.ends_with(unit))
}

fn boot_id() -> String {
    crate::confine::tree::boot_id().unwrap_or_default()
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
                (unit.file_state, unit.linked_from) = (Some(file_state(name)?), linked_from(name));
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
        let has_rebooted = self.has_rebooted();
        let wait = if has_rebooted { "--no-block" } else { "--quiet" };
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
                // This boot has queued its start, but only because the run had enabled it.
                if has_rebooted && earlier == "disabled" && unit.was_active.is_none() {
                    let _ = run(&[wait, "stop", "--", name]);
                }
                outcome = outcome.and(set_file_state(name, &earlier, unit.linked_from.as_deref()));
            }
        }
        outcome
    }

    /// Has systemd and the units that were running read the files that are back.
    pub fn restore(&self, occasion: Occasion) -> Result<()> {
        let active = Vec::from_iter(self.earlier.iter().filter(|one| one.was_active == Some(true)));
        // Where systemd is not running, the run's calls failed and changed nothing.
        let is_without_systemd =
            || active.is_empty() && !has_systemd() && run(&["show", "--property=Version"]).is_err();
        if self.boot_id.is_none() || is_without_systemd() {
            return Ok(());
        }
        let mut outcome = run(&["daemon-reload"]).map(drop);
        for unit in active {
            // A unit that failed several times in a row would refuse to start.
            let _ = run(&["reset-failed", "--", &unit.name]);
            let how: &[&str] = if self.has_rebooted() {
                // If the run had disabled it, this boot has queued no start for it.
                let starts_at_boot = file_state(&unit.name).is_ok_and(|state| state == "enabled");
                &["--no-block", if starts_at_boot { "restart" } else { "try-restart" }]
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

fn set_file_state(unit: &str, earlier: &str, link: Option<&Path>) -> Result<()> {
    let change = |verb: &str| run(&[verb, "--", unit]).map(drop);
    if file_state(unit)? == "masked" && earlier != "masked" {
        change("unmask")?;
    }
    if file_state(unit)? == "enabled" && earlier != "enabled" {
        change("disable")?;
    }
    if let Some(file) = link.filter(|_| linked_from(unit).is_none()) {
        run(&["link", "--", &file.to_string_lossy()])?;
    }
    match earlier {
        _ if file_state(unit)? == earlier => Ok(()),
        "enabled" => change("enable"),
        "masked" => change("mask"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_hangs_is_given_up() {
        let mut hanging = Command::new("sleep");
        hanging.arg("600");
        let error = output_within(Duration::ZERO, hanging).unwrap_err();
        assert_eq!(error.to_string(), "it had not ended after 0 s");
    }
}
