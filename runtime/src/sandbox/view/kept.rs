//! Puts a view on a workspace. Relative paths here are in the scaffold.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::mount_table::MountTable;
use super::plan::{Plan, Shown};
use super::seed::Seed;
use super::stack::{DISK, Mount};
use crate::changes::Dir;
use crate::confine::mounts::{self, PLAIN_FILES};
use crate::confine::path_of;
use crate::workspace::Workspace;

/// Where the workspace is mounted.
const VOLUME: &str = "volume";
/// What a run has for its config dir and /dev/shm if its workspace is full.
const WHEN_FULL: &str = "mode=700,size=16m,nr_inodes=1024";
/// Directories that root's ordinary work adds to. Where the machine closes one, a tenant gets its own.
const OFTEN_CLOSED: [&str; 5] = [
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/sudoers.d",
    "/var/spool/cron",
    "/var/spool/cron/crontabs",
];

/// The part of a workspace that one overlay writes.
pub struct Upper {
    dir: Dir,
    work: PathBuf,
}

/// The mount points that no view shows. Even a look at one may hang.
pub fn unshown_mounts() -> Result<Vec<PathBuf>> {
    let mounts = MountTable::read().context("failed to list the machine's mounts")?;
    Ok(mounts.points().filter(|(_, is_left_out)| *is_left_out).map(|(at, _)| at.into()).collect())
}

/// Readies a workspace for a run with this plan, and the plan for what the workspace holds.
pub fn begin(workspace: &mut Workspace, plan: &mut Plan) -> Result<()> {
    let granted = plan.places.iter().filter(|(_, shown)| matches!(shown, Shown::Granted { .. }));
    let granted = Vec::from_iter(granted.map(|(path, _)| path.clone()));
    let closed = workspace.begin_run(plan.scratch.clone(), granted, &unshown_mounts()?)?;
    // The filter would refuse to look into these, and so fail every lookup of the tenant's files.
    let often_closed = OFTEN_CLOSED.map(PathBuf::from).into_iter().filter(|dir| dir.is_dir());
    for dir in closed.into_iter().chain(often_closed) {
        plan.places.entry(dir).or_insert(Shown::Closed);
    }
    workspace.tree.adopt(plan.ids()).context("failed to change the owners of its files")
}

/// Makes [`DISK`].
pub fn attach(workspace: &Workspace) -> Result<()> {
    fs::create_dir(VOLUME)?;
    workspace.attach(Path::new(VOLUME))?;
    if workspace.has_room_for_a_run() {
        return Ok(symlink(workspace.run_dir(), DISK)?);
    }
    // Otherwise not even a script that deletes could be written down.
    fs::create_dir(DISK)?;
    Ok(mounts::mount(c"tmpfs", Path::new(DISK), PLAIN_FILES, WHEN_FULL)?)
}

/// The upper layer of each overlay, but for those whose directory the tenant has removed. This
/// edits the workspace, so it comes before any of them is mounted.
pub fn upper_layers(
    workspace: &mut Workspace,
    plan: &Plan,
    mounts: &[(PathBuf, Mount)],
) -> Result<BTreeMap<PathBuf, Upper>> {
    let mut seeds = Vec::new();
    let mut needed = Vec::from_iter(["/proc", "/sys"].map(Path::new));
    for (path, mount) in mounts {
        match mount {
            Mount::Overlay(seed) => seeds.push(seed),
            _ => needed.push(path),
        }
    }
    for path in needed {
        let made = workspace.tree.make_way(path, plan.ids().base);
        made.with_context(|| format!("failed to make way for {}", path.display()))?;
    }
    let mut layers = BTreeMap::new();
    for seed in &seeds {
        let dir =
            workspace.tree.upper_dir(&seed.covers, |path, made| like_seed(&seeds, path, made));
        let dir = dir.with_context(|| format!("failed to make {}", seed.covers.display()))?;
        if let Some(dir) = dir {
            layers.insert(seed.covers.clone(), Upper { dir, work: workspace.work_dir(&seed.dir)? });
        }
    }
    Ok(layers)
}

/// A seed may have opened a directory of the machine's, so that the run can get through it.
fn like_seed(seeds: &[&Seed], path: &Path, made: &Path) -> io::Result<()> {
    let seed = seeds.iter().rfind(|seed| path.starts_with(&seed.covers));
    let seed = seed.ok_or(io::ErrorKind::NotFound)?;
    seed.make_like(path, made)?;
    match seed.at(path).symlink_metadata() {
        Ok(seeded) if seeded.is_dir() => fs::set_permissions(made, seeded.permissions()),
        _ => Ok(()),
    }
}

impl Upper {
    /// It is not `volatile`, so that a program's `fsync` holds through a power cut.
    pub fn options(&self) -> String {
        let (upper, work) = (path_of(&self.dir), &self.work);
        format!(",upperdir={},workdir={},redirect_dir=off", upper.display(), work.display())
    }
}
