//! The kernel wall: ids, capabilities, resource limits, Landlock and seccomp.
//!
//! Each of these binds only the calling thread and what it later starts, so a process must
//! confine itself before it has a second thread.

#![allow(unsafe_code)]

mod filesystem;
pub mod mark;
mod mounts;
mod raw;
mod syscalls;
pub mod tree;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use landlock::RulesetStatus;
use rustix::process::{self, DumpableBehavior, Gid, Resource, Rlimit, Signal, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

pub use filesystem::landlock_abi;
pub use mounts::{can_mount, make_read_only_except};
pub use raw::{close_inherited, fork_as_sibling, map_large_buffers, release_memory};

use crate::policy::User;

/// What a confined process keeps.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Wall {
    /// Absent, the process keeps its uid, even 0, but no capability.
    pub user: Option<User>,
    /// Lets uid 0 write other users' files, inside `write` only.
    pub any_owner: bool,
    /// The Landlock ABI to use; 0 is none.
    pub landlock: i32,
    /// Whether it is an error if the kernel enforces only a part of that ABI.
    pub needs_all_of_landlock: bool,
    /// Whether programs see all but `home` and `write` on read-only mounts.
    pub read_only_outside: bool,
    /// The process's own directory, if it has one.
    pub home: Option<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub file_size: Option<u64>,
    pub data: Option<u64>,
    pub tasks: Option<u64>,
    pub open_files: Option<u64>,
}

/// How much of the Landlock rules the kernel took.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Enforced {
    AsAsked,
    InPart,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Worker,
    Program,
}

/// Confines this process as a worker: no programs, no sockets, no modes or owners.
pub fn worker(wall: &Wall) -> Result<Enforced> {
    Prepared::new(wall, Role::Worker)?.enter().context("failed to raise the kernel wall")
}

/// Makes `command` start behind the wall. The caller must have a single thread.
pub fn program(command: &mut Command, wall: &Wall) -> Result<()> {
    let mut prepared = Prepared::new(wall, Role::Program)?;
    let enter = move || {
        // Without a controlling terminal, it cannot type into the operator's.
        process::setsid()?;
        prepared.enter().map(drop)
    };
    // SAFETY: the closure runs between fork and exec. With one thread in the parent, no lock
    // can be held there, so it may allocate.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// All that can fail with a useful message, done while the paths can still be opened.
struct Prepared {
    wall: Wall,
    ruleset: Option<landlock::RulesetCreated>,
    filters: Vec<seccompiler::BpfProgram>,
}

impl Prepared {
    fn new(wall: &Wall, role: Role) -> Result<Self> {
        Ok(Self {
            wall: wall.clone(),
            ruleset: filesystem::ruleset(wall, role).context("failed to prepare Landlock")?,
            filters: syscalls::filters(wall, role).context("failed to prepare seccomp")?,
        })
    }

    fn enter(&mut self) -> io::Result<Enforced> {
        let wall = &self.wall;
        drop_privileges(wall)?;
        for (resource, limit) in [
            (Resource::Core, Some(0)),
            (Resource::Fsize, wall.file_size),
            (Resource::Data, wall.data),
            (Resource::Nproc, wall.tasks),
            (Resource::Nofile, wall.open_files),
        ] {
            let Some(limit) = limit else { continue };
            let limit = Some(limit.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
            process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        process::umask(0o022.into());
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        // This comes after the change of ids, which would clear it.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        thread::set_no_new_privs(true)?;
        let status = self.ruleset.take().map(|ruleset| ruleset.restrict_self());
        let enforced = match status.transpose().map_err(io::Error::other)? {
            Some(status) if status.ruleset != RulesetStatus::FullyEnforced => Enforced::InPart,
            _ => Enforced::AsAsked,
        };
        if enforced == Enforced::InPart && wall.needs_all_of_landlock {
            let cause = "the kernel did not enforce all of Landlock, which tenant code needs";
            return Err(io::Error::other(cause));
        }
        let apply = |filter: &seccompiler::BpfProgram| seccompiler::apply_filter(filter);
        self.filters.iter().try_for_each(apply).map_err(io::Error::other)?;
        Ok(enforced)
    }
}

fn drop_privileges(wall: &Wall) -> io::Result<()> {
    if let Some(user) = wall.user {
        let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    let wanted = if wall.any_owner { CapabilitySet::DAC_OVERRIDE } else { CapabilitySet::empty() };
    let (kept, inheritable) =
        (thread::capabilities(None)?.permitted & wanted, CapabilitySet::empty());
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable };
    Ok(thread::set_capabilities(None, sets)?)
}
