//! A copy of this binary in one of its hidden roles, and the socket to it.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow};
use rustix::event::PollFlags;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::watch::{Halt, Watch};
use crate::confine::tree::Process;
use crate::policy::Limit;
use crate::worker::protocol::{self, Request};

/// Starts this very binary, even if a deployment has just upgraded the file.
pub fn own_command(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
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
    arrived: Vec<u8>,
}

impl Helper {
    pub fn start(role: &str, stdout: Stdio, stderr: Stdio) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let child =
            own_command(role).stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr).spawn();
        let child = child.context("failed to start a worker")?;
        let pid = Pid::from_child(&child);
        Self::adopt(pid, socket, [child.stdout.map(Into::into), child.stderr.map(Into::into)])
    }

    pub fn adopt(pid: Pid, socket: UnixStream, pipes: [Option<OwnedFd>; 2]) -> Result<Self> {
        let helper = Self { pid, socket, pipes, status: None, arrived: Vec::new() };
        helper.socket.set_nonblocking(true)?;
        Ok(helper)
    }

    pub fn if_alive(mut self) -> Option<Self> {
        matches!(self.reap(WaitOptions::NOHANG), Ok(None)).then_some(self)
    }

    pub fn send(&mut self, mut frame: &[u8], watch: &mut Watch<'_>) -> Result<(), Halt> {
        while !frame.is_empty() {
            match self.socket.write(frame) {
                Ok(count) => frame = &frame[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    watch.wait(&[(self.socket.as_fd(), PollFlags::OUT)])?;
                }
                Err(_) => return Err(Halt::WorkerGone),
            }
        }
        Ok(())
    }

    pub fn receive(&mut self, watch: &mut Watch<'_>) -> Result<Request, Halt> {
        let mut chunk = [0; 1 << 14];
        loop {
            if let Some(request) = protocol::take_request(&mut self.arrived)? {
                return Ok(request);
            }
            watch.wait(&[(self.socket.as_fd(), PollFlags::IN)])?;
            match self.socket.read(&mut chunk) {
                Ok(count @ 1..) => self.arrived.extend(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return Err(Halt::WorkerGone),
            }
        }
    }

    pub fn peak_memory(&self) -> u64 {
        Process::read(self.pid).map_or(0, |process| process.peak_memory)
    }

    /// Kills the worker. If it had gone by itself, its status says why.
    pub fn conclude<T>(&mut self, result: Result<T, Halt>) -> Result<T, Halt> {
        // A process that is already exiting keeps its own status.
        self.kill();
        let Err(Halt::WorkerGone) = result else {
            return result;
        };
        match self.wait()? {
            status if status.signal() == Some(libc::SIGXFSZ) => Err(Halt::Breach(Limit::Disk)),
            // A failed allocation aborts; a panic does not.
            status if status.signal() == Some(libc::SIGABRT) => Err(Halt::Breach(Limit::Memory)),
            status => Err(anyhow!("the hook's worker ended before the hook did ({status})").into()),
        }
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

    /// Once it is reaped, its pid may be another's.
    fn kill(&self) {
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
