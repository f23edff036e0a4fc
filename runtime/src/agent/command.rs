//! The command that the agent runs on a change: the built-in pass, or the image's own.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::daemon::Event;
use crate::collect::{self, Snapshot, Stamp};
use crate::deploy::{Attachment, Handover};
use crate::paths::{Paths, THIS_BINARY};
use crate::settings::REFRESH;

pub struct Running {
    pub child: Option<Child>,
    /// Where the built-in pass writes its exit status, before it waits for slow signals.
    early_status: Option<UnixStream>,
    pub changes: Snapshot,
    /// The settings file before the command.
    pub settings: Option<Stamp>,
    _attachments: Vec<Attachment>,
    /// The journal's directory before the command.
    deployed: Option<Stamp>,
}

impl Running {
    pub fn start(
        paths: &Paths,
        shell_command: Option<&str>,
        handover: &Handover,
        changes: Snapshot,
    ) -> Result<Self> {
        let mut command = Command::new(shell_command.map_or(THIS_BINARY, |_| "/bin/sh"));
        let mut early_status = None;
        match shell_command {
            Some(text) => command.args(["-c", text]).stdin(Stdio::null()),
            None => {
                let (ours, theirs) = UnixStream::pair()?;
                early_status = Some(ours);
                command.arg0(REFRESH).arg("__pass").stdin(OwnedFd::from(theirs))
            }
        };
        let attachments = detach(&mut command, paths, handover)?;
        let deployed = collect::stamp(&paths.deployed());
        let settings = super::adoption::stamp(paths);
        let child = command.spawn().context("failed to start the refresh")?;
        Ok(Self {
            child: Some(child),
            early_status,
            changes,
            settings,
            _attachments: attachments,
            deployed,
        })
    }

    pub fn report_to(&mut self, events: Sender<Event>) {
        let (Some(mut child), early_status) = (self.child.take(), self.early_status.take()) else {
            return;
        };
        std::thread::spawn(move || {
            let mut code = [0];
            if early_status.is_none_or(|mut socket| socket.read_exact(&mut code).is_err()) {
                return events.send(Event::CommandEnded(child.wait()));
            }
            let (status, reported) =
                (ExitStatus::from_raw(i32::from(code[0]) << 8), Instant::now());
            events.send(Event::CommandEnded(Ok(status)))?;
            let _ = child.wait();
            // A pass that takes this long to exit was still sending a result.
            if reported.elapsed() > Duration::from_millis(250) {
                events.send(Event::Signalled)
            } else {
                Ok(())
            }
        });
    }

    /// Whether any deployment ran, so that Heat has probably just been signalled.
    pub fn has_deployed(&self, paths: &Paths) -> bool {
        let is_new = self.deployed.is_none();
        let is_empty =
            || paths.deployed().read_dir().map_or(true, |mut entries| entries.next().is_none());
        collect::stamp(&paths.deployed()) != self.deployed && !(is_new && is_empty())
    }
}

/// Sets up a command that goes by the agent's settings, and that outlives the agent.
pub fn detach(
    command: &mut Command,
    paths: &Paths,
    handover: &Handover,
) -> Result<Vec<Attachment>> {
    let attachments = handover.give_to(command, paths)?;
    // What stops the agent's group must not stop a deployment.
    command.envs(paths.environment()).process_group(0);
    for variable in super::systemd::VARIABLES {
        command.env_remove(variable);
    }
    Ok(attachments)
}
