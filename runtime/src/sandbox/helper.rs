//! A copy of this binary in one of its hidden roles, and the socket to it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::confine::mark::Mark;
use crate::confine::tree::{self, Process};
use crate::paths::THIS_BINARY;

/// Starts this very binary, even if a deployment has just upgraded the file.
pub fn own_command(role: &str) -> Command {
    let mut command = Command::new(THIS_BINARY);
    // In a group of its own, it is spared a Ctrl-C that is meant for its parent.
    command.arg0("heatshield").arg(role).process_group(0).env_clear().current_dir("/");
    command
}

/// A child of this process. Dropping it kills it.
pub struct Helper {
    pub pid: Pid,
    pub socket: UnixStream,
    /// Our ends of its stdout and stderr, where those are pipes.
    pub pipes: [Option<OwnedFd>; 2],
    status: Option<ExitStatus>,
}

impl Helper {
    pub fn start(role: &str, stdout: Stdio, stderr: Stdio) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let start =
            || own_command(role).stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr).spawn();
        let child = Mark::withhold(start).context("failed to start a worker")?;
        let pid = Pid::from_child(&child);
        Ok(Self::adopt(pid, socket, [child.stdout.map(Into::into), child.stderr.map(Into::into)]))
    }

    pub fn adopt(pid: Pid, socket: UnixStream, pipes: [Option<OwnedFd>; 2]) -> Self {
        Self { pid, socket, pipes, status: None }
    }

    pub fn if_alive(mut self) -> Option<Self> {
        matches!(self.reap(WaitOptions::NOHANG), Ok(None)).then_some(self)
    }

    pub fn peak_memory(&self) -> u64 {
        Process::read(self.pid).map_or(0, |process| process.peak_memory)
    }

    pub fn cpu_time(&self) -> Duration {
        tree::cpu_time(self.pid).unwrap_or_default()
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.reap(WaitOptions::empty()).map(Option::unwrap_or_default)
    }

    fn reap(&mut self, how: WaitOptions) -> io::Result<Option<ExitStatus>> {
        if self.status.is_none() {
            let reaped = rustix::io::retry_on_intr(|| process::waitpid(Some(self.pid), how))?;
            self.status = reaped.map(|(_, status)| ExitStatus::from_raw(status.as_raw()));
        }
        Ok(self.status)
    }

    /// A process that is already exiting keeps its own status.
    pub fn kill(&self) {
        // Once it is reaped, its pid may be another process's.
        if self.status.is_none() {
            let _ = process::kill_process(self.pid, Signal::KILL);
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
        let _ = self.wait();
    }
}
