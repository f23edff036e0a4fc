//! What the earlier deployments of a plan have changed, as one more layer over the machine.
//!
//! Each run of a plan gets the view that its own grant gives, so they cannot share an upper layer.
//! Instead a run's changes are moved into this one, which lies below the next run's seeds. Code that
//! looks at the machine, to lay out a view or to compare a copy with it, does so in a thread whose
//! root is the machine with this layer on top.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow};

use super::mount_table::MountTable;
use super::stack::{EMPTY, PLAIN_LAYERS, ROOT, SCAFFOLD};
use crate::changes::{Accumulated, Preview};
use crate::confine::mounts::{self, Depth, PLAIN_FILES, READ_ONLY, Tree};
use crate::model::Group;

#[derive(Clone)]
pub struct Earlier {
    /// The plan's directory. It holds the layer, and the directories of the runs.
    home: PathBuf,
    pub(super) layer: Accumulated,
    /// Paths in the layer that `nobody` could not read when they were put there.
    closed: BTreeSet<PathBuf>,
}

impl Earlier {
    /// `dir` is an empty directory inside `home`. Neither leads through a link.
    pub fn new(home: &Path, dir: &Path) -> Result<Self> {
        let dir = dir.join("layer");
        fs::create_dir(&dir)?;
        Ok(Self { home: home.into(), layer: Accumulated::new(dir), closed: BTreeSet::new() })
    }

    /// Takes over the changes of a run that has ended.
    pub fn add(&mut self, preview: &Preview) -> Result<()> {
        let closed = self.layer.add(preview, &self.home);
        self.closed.extend(closed.context("failed to keep its changes for the next deployment")?);
        Ok(())
    }

    /// Does `work` where paths lead to the machine as the earlier deployments have left it. Those
    /// files are hostile, so it must start no program and obey none of them.
    pub fn look<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.layer.is_empty() {
            return work();
        }
        let inside = || {
            mounts::unshare_mounts()?;
            self.enter()?;
            work()
        };
        let looked = thread::scope(|scope| scope.spawn(inside).join());
        looked.map_err(|_| anyhow!("looking at the plan's copy crashed"))?
    }

    /// Changes the root of a thread that has mounts of its own. Gives the machine's real root.
    pub(super) fn enter(&self) -> Result<Tree> {
        let failed = "failed to show what earlier deployments changed";
        let machine = Tree::of(Path::new("/"), Depth::WithSubmounts).context(failed)?;
        self.assemble().context(failed)?;
        rustix::process::chroot(ROOT).context(failed)?;
        std::env::set_current_dir("/")?;
        Ok(machine)
    }

    fn assemble(&self) -> Result<()> {
        let table = MountTable::read()?;
        mounts::mount(c"tmpfs", Path::new(SCAFFOLD), 0, "mode=755")?;
        std::env::set_current_dir(SCAFFOLD)?;
        fs::create_dir(ROOT).and(fs::create_dir(EMPTY))?;
        self.show(Path::new("/"), 0)?;
        for dir in ["/proc", "/dev"].map(Path::new) {
            Tree::of(dir, Depth::WithSubmounts)?.attach(&in_root(dir))?;
        }
        let mounted = table.points().filter(|(_, is_left_out)| !is_left_out);
        let others = mounted.map(|(path, _)| path).filter(|path| path.parent().is_some());
        for (index, path) in others.filter(|path| !path.starts_with(SCAFFOLD)).enumerate() {
            // An earlier deployment may have removed its place, and a view leaves it out then too.
            let _ = self.show(path, index + 1);
        }
        Ok(Tree::of(&self.home, Depth::OneFileSystem)?.attach(&in_root(&self.home))?)
    }

    fn show(&self, mounted: &Path, index: usize) -> Result<()> {
        let machine = Tree::of(mounted, Depth::OneFileSystem)?.read_only()?;
        let Some(ours) = self.layer.directory(mounted) else {
            if !self.layer.hides_machine(mounted) {
                machine.attach(&in_root(mounted))?;
            }
            return Ok(());
        };
        let [bound, below, above] =
            ["machine", "below", "above"].map(|part| PathBuf::from(format!("{index}.{part}")));
        [&bound, &below, &above].into_iter().try_for_each(fs::create_dir)?;
        machine.attach(&bound)?;
        Tree::of(&ours, Depth::OneFileSystem)?.attach(&above)?;
        overlay(&[&bound, Path::new(EMPTY)], &below)?;
        overlay(&[&above, &below], &in_root(mounted))
    }

    /// The layer lies above a view's filter, so the seed has to keep these from the run.
    pub(super) fn closed(&self) -> impl Iterator<Item = &PathBuf> {
        self.closed.iter()
    }

    /// Where a host hook's config dir is kept between its runs, as it would be on the machine.
    pub fn config_dir(&self, group: &Group) -> PathBuf {
        self.layer.dir().with_extension(format!("config-{group}"))
    }
}

fn in_root(path: &Path) -> PathBuf {
    Path::new(ROOT).join(path.strip_prefix("/").unwrap_or(path))
}

/// Mounts a read-only overlay. The kernel refuses two lower layers of which one lies inside the
/// other, as ours does in the machine's. So the machine's first gets an overlay to itself.
pub(super) fn overlay([upper, lower]: &[&Path; 2], target: &Path) -> Result<()> {
    // `mount` would follow a link that an earlier deployment has put in the way.
    mounts::open_exactly(target)?;
    let options = format!("lowerdir={}:{},{PLAIN_LAYERS}", upper.display(), lower.display());
    Ok(mounts::mount(c"overlay", target, PLAIN_FILES | READ_ONLY, &options)?)
}
