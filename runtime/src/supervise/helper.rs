//! A copy of this binary in one of its hidden roles, and the socket to it.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use rustix::event::PollFlags;
use rustix::process::Pid;

use super::watch::{Halt, Watch};
use crate::confine::tree::Process;
use crate::policy::Limit;
use crate::worker::protocol::{self, Request};

/// Starts this very binary, even if a deployment has just upgraded the file.
pub fn own_command(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    // In a group of its own, it is spared a Ctrl-C that is meant for its parent.
    command.arg0("heatshield").arg(role).process_group(0);
    command
}

pub struct Helper {
    pub child: Child,
    pub socket: UnixStream,
    arrived: Vec<u8>,
}

impl Helper {
    pub fn start(role: &str, stdout: Stdio, stderr: Stdio) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let mut command = own_command(role);
        command.env_clear().current_dir("/").stdin(OwnedFd::from(theirs));
        let child = command.stdout(stdout).stderr(stderr).spawn();
        Ok(Self { child: child.context("failed to start a worker")?, socket, arrived: Vec::new() })
    }

    pub fn if_alive(mut self) -> Option<Self> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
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
        let mut chunk = [0; 1 << 16];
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
        Process::read(Pid::from_child(&self.child)).map_or(0, |process| process.peak_memory)
    }

    /// Ends the worker. If it had gone by itself, its status says why.
    pub fn conclude<T>(mut self, result: Result<T, Halt>) -> Result<T, Halt> {
        let Err(Halt::WorkerGone) = result else {
            return result;
        };
        // A process that is already exiting keeps its own status.
        let _ = self.child.kill();
        match self.child.wait()? {
            status if status.signal() == Some(libc::SIGXFSZ) => Err(Halt::Breach(Limit::Disk)),
            status => Err(anyhow!("the hook's worker ended before the hook did ({status})").into()),
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
