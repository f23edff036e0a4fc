//! Makes a view's mounts. Relative paths here are in the scaffold.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::earlier;
use super::kept::Upper;
use super::plan::Plan;
use super::seed::Seed;
use crate::confine::mounts::{self, Access, Depth, PLAIN_FILES, READ_ONLY, Tree};
use crate::policy::NOBODY;

/// The scaffold covers this directory, from which nothing is ever taken into a view.
pub const SCAFFOLD: &str = "/sys";
/// Where the view is put together.
pub const ROOT: &str = "root";
/// A link to the run's directory on disk.
pub const DISK: &str = "disk";
/// The machine's own root, where the thread's root shows a plan's earlier changes too.
pub const REAL_ROOT: &str = "real";
/// An overlay without an upper layer needs two lower ones.
pub const EMPTY: &str = "empty";

const TERMINAL_GROUP: u32 = 5;
/// Terminals come from a pool that the whole machine shares.
const TERMINAL_LIMIT: u32 = 64;
/// With these off, an upper layer holds each changed file whole, under its own name.
pub const PLAIN_LAYERS: &str = "index=off,metacopy=off,xino=off";

pub enum Mount {
    Overlay(Seed),
    /// The machine's own directory or file at the same path.
    Machine(Access),
    /// A directory or file of the run's own.
    Own(PathBuf, Access),
    /// One of the machine's programs, from another path.
    Program(PathBuf),
    Terminals,
}

pub struct Mounter<'a> {
    plan: &'a Plan,
    user_namespace: Option<BorrowedFd<'a>>,
    pub overlays: Vec<(OwnedFd, Access)>,
    /// The seed of each overlay that has an upper layer.
    pub layers: Vec<Seed>,
    /// With a workspace: where each overlay waits to be put in its place, or why it failed.
    waiting: Option<BTreeMap<PathBuf, Result<PathBuf>>>,
}

impl<'a> Mounter<'a> {
    pub fn new(plan: &'a Plan, user_namespace: Option<BorrowedFd<'a>>) -> io::Result<Self> {
        fs::create_dir(ROOT).and(fs::create_dir(EMPTY))?;
        Ok(Self { plan, user_namespace, overlays: Vec::new(), layers: Vec::new(), waiting: None })
    }

    /// A workspace's upper layers lie inside each other. The kernel warns of one inside another
    /// that is in use, so the innermost are mounted first.
    pub fn mount_ahead(&mut self, mounts: &[(PathBuf, Mount)], uppers: &BTreeMap<PathBuf, Upper>) {
        let mut waiting = BTreeMap::new();
        for (path, mount) in mounts.iter().rev() {
            if let (Mount::Overlay(seed), Some(upper)) = (mount, uppers.get(path)) {
                let place = seed.dir.with_extension("waiting");
                let made = fs::create_dir(&place).map_err(Into::into);
                let mounted = made.and_then(|()| self.overlay(seed, &place, Some(upper)));
                waiting.insert(path.clone(), mounted.map(|()| place));
            }
        }
        self.waiting = Some(waiting);
    }

    pub fn mount(&mut self, path: &Path, mount: &Mount) -> Result<()> {
        let target = Path::new(ROOT).join(path.strip_prefix("/")?);
        let (tree, access) = match mount {
            Mount::Overlay(seed) => match self.waiting.as_mut().map(|all| all.remove(path)) {
                None => return self.overlay(seed, &target, None),
                Some(Some(place)) => (Tree::of(&place?, Depth::OneFileSystem)?, Access::Writable),
                // The tenant has removed or replaced that directory, and sees what it left there.
                Some(None) => return Ok(()),
            },
            Mount::Terminals => {
                let group = self.plan.ids().base + TERMINAL_GROUP;
                let options = format!("ptmxmode=666,mode=620,gid={group},max={TERMINAL_LIMIT}");
                return Ok(mounts::mount(c"devpts", &target, libc::MS_NOSUID, &options)?);
            }
            Mount::Machine(access) => (Tree::of(path, Depth::WithSubmounts)?, *access),
            // These are the run's own, so the options of the disk that holds them do not count.
            Mount::Own(own, access) => {
                (Tree::of(&own.canonicalize()?, Depth::OneFileSystem)?.executable(), *access)
            }
            Mount::Program(program) => (Tree::of(program, Depth::OneFileSystem)?, Access::ReadOnly),
        };
        Ok(if access == Access::ReadOnly { tree.read_only()? } else { tree }.attach(&target)?)
    }

    fn overlay(&mut self, seed: &Seed, target: &Path, kept: Option<&Upper>) -> Result<()> {
        let accumulated = self.plan.earlier.as_ref().map(|earlier| &earlier.layer);
        let (mut lowers, mut filter) = (seed.dir.display().to_string(), None);
        let changed = accumulated.and_then(|layer| layer.directory(&seed.covers));
        if let Some(dir) = &changed {
            lowers += &format!(":{}", self.bound_layer(dir, seed, "earlier")?.display());
        }
        if !accumulated.is_some_and(|layer| layer.hides_machine(&seed.covers)) {
            let mut lower = self.machine_layer(seed)?;
            if seed.is_over_filter {
                lower =
                    self.filter_layer(seed, &lower).context("failed to mount an overlay on it")?;
                filter = Some((mounts::open_exactly(&lower)?, Access::ReadOnly));
            } else if changed.is_some() {
                let apart = seed.dir.with_extension("apart");
                fs::create_dir(&apart)?;
                earlier::overlay(&[&lower, Path::new(EMPTY)], &apart)?;
                lower = apart;
            }
            lowers += &format!(":{}", lower.display());
        }
        let mut options = format!("lowerdir={lowers},{PLAIN_LAYERS}");
        let (mut flags, mut access) = (PLAIN_FILES | READ_ONLY, Access::ReadOnly);
        if self.plan.is_copy() {
            let upper = kept.map_or_else(|| upper_layer(seed), |upper| Ok(upper.options()));
            options += &upper.context("failed to make its upper layer")?;
            (flags, access) = (PLAIN_FILES, Access::Writable);
        }
        mounts::mount(c"overlay", target, flags, &options)
            .context("failed to mount an overlay on it")?;
        self.overlays.push((mounts::open_exactly(target)?, access));
        self.overlays.extend(filter);
        self.layers.extend(self.plan.is_copy().then(|| seed.clone()));
        Ok(())
    }

    fn machine_layer(&self, seed: &Seed) -> Result<PathBuf> {
        let root = Path::new(if self.plan.earlier.is_some() { REAL_ROOT } else { "/" });
        self.bound_layer(&root.join(seed.covers.strip_prefix("/")?), seed, "machine")
    }

    fn bound_layer(&self, dir: &Path, seed: &Seed, name: &str) -> Result<PathBuf> {
        let mut tree = Tree::of(dir, Depth::OneFileSystem)?.read_only()?;
        if let Some(namespace) = self.user_namespace {
            tree = tree.idmapped(namespace).context("its file system cannot be idmapped")?;
        }
        let layer = seed.dir.with_extension(name);
        fs::create_dir(&layer)?;
        tree.attach(&layer)?;
        Ok(layer)
    }

    /// Root of a copy overrides every mode that it sees. It cannot override this layer, which asks
    /// the machine as `nobody`, and so keeps even secrets that are made after the run began.
    fn filter_layer(&self, seed: &Seed, machine: &Path) -> io::Result<PathBuf> {
        let layer = seed.dir.with_extension("filter");
        fs::create_dir(&layer)?;
        let options = format!("lowerdir={}:{EMPTY},{PLAIN_LAYERS}", machine.display());
        let mount = || mounts::mount(c"overlay", &layer, PLAIN_FILES | READ_ONLY, &options);
        mounts::with_file_permissions_of(self.plan.ids().base + NOBODY, mount)?;
        Ok(layer)
    }
}

/// Makes the directories, and gives the options that name them.
fn upper_layer(seed: &Seed) -> io::Result<String> {
    let dir = Path::new(DISK).join(&seed.dir);
    let (upper, work) = (dir.join("upper"), dir.join("work"));
    [&dir, &upper, &work].into_iter().try_for_each(fs::create_dir)?;
    seed.make_like(&seed.covers, &upper)?;
    // This copy ends with its run. Without `volatile`, unmounting one would sync the whole disk.
    Ok(format!(
        ",upperdir={},workdir={},redirect_dir=off,volatile",
        upper.display(),
        work.display()
    ))
}
