//! Has the next worker ready before it is needed.
//!
//! Most of a short run goes to starting the binary and linking WASI. So a long list gets a
//! nursery: a worker that has done both, never sees a job, and forks a copy for each run. Copies
//! share one layout of memory, which would help an exploit, so tenant code never gets one.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use anyhow::Result;
use rustix::process::Pid;

use super::helper::Helper;
use crate::worker::nursery;

#[derive(Default)]
pub struct Workers {
    fresh: Option<Helper>,
    nursery: Option<Helper>,
    /// Our ends of a copy that has been asked for.
    ordered: Option<(UnixStream, [OwnedFd; 2])>,
    /// Killed, and left to the kernel to clear away while the pass goes on.
    spent: Option<Helper>,
}

impl Workers {
    /// Without `for_tenant`, the next worker may be a copy.
    pub fn prepare(&mut self, for_tenant: bool) {
        if for_tenant {
            self.fresh = self.fresh.take().or_else(|| fresh().ok());
        } else if self.ordered.is_none() {
            self.ordered = self.order().ok();
        }
    }

    pub fn has_one(&self) -> bool {
        self.fresh.is_some() || self.ordered.is_some()
    }

    pub fn take(&mut self, for_tenant: bool) -> Result<Helper> {
        let ready = self.fresh.take().or_else(|| if for_tenant { None } else { self.collect() });
        ready.and_then(Helper::if_alive).map_or_else(fresh, Ok)
    }

    pub fn retire(&mut self, worker: Helper) {
        self.spent = Some(worker);
    }

    fn order(&mut self) -> Result<(UnixStream, [OwnedFd; 2])> {
        let start = || Helper::start("__nursery", Stdio::null(), Stdio::null());
        let nursery = self.nursery.take().map_or_else(start, Ok)?;
        let (socket, theirs) = UnixStream::pair()?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        nursery::order(&nursery.socket, [theirs.as_fd(), stdout_end.as_fd(), stderr_end.as_fd()])?;
        self.nursery = Some(nursery);
        Ok((socket, [stdout.into(), stderr.into()]))
    }

    fn collect(&mut self) -> Option<Helper> {
        let (mut socket, pipes) = self.ordered.take()?;
        let mut pid = [0; 4];
        socket.read_exact(&mut pid).ok()?;
        Helper::adopt(Pid::from_raw(i32::from_le_bytes(pid))?, socket, pipes.map(Some)).ok()
    }
}

impl Drop for Workers {
    /// A copy that nobody used is a child all the same.
    fn drop(&mut self) {
        self.collect();
    }
}

fn fresh() -> Result<Helper> {
    Helper::start("__worker", Stdio::piped(), Stdio::piped())
}
