//! The command that the agent runs on a change: the built-in pass, or the image's own.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};

use super::daemon::Event;
use crate::collect::{self, Snapshot, Stamp};
use crate::deploy::{Attachment, Handover};
use crate::paths::Paths;
use crate::settings::REFRESH;

pub struct Running {
    pub child: Option<Child>,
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
        let mut command = Command::new(shell_command.map_or("/proc/self/exe", |_| "/bin/sh"));
        match shell_command {
            Some(text) => command.args(["-c", text]),
            None => command.arg0(REFRESH),
        };
        let attachments = handover.give_to(&mut command, paths)?;
        command
            .envs(paths.environment())
            .stdin(Stdio::null())
            // What stops the agent's group must not stop a deployment.
            .process_group(0);
        for variable in super::systemd::VARIABLES {
            command.env_remove(variable);
        }
        let deployed = collect::stamp(&paths.deployed());
        let settings = super::adoption::stamp(paths);
        let child = command.spawn().context("failed to start the refresh")?;
        Ok(Self { child: Some(child), changes, settings, _attachments: attachments, deployed })
    }

    pub fn report_to(&mut self, events: Sender<Event>) {
        if let Some(mut child) = self.child.take() {
            std::thread::spawn(move || events.send(Event::CommandEnded(child.wait())));
        }
    }

    /// Whether any deployment ran, so that Heat has probably just been signalled.
    pub fn has_deployed(&self, paths: &Paths) -> bool {
        let is_new = self.deployed.is_none();
        let is_empty =
            || paths.deployed().read_dir().map_or(true, |mut entries| entries.next().is_none());
        collect::stamp(&paths.deployed()) != self.deployed && !(is_new && is_empty())
    }
}
