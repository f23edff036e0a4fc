//! Gathers the facts about this machine on which a spec depends.

use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Result, ensure};
use rustix::process::{geteuid, getpid};

use super::cgroup;
use super::create::held_calls;
use super::init::{Init, Namespaces};
use super::view::{Plan, Store, View, resolved};
use crate::confine::{self, Wall};
use crate::paths::Paths;
use crate::policy::{Limits, Machine, Rules, SandboxSpec, SpecRefusal, ViewKind};

/// The machine as it is now. An earlier deployment may have added a user, so this is not cached.
pub fn observe_machine(paths: &Paths) -> Machine {
    let range = |line: &str| match Vec::from_iter(line.split_whitespace().flat_map(str::parse))[..]
    {
        [first, _, count] => Some(first..first + count),
        _ => None,
    };
    // A kernel without user namespaces has no such file, and every id.
    let uid_map = fs::read_to_string("/proc/self/uid_map").unwrap_or("0 0 4294967295".into());
    Machine {
        paths: paths.clone(),
        variables: env::vars_os().collect(),
        current_dir: env::current_dir().unwrap_or("/".into()),
        is_root: geteuid().is_root(),
        passwd: fs::read_to_string("/etc/passwd").unwrap_or_default(),
        groups: fs::read_to_string("/etc/group").unwrap_or_default(),
        mapped_uids: uid_map.lines().filter_map(range).collect(),
        landlock_abi: confine::landlock_abi(),
        resolve: resolved,
        try_view,
        has_cgroup: cgroup::delegated_to(getpid()).is_some(),
    }
}

/// Like [`observe_machine`], for a spec that is about to be used. A copy has no fallback, so making
/// the run's own is trial enough: if that fails, the run is refused in the same words.
pub fn observe_machine_for_run(paths: &Paths) -> Machine {
    let try_view = |paths: &Paths, kind| {
        if kind == ViewKind::Private { try_view(paths, kind) } else { Ok(()) }
    };
    Machine { try_view, ..observe_machine(paths) }
}

fn try_view(paths: &Paths, kind: ViewKind) -> Result<(), String> {
    static TRIED: [OnceLock<Result<(), String>>; 4] = [const { OnceLock::new() }; 4];
    let trial = || Plan::of_system(kind).and_then(|plan| make_and_enter(paths, plan, Vec::new()));
    let trial = || trial().map_err(|error| format!("{error:#}"));
    TRIED[kind as usize].get_or_init(trial).clone()
}

/// Tries a run's own copy, whose grants may lie on a file system that cannot be copied.
pub fn try_copy(spec: &SandboxSpec, paths: &Paths) -> Result<(), SpecRefusal> {
    if !matches!(spec.view.kind, ViewKind::Copy | ViewKind::RootCopy) {
        return Ok(());
    }
    let plan = Plan::of_run(spec);
    let tried = plan.and_then(|plan| make_and_enter(paths, plan, held_calls(&spec.grant)));
    tried.map_err(|error| SpecRefusal::no_copy(&format!("{error:#}")))
}

/// It writes nothing on the machine, since `doctor` must leave that as it was.
fn make_and_enter(paths: &Paths, plan: Plan, held_calls: Vec<libc::c_long>) -> Result<()> {
    if plan.is_copy() {
        check_takes_upper_layers(&paths.state("work"))?;
    }
    let namespaces = Namespaces::start();
    let view = View::create(plan, Store::Memory);
    let (view, (process, _)) = (view?, namespaces.finish()?);
    let limits = Limits::new(&Rules::default());
    Init::in_view(process, view.entry(), Wall::default(), &limits, held_calls)?
        .await_ready()
        .map(drop)
}

/// A trial's upper layers are in memory, so it would not show that a run's have no place.
fn check_takes_upper_layers(dir: &Path) -> Result<()> {
    let unfit = [libc::OVERLAYFS_SUPER_MAGIC, libc::NFS_SUPER_MAGIC];
    let found = dir.ancestors().find_map(|dir| rustix::fs::statfs(dir).ok());
    ensure!(
        found.is_none_or(|found| !unfit.contains(&found.f_type)),
        "{} is on an overlay or on NFS, which cannot hold its changes",
        dir.display()
    );
    Ok(())
}
