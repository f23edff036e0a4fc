//! Builds the view that a plan describes.
//!
//! It runs in a thread with mounts of its own. That thread's working directory is the scaffold, a
//! small file system in memory that holds the seeds and the mount points of the lower layers.

use std::os::fd::BorrowedFd;
use std::os::unix::fs::{fchown, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::places::{self, Prepared};
use super::plan::Plan;
use super::seed::Seed;
use super::stack::{DISK, Mount, Mounter, REAL_ROOT, ROOT, SCAFFOLD};
use super::{Earlier, Parts, Store, kept};
use crate::changes::{Dir, Layer};
use crate::confine::mounts::{self, Access};
use crate::confine::path_of;
use crate::policy::User;

pub struct Built {
    pub parts: Parts,
    pub layers: Vec<Layer>,
    pub stand_ins: Vec<PathBuf>,
    /// The machine's file systems that the view lacks.
    pub left_out: Vec<PathBuf>,
}

pub fn build(plan: &Plan, mut store: Store, users: Option<BorrowedFd<'_>>) -> Result<Built> {
    mounts::unshare_mounts().context("failed to make a mount namespace")?;
    rustix::process::umask(0o022.into());
    let real_root = plan.earlier.as_ref().map(Earlier::enter).transpose()?;
    mounts::mount(c"tmpfs", Path::new(SCAFFOLD), 0, "mode=755")
        .context("failed to mount a tmpfs")?;
    std::env::set_current_dir(SCAFFOLD)?;
    if let Some(tree) = real_root {
        fs::create_dir(REAL_ROOT)?;
        tree.attach(Path::new(REAL_ROOT))?;
    }
    // Mount options name the layers through this link, so any path will do for the directory.
    match &store {
        Store::Scratch(dir) => symlink(dir.path().canonicalize()?, DISK)?,
        Store::Kept(workspace) => kept::attach(workspace)?,
        Store::Memory => fs::create_dir(DISK)?,
    }

    let Prepared { mounts, stand_ins, mut left_out, services, log } = places::prepare(plan)?;

    // A lower layer must not change once it is mounted, so this comes after all the seeding.
    let (mut mounter, mut failed) = (Mounter::new(plan, users)?, Vec::new());
    if let Store::Kept(workspace) = &mut store {
        mounter.mount_ahead(&mounts, &kept::upper_layers(workspace, plan, &mounts)?);
    }
    for (path, mount) in &mounts {
        if failed.iter().any(|missing| path.starts_with(missing)) {
            continue;
        }
        let mounted = match (mounter.mount(path, mount), mount) {
            (Err(_), Mount::Overlay(_)) if !plan.needs(path) => {
                failed.push(path.clone());
                continue;
            }
            // The seed alone has the mount points of the grants, and the links that lead to them.
            (Err(_), Mount::Overlay(seed)) if plan.can_do_without(path) => {
                left_out.push(path.clone());
                mounter.mount(path, &Mount::Own(seed.dir.clone(), Access::ReadOnly))
            }
            (mounted, _) => mounted,
        };
        mounted.with_context(|| format!("failed to mount {}", path.display()))?;
    }
    left_out.extend(failed);
    let root = mounts::open_exactly(Path::new(ROOT))?;
    for dir in &plan.made {
        make_granted(dir, plan.user)
            .with_context(|| format!("failed to make {}", dir.display()))?;
    }

    let scaffold = mounts::open_exactly(Path::new("."))?;
    let namespace = fs::File::open("/proc/thread-self/ns/mnt")?.into();
    let parts = Parts {
        root,
        overlays: mounter.overlays,
        services,
        log,
        scaffold,
        namespace,
        _user_namespace: None,
        store,
    };
    let layer = |seed: Seed| {
        let upper = match &parts.store {
            Store::Scratch(dir) => dir.path().join(&seed.dir).join("upper"),
            Store::Kept(workspace) => {
                workspace.tree.dir().join(seed.covers.strip_prefix("/").ok()?)
            }
            Store::Memory => return None,
        };
        Some(Layer {
            covers: seed.covers,
            upper,
            seed: Some(path_of(&parts.scaffold).join(seed.dir)),
        })
    };
    let layers = mounter.layers.into_iter().filter_map(layer).collect();
    Ok(Built { parts, layers, stand_ins, left_out })
}

/// A workspace may have a link or a file on the way. Root must not follow it, so it stays as it is.
fn make_granted(path: &Path, user: Option<User>) -> io::Result<()> {
    let (mut dir, mut names) = (Dir::open(Path::new(ROOT))?, path.iter().skip(1).peekable());
    while let Some(name) = names.next() {
        let mode = if names.peek().is_some() { 0o755 } else { 0o700 };
        match dir.stat(name)? {
            None => rustix::fs::mkdirat(&dir, name, mode.into())?,
            Some(found) if !found.is_dir() => return Ok(()),
            Some(_) => {}
        }
        dir = dir.dir(name)?;
    }
    fchown(&dir, user.map(|user| user.uid), user.map(|user| user.gid))
}
