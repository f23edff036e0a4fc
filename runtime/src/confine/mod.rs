//! The kernel wall: ids, capabilities, resource limits, Landlock and seccomp.
//!
//! Each of these binds only the calling thread and what it later starts, so a process must
//! confine itself before it has a second thread.

#![allow(unsafe_code)]

mod filesystem;
pub mod loop_device;
pub mod mark;
pub mod mounts;
pub mod namespaces;
pub mod notify;
mod raw;
pub mod selinux;
mod syscalls;
pub mod trace;
pub mod traced;
pub mod tree;
mod trial;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use landlock::RulesetStatus;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{self, DumpableBehavior, Gid, Resource, Rlimit, Signal, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, LinkNameSpaceType};
use serde::{Deserialize, Serialize};

pub use raw::{close_inherited, fork_as_sibling, map_large_buffers, release_code, release_memory};
pub use trial::{Landlock, landlock, landlock_abi};

use crate::policy::User;

/// What root of a private copy may do: work with its files, its ids and its own processes.
const FILES_AND_IDS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::KILL);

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
    /// The way to the root of the run's private view, in which all the paths below lie.
    pub view: Option<PathBuf>,
    /// The way to a user namespace, of which the process becomes root.
    pub root_of: Option<PathBuf>,
    /// The view's own temporary directories.
    pub temporary: Vec<PathBuf>,
    /// A worker's compiled hook. This path is the machine's, whatever the view.
    pub code: Option<PathBuf>,
    /// The process's own directory, if it has one.
    pub home: Option<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub file_size: Option<u64>,
    pub data: Option<u64>,
    pub tasks: Option<u64>,
    pub open_files: Option<u64>,
    /// Whether a tracer follows the programs, as in a plan.
    pub is_traced: bool,
}

impl Wall {
    /// Opens one of the run's paths, as the run sees it.
    pub fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        match &self.view {
            Some(root) => open_in_root(File::open(root)?, path),
            None => Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?),
        }
    }
}

/// Opens `path` as if `root` were `/`, so that no link leads out of it.
pub fn open_in_root(root: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let open =
        || rustix::fs::openat2(&root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), how);
    // The kernel gives up on a `..` if anything on the machine was renamed or mounted meanwhile.
    let settled =
        (0..64).map(|_| open()).find(|opened| !matches!(opened, Err(rustix::io::Errno::AGAIN)));
    Ok(settled.unwrap_or_else(open)?)
}

/// A path by which this process, and root's others, reach an open file.
pub fn path_of(file: &impl AsFd) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_fd().as_raw_fd()).into()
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
    role: Role,
    user_namespace: Option<File>,
    ruleset: Option<landlock::RulesetCreated>,
    filters: Vec<seccompiler::BpfProgram>,
}

impl Prepared {
    fn new(wall: &Wall, role: Role) -> Result<Self> {
        Ok(Self {
            wall: wall.clone(),
            role,
            user_namespace: wall.root_of.as_ref().map(File::open).transpose()?,
            ruleset: filesystem::ruleset(wall, role).context("failed to prepare Landlock")?,
            filters: syscalls::filters(wall, role).context("failed to prepare seccomp")?,
        })
    }

    fn enter(&mut self) -> io::Result<Enforced> {
        let wall = &self.wall;
        match self.user_namespace.take() {
            Some(namespace) => become_root_of(&namespace, self.role)?,
            None => drop_privileges(wall)?,
        }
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
    wall.user.map(become_user).transpose()?;
    keep_only(if wall.any_owner { CapabilitySet::DAC_OVERRIDE } else { CapabilitySet::empty() })
}

fn become_root_of(namespace: &File, role: Role) -> io::Result<()> {
    thread::move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User))?;
    become_user(User { uid: 0, gid: 0 })?;
    let kept = if role == Role::Worker { CapabilitySet::DAC_OVERRIDE } else { FILES_AND_IDS };
    // Root gets its whole bounding set back with each program that it starts. The kernel refuses
    // the first number that it does not know.
    let all = (0..64).map(|number| CapabilitySet::from_bits_retain(1 << number));
    for capability in all.filter(|one| !kept.contains(*one)) {
        match thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => break,
            removed => removed?,
        }
    }
    keep_only(kept)
}

fn become_user(user: User) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    Ok(thread::set_thread_res_uid(uid, uid, uid)?)
}

fn keep_only(wanted: CapabilitySet) -> io::Result<()> {
    let (kept, inheritable) =
        (thread::capabilities(None)?.permitted & wanted, CapabilitySet::empty());
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable };
    Ok(thread::set_capabilities(None, sets)?)
}
