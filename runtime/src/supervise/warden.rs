//! The parent of one confined program, which sees to it that no process outlives the run.
//!
//! Orphans are handed to the warden, so all that the program starts stays below it. When the
//! program exits, or the socket to the pass closes for any reason, it kills them all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use serde::{Deserialize, Serialize};

use super::program::Launch;
use super::usage::process_breach;
use crate::confine::{self, Wall, tree};
use crate::policy::{Limit, Limits};
use crate::worker::protocol;
use crate::worker::wit::RunError;

/// The kernel's limit lies this far above ours, so that a breach is seen and named.
const SPARE_TASKS: u64 = 16;

#[derive(Deserialize, Serialize)]
pub(super) struct Order {
    pub launch: Launch,
    pub wall: Wall,
    pub limits: Limits,
}

#[derive(Deserialize, Serialize)]
pub(super) enum Verdict {
    Exited(i32),
    Breach(Limit),
    NotStarted(RunError),
}

impl Verdict {
    pub fn of(status: ExitStatus) -> Self {
        Self::Exited(status.code().unwrap_or(-status.signal().unwrap_or(1)))
    }
}

pub fn main() -> Result<()> {
    let mut pass = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Order { launch, wall, limits } = protocol::receive(&mut pass)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    let (mut child_exits, notifier) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(libc::SIGCHLD, notifier)?;

    let mut command = launch.command()?;
    confine::program(&mut command, &with_backstops(wall, &limits))?;
    let program = match command.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            return protocol::send(&mut pass, &Verdict::NotStarted(launch.explain(&error)));
        }
    };
    // If the machine runs short, the kernel should pick on the tenant first.
    let _ = fs::write(format!("/proc/{}/oom_score_adj", program.as_raw_nonzero()), "1000");

    let status = wait(program, &pass, &mut child_exits);
    let breach =
        has_children().then(|| process_breach(&tree::descendants(process::getpid()), &limits));
    kill_all();
    let verdict = match (breach.flatten(), status?) {
        (_, None) => return Ok(()),
        (Some(limit), _) => Verdict::Breach(limit),
        (_, Some(status)) if hit_file_size(status) => Verdict::Breach(Limit::Disk),
        (_, Some(status)) => Verdict::of(status),
    };
    protocol::send(&mut pass, &verdict)
}

/// Polling names a breach; these stop one that is quicker than the polling.
fn with_backstops(wall: Wall, limits: &Limits) -> Wall {
    // The kernel counts all of a user's tasks, and without root that user is the caller.
    let uid = wall.user.map_or(process::geteuid().as_raw(), |user| user.uid);
    let running: u64 = tree::all().iter().filter(|one| one.uid == uid).map(|one| one.threads).sum();
    Wall {
        tasks: limits.processes.map(|tasks| tasks.saturating_add(running + SPARE_TASKS)),
        // Runtimes reserve far more than they touch.
        data: limits.memory.map(|bytes| bytes.saturating_mul(2).saturating_add(2 << 30)),
        open_files: Some(limits.handles),
        ..wall
    }
}

/// A shell reports its child's signal as 128 and the number.
fn hit_file_size(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGXFSZ) || status.code() == Some(128 + libc::SIGXFSZ)
}

/// The program's status, or `None` if the pass has hung up.
fn wait(program: Pid, pass: &File, child_exits: &mut UnixStream) -> Result<Option<ExitStatus>> {
    loop {
        let mut fds = [PollFd::new(pass, PollFlags::IN), PollFd::new(child_exits, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        if !fds[0].revents().is_empty() {
            return Ok(None);
        }
        let _ = child_exits.read(&mut [0; 4096])?;
        // Bounded, so that an endless supply of orphans cannot keep us from the socket.
        for _ in 0..4096 {
            match process::wait(WaitOptions::NOHANG)? {
                Some((pid, status)) if pid == program => {
                    return Ok(Some(ExitStatus::from_raw(status.as_raw())));
                }
                Some(_) => {}
                None => break,
            }
        }
    }
}

fn has_children() -> bool {
    let how = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, how).is_ok()
}

/// Kills each child, whereupon its children become ours, until none is new.
///
/// Nobody is reaped before the end. The dead thus keep their pids and count against the limit on
/// tasks, so even a process that forks and exits without pause runs out of room.
fn kill_all() {
    let mut dead = HashSet::new();
    let us = Some(process::getpid());
    while has_children() {
        let children = tree::all().into_iter().filter(|one| one.parent == us).map(|one| one.pid);
        let new: Vec<Pid> = children.filter(|pid| dead.insert(*pid)).collect();
        for pid in &new {
            let _ = process::kill_process(*pid, Signal::KILL);
        }
        for pid in &new {
            let how = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(*pid), how));
        }
        if new.is_empty() {
            while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
            dead.clear();
        }
    }
}
