//! Has the next worker ready before it is needed.
//!
//! Most of a short run goes to starting the binary and linking WASI. So a long list gets a fork
//! server: a worker that has done both, never sees a job, and forks a copy for each run. The copies
//! share one layout of memory, which would help an exploit, so tenant code never gets one.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use anyhow::Result;
use rustix::process::Pid;

use super::init::Namespaces;
use super::{Helper, scratch, view};
use crate::paths::Paths;
use crate::policy::{SandboxSpec, ViewKind};
use crate::worker::protocol;

pub struct Workers {
    fresh: Option<Helper>,
    fork_server: Option<Helper>,
    /// Our ends of the streams of a fork that has been asked for.
    requested_fork: Option<(UnixStream, [OwnedFd; 2])>,
    /// A worker that has been killed. The kernel clears it away while the pass goes on.
    spent: Option<Helper>,
    namespaces: Option<Namespaces>,
}

impl Workers {
    /// Also clears away what killed passes left of their sandboxes.
    pub fn new(paths: &Paths) -> Self {
        scratch::remove_abandoned(paths);
        Self { fresh: None, fork_server: None, requested_fork: None, spent: None, namespaces: None }
    }

    /// Starts a worker that suits any run, unless one is on its way.
    pub fn warm_up(&mut self) {
        if self.fresh.is_none() && self.requested_fork.is_none() {
            self.fresh = start_fresh().ok();
        }
    }

    /// Gets a worker ready for another run like this one.
    pub fn prepare_another(&mut self, spec: &SandboxSpec) {
        if super::create::needs_namespaces(spec) {
            self.namespaces.get_or_insert_with(Namespaces::start);
        }
        if spec.tenant {
            self.fresh = self.fresh.take().or_else(|| start_fresh().ok());
        } else if self.requested_fork.is_none() {
            self.requested_fork = self.request_fork().ok();
        }
    }

    pub(super) fn take(&mut self, spec: &SandboxSpec) -> Result<Helper> {
        let ready = self.fresh.take().or_else(|| if spec.tenant { None } else { self.take_fork() });
        ready.and_then(Helper::if_alive).map_or_else(start_fresh, Ok)
    }

    pub(super) fn take_namespaces(&mut self) -> Namespaces {
        self.namespaces.take().unwrap_or_else(Namespaces::start)
    }

    /// Kills a worker. It is waited for if its files are then measured, removed or committed.
    pub(super) fn retire(&mut self, worker: Helper, spec: &SandboxSpec) {
        worker.kill();
        if !spec.tenant && spec.view.kind == ViewKind::Machine {
            self.spent = Some(worker);
        }
    }

    fn request_fork(&mut self) -> Result<(UnixStream, [OwnedFd; 2])> {
        let start = || Helper::start("__fork_server", Stdio::null(), Stdio::null());
        let server = self.fork_server.take().map_or_else(start, Ok)?;
        let (socket, theirs) = UnixStream::pair()?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let streams = [theirs.as_fd(), stdout_end.as_fd(), stderr_end.as_fd()];
        protocol::send_fds(&server.socket, &streams)?;
        self.fork_server = Some(server);
        Ok((socket, [stdout.into(), stderr.into()]))
    }

    fn take_fork(&mut self) -> Option<Helper> {
        let (mut socket, pipes) = self.requested_fork.take()?;
        let mut pid = [0; 4];
        socket.read_exact(&mut pid).ok()?;
        Some(Helper::adopt(Pid::from_raw(i32::from_le_bytes(pid))?, socket, pipes.map(Some)))
    }
}

impl Drop for Workers {
    /// A fork that nobody used is our child all the same, and must be reaped.
    fn drop(&mut self) {
        self.take_fork();
        self.namespaces.take().map(Namespaces::finish);
        view::await_removals();
    }
}

fn start_fresh() -> Result<Helper> {
    Helper::start("__worker", Stdio::piped(), Stdio::piped())
}
