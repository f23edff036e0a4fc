//! A program that has been started, on the host or under a warden. Dropping it ends it.

use std::io::{self, PipeReader};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::thread;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use super::Launch;
use crate::confine::tree;
use crate::model::Exec;
use crate::policy::Grant;
use crate::supervise::helper::Helper;
use crate::supervise::pipes::{Pipe, Stream};
use crate::supervise::place::Place;
use crate::supervise::warden::{Order, Verdict};
use crate::supervise::watch::{Halt, Watch};
use crate::worker::protocol;

pub enum Running {
    Host {
        child: Child,
        /// Closes when the child exits.
        exit: PipeReader,
        reaped: bool,
    },
    Confined(Helper),
}

impl Running {
    /// The inner error says that the program itself would not start.
    pub fn start(
        launch: &Launch,
        grant: &Grant,
        place: &Place,
        watch: &mut Watch<'_>,
    ) -> Result<io::Result<(Self, [Pipe; 2])>, Halt> {
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let pipes = [Pipe::new(Stream::Stdout, stdout)?, Pipe::new(Stream::Stderr, stderr)?];
        if grant.exec == Exec::Host {
            // In a group of its own, a script's `kill 0` cannot take the pass with it.
            let child =
                launch.command()?.process_group(0).stdout(stdout_end).stderr(stderr_end).spawn();
            return Ok(child.and_then(Self::host).map(|running| (running, pipes)));
        }
        // Only a pipe's owner can open it again as /dev/stdout.
        for end in [&stdout_end, &stderr_end] {
            fchown(end, place.wall.user.map(|user| user.uid), None)?;
        }
        let mut warden = Helper::start("__warden", stdout_end.into(), stderr_end.into())?;
        let order = Order {
            launch: launch.clone(),
            wall: place.wall.clone(),
            limits: grant.limits.clone(),
        };
        warden.send(&protocol::encode(&order)?, watch)?;
        Ok(Ok((Self::Confined(warden), pipes)))
    }

    fn host(child: Child) -> io::Result<Self> {
        let (exit, alive) = io::pipe()?;
        let pid = Pid::from_child(&child);
        thread::spawn(move || {
            // Not reaping it keeps the pid from being reused while it may still be signalled.
            let how = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), how));
            drop(alive);
        });
        Ok(Self::Host { child, exit, reaped: false })
    }

    pub fn pid(&self) -> Pid {
        match self {
            Self::Host { child, .. } => Pid::from_child(child),
            Self::Confined(warden) => warden.pid,
        }
    }

    pub fn is_confined(&self) -> bool {
        matches!(self, Self::Confined(_))
    }

    /// How it ended, once it has.
    pub fn verdict(&mut self) -> anyhow::Result<Option<Verdict>> {
        let ready = poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&Timespec::default()));
        if ready != Ok(1) {
            return Ok(None);
        }
        match self {
            Self::Host { child, reaped, .. } => {
                *reaped = true;
                Ok(Some(Verdict::of(child.wait()?)))
            }
            Self::Confined(warden) => {
                warden.socket.set_nonblocking(false)?;
                protocol::receive(&mut warden.socket).map(Some).context("the program's warden died")
            }
        }
    }
}

/// Readable once the program has ended.
impl AsFd for Running {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Host { exit, .. } => exit.as_fd(),
            Self::Confined(warden) => warden.socket.as_fd(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let pid = self.pid();
        match self {
            // It ended by itself, so the services that it started live on.
            Self::Host { reaped: true, .. } => {}
            Self::Host { child, .. } => {
                let below = tree::descendants(pid);
                let _ = process::kill_process_group(pid, Signal::KILL);
                for pid in below.iter().map(|process| process.pid).chain([pid]) {
                    let _ = process::kill_process(pid, Signal::KILL);
                }
                let _ = child.wait();
            }
            Self::Confined(warden) => {
                let _ = warden.socket.shutdown(Shutdown::Both);
                let _ = warden.wait();
            }
        }
    }
}
