//! What lasts of a tenant between its runs: its ids and, with `changes = "keep"`, its workspace.
//!
//! ```text
//! /var/lib/heatshield/workspaces/    root's alone; locked while a tenant is added or removed
//!   GROUP/                           locked while its workspace is open
//!     tenant.json                    the format's version, and the tenant's first id
//!     running                        each run holds a shared lock; its time is that of the last use
//!     outdated.json                  kept paths that are known to hide an update of the machine
//!     image, or volume/              an ext4 image or, where none can be mounted, a directory
//!       tree/                        the upper layer, laid out like `/`, with the tenant's ids
//!       run/                         one run's config dir and the overlays' work dirs
//! ```
//!
//! There is one tree, whatever is granted or mounted: each overlay of a view takes the part at its
//! own path. All below `tree` and `run` is the tenant's work, so nothing here follows a link in them.

mod directory;
mod ids;
mod image;
mod outdated;
mod room;
mod tenants;
mod tree;
mod usage;
mod walk;

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

pub use ids::COPY_IDS;
pub use tenants::{Running, Tenant};
pub use tree::Tree;
pub use usage::{Meter, Usage};

use crate::changes::{self, Style};
use crate::confine::{mounts, path_of};
use crate::files;
use crate::model::Group;
use crate::paths::Paths;
use crate::policy::Limits;
use image::Image;
use room::Room;

const IMAGE: &str = "image";
const VOLUME: &str = "volume";
const TREE: &str = "tree";
const RUN: &str = "run";
const SPARE_INODES: usize = 32;
/// How long to wait for another process, or the kernel, to let go of a workspace.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    Image,
    Directory,
}

/// An open workspace. It is mounted nowhere until a view [attaches](Self::attach) it. The fields are
/// dropped in order, so the lock goes last.
pub struct Workspace {
    pub tree: Tree,
    tenant: Tenant,
    /// Whether its file system has had to be repaired, which may have lost files.
    pub was_repaired: bool,
    /// `None` unless it is open for a run. `disk` is lowered to what the machine has room for.
    bounds: Option<(Limits, Arc<Room>)>,
    volume: Arc<File>,
    mount: mounts::Tree,
    image: Option<Image>,
    /// The places that a run has to itself, and the grants inside them that last all the same.
    per_run: Option<(Vec<PathBuf>, Vec<PathBuf>)>,
    _lock: File,
}

/// Why `disk` would be polled for this group's workspace, if it would. It changes nothing.
pub fn try_hard_bound(paths: &Paths, group: &Group) -> Result<(), String> {
    match storage_in(&tenants::dir_of(group, paths)) {
        Some(Storage::Image) => Ok(()),
        Some(Storage::Directory) => {
            Err("its workspace was made as a directory, and stays one until it is reset".into())
        }
        None => image::check_machine(),
    }
}

fn storage_in(dir: &Path) -> Option<Storage> {
    let kinds = [(IMAGE, Storage::Image), (VOLUME, Storage::Directory)];
    kinds.into_iter().find(|(name, _)| dir.join(name).exists()).map(|(_, storage)| storage)
}

impl Workspace {
    /// Opens a tenant's workspace for a run, and makes it if this is the first.
    pub fn for_run(tenant: &Tenant, limits: &Limits) -> Result<Self> {
        let (dir, disk) = (&tenant.dir, limits.disk.unwrap_or(u64::MAX));
        let (lock, image) = (lock(dir, Wait::Patiently)?, dir.join(IMAGE));
        let (mut was_repaired, mut capacity) = (false, u64::MAX);
        match tenant.storage() {
            Some(Storage::Image) => {
                was_repaired = image::repair(&image)?;
                capacity = image::grow(&image, disk, room::spare(dir))?;
            }
            Some(Storage::Directory) => {}
            None if room::spare(dir) < room::FOR_A_NEW_WORKSPACE => bail!(room::shortage(dir)),
            None if image::check_machine().is_ok() => image::create(&image, disk)?,
            None => directory::create(&dir.join(VOLUME))?,
        }
        let mut workspace = Self::mount(tenant, lock)?;
        let most = capacity.min(workspace.usage().bytes.saturating_add(room::spare(dir)));
        let limits = Limits { disk: Some(disk.min(most)), ..limits.clone() };
        workspace.bounds = Some((limits, Room::new(dir, most < disk).into()));
        workspace.was_repaired = was_repaired;
        Ok(workspace)
    }

    /// Opens it to look at it. `None` if the tenant has none. It is an error while the tenant runs.
    pub fn for_inspection(tenant: &Tenant) -> Result<Option<Self>> {
        if tenant.storage().is_none() {
            return Ok(None);
        }
        Self::mount(tenant, lock(&tenant.dir, Wait::UnlessRunning(tenant))?).map(Some)
    }

    fn mount(tenant: &Tenant, lock: File) -> Result<Self> {
        let (mount, image) = if tenant.storage() == Some(Storage::Image) {
            Image::mount(&tenant.dir.join(IMAGE)).map(|(mount, image)| (mount, Some(image)))?
        } else {
            (directory::mount(&tenant.dir.join(VOLUME))?, None)
        };
        let volume = Arc::new(File::open(path_of(&mount))?);
        let tree = Tree::at(path_of(&volume).join(TREE));
        Ok(Self {
            tree,
            tenant: tenant.clone(),
            was_repaired: false,
            bounds: None,
            volume,
            mount,
            image,
            per_run: None,
            _lock: lock,
        })
    }

    /// Clears away what the last run left of its own places. `granted` paths inside those stay.
    /// Returns the kept directories into which the machine lets not everyone look. `unshown` are the
    /// mount points that a view leaves out, since a look at one may hang.
    pub fn begin_run(
        &mut self,
        per_run: Vec<PathBuf>,
        granted: Vec<PathBuf>,
        unshown: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        self.per_run = Some((per_run, granted));
        self.clear().context("failed to clear away its last run")?;
        files::create_dir(&self.run_dir().join("work"), 0o700)?;
        let found = outdated::compare(&self.tenant, &self.tree, unshown)?;
        // On a full disk the list is lost, which must not keep the tenant from deleting.
        let _ = found.store(&self.tenant);
        self.tenant.note_use();
        Ok(found.closed)
    }

    fn clear(&mut self) -> Result<()> {
        let Some((per_run, granted)) = &self.per_run else { return Ok(()) };
        files::remove_tree(&self.run_dir())?;
        self.tree.remove_unused_mount_points();
        Ok(per_run.iter().try_for_each(|path| self.tree.clear(path, granted))?)
    }

    /// Mounts the volume in the calling thread's own mount namespace.
    pub fn attach(&self, at: &Path) -> Result<()> {
        Ok(self.mount.attach(at)?)
    }

    /// It is empty when a run begins, and counts towards `disk`.
    pub fn run_dir(&self) -> PathBuf {
        path_of(&self.volume).join(RUN)
    }

    /// Makes the work dir of an overlay.
    pub fn work_dir(&self, number: &Path) -> Result<PathBuf> {
        let dir = self.run_dir().join("work").join(number);
        fs::create_dir(&dir)?;
        Ok(dir)
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&self.volume, self.storage())
    }

    pub fn has_room_for_a_run(&self) -> bool {
        self.bounds.as_ref().is_none_or(|(limits, _)| self.usage().has_room_for_a_run(limits))
    }

    /// Holds the workspace to its limits from now on. Its view must be mounted by then.
    pub fn enforce(&self) -> Result<Meter> {
        let (limits, room) = self.bounds.as_ref().context("the workspace is not open for a run")?;
        // The next run takes these, so it can be mounted even if this one uses up every inode.
        for number in (0..SPARE_INODES).filter(|_| self.image.is_some()) {
            let _ = File::create(self.run_dir().join(format!("spare-{number}")));
        }
        if let Some((image, disk)) = self.image.as_ref().zip(limits.disk) {
            image.bound(&self.volume, disk).context("failed to set the bound on its size")?;
        }
        Ok(Meter::start(self.volume.clone(), self.storage(), limits, room.clone()))
    }

    /// Why it is full, if that is for want of room on the machine.
    pub fn shortage(&self) -> Option<String> {
        self.bounds.as_ref().and_then(|(_, room)| room.shortage())
    }

    fn storage(&self) -> Storage {
        if self.image.is_some() { Storage::Image } else { Storage::Directory }
    }

    /// Returns when all that has been written is on disk.
    pub fn sync(&self) -> Result<()> {
        rustix::fs::syncfs(&*self.volume).with_context(|| {
            format!(
                "failed to save the workspace in {}; check that its disk has room",
                self.tenant.dir.display()
            )
        })
    }

    /// The kept paths at which the machine has changed since the tenant did.
    pub fn outdated(&self, unshown: &[PathBuf]) -> Result<Vec<PathBuf>> {
        Ok(Vec::from_iter(outdated::compare(&self.tenant, &self.tree, unshown)?.outdated))
    }

    pub fn diff(
        &self,
        unshown: &[PathBuf],
        paths: &Paths,
        style: Style,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (tree, ids) = (self.tree.dir(), self.tenant.ids);
        if tree.exists() {
            changes::diff_kept(tree, ids, unshown, paths, style, out)
        } else {
            Ok(())
        }
    }
}

impl Drop for Workspace {
    /// No overlay may be mounted on it any more. Whatever this fails to do, the next run does.
    fn drop(&mut self) {
        let _ = self.clear();
    }
}

#[derive(Clone, Copy)]
enum Wait<'a> {
    Patiently,
    /// A run may take hours, and what else holds a workspace soon lets go.
    UnlessRunning(&'a Tenant),
}

/// Opens a tenant's directory or image, and locks it.
fn lock(path: &Path, wait: Wait<'_>) -> Result<File> {
    let file = File::options().read(true).write(path.is_file()).open(path);
    let file = file.with_context(|| format!("failed to open {}", path.display()))?;
    wait_for(path, || {
        if let Wait::UnlessRunning(tenant) = wait {
            tenant.check_idle()?;
        }
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            locked => Ok(locked.map(|()| true)?),
        }
    })?;
    Ok(file)
}

fn wait_for(path: &Path, mut is_free: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_free()? {
        ensure!(
            began.elapsed() < PATIENCE,
            "{} is still in use after {} s; end the process that uses it, and try again",
            path.display(),
            PATIENCE.as_secs()
        );
        thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_secs(1)),
        );
    }
    Ok(())
}
