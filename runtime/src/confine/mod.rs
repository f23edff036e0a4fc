//! The kernel wall: ids, capabilities, resource limits, Landlock and seccomp.
//!
//! Each of these binds only the calling thread and what it later starts, so a process must
//! confine itself before it has a second thread.

#![allow(unsafe_code)]

mod filesystem;
mod ids;
mod raw;
mod syscalls;
pub mod tree;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};

pub use filesystem::landlock_abi;
pub use ids::User;
pub use raw::{close_inherited, fork_as_sibling, release_memory};

/// What a confined process keeps.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Wall {
    /// Absent, the process keeps its uid, even 0, but no capability.
    pub user: Option<User>,
    /// Lets uid 0 write other users' files, inside `write` only.
    pub any_owner: bool,
    /// The Landlock ABI to use; 0 is none.
    pub landlock: i32,
    /// The process's own directory, if it has one.
    pub home: Option<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub file_size: Option<u64>,
    pub data: Option<u64>,
    pub tasks: Option<u64>,
    pub open_files: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Worker,
    Program,
}

/// Confines this process as a worker: no programs, no sockets, no modes or owners.
pub fn worker(wall: &Wall) -> Result<()> {
    Prepared::new(wall, Role::Worker)?.enter().context("failed to raise the kernel wall")
}

/// Makes `command` start behind the wall. The caller must have a single thread.
pub fn program(command: &mut Command, wall: &Wall) -> Result<()> {
    let mut prepared = Prepared::new(wall, Role::Program)?;
    let enter = move || {
        // Without a controlling terminal, it cannot type into the operator's.
        process::setsid()?;
        prepared.enter()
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

    fn enter(&mut self) -> io::Result<()> {
        let wall = &self.wall;
        ids::drop_privileges(wall.user, wall.any_owner)?;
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
        // After the change of ids, which clears it.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        rustix::thread::set_no_new_privs(true)?;
        if let Some(ruleset) = self.ruleset.take() {
            ruleset.restrict_self().map_err(io::Error::other)?;
        }
        let apply = |filter: &seccompiler::BpfProgram| seccompiler::apply_filter(filter);
        self.filters.iter().try_for_each(apply).map_err(io::Error::other)
    }
}
