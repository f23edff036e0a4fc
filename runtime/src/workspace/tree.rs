//! A workspace's upper layer, and what root does to it while no overlay is mounted on it.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, RenameFlags, Uid};

use super::walk::walk;
use crate::changes::{Dir, IdMap, Stat, if_present, overlay};
use crate::confine::path_of;
use crate::files;

/// All paths here are the machine's, and stand for their places in the tree.
pub struct Tree {
    dir: PathBuf,
    /// The directories that this run has made only to mount something, each before those inside it.
    mount_points: Vec<(PathBuf, Stat)>,
}

impl Tree {
    pub(super) fn at(dir: PathBuf) -> Self {
        Self { dir, mount_points: Vec::new() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// `None` if there is no directory, or only one behind a link.
    pub(super) fn open(&self, path: &Path) -> io::Result<Option<Dir>> {
        let inside = path.strip_prefix("/").unwrap_or(path);
        if_present(Dir::open_trusted(&self.dir).and_then(|top| top.dir(inside)))
    }

    /// Without `exec = "isolated"`, what a run copies up keeps the machine's ids, which root of a
    /// later copy could not use. The owner of the top tells whether there may be any.
    pub fn adopt(&self, ids: IdMap) -> io::Result<()> {
        let Some(top) = self.open(Path::new("/"))? else { return Ok(()) };
        if Stat::of(&top)?.uid == ids.base {
            return Ok(());
        }
        let shifted = |id: u32| (ids.base != 0 && id < ids.count).then(|| ids.base + id);
        walk(&self.dir, |dir, name, found| {
            match (shifted(found.uid).map(Uid::from_raw), shifted(found.gid).map(Gid::from_raw)) {
                (None, None) => Ok(()),
                (uid, gid) => Ok(fs::chownat(dir, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?),
            }
        })?;
        std::os::unix::fs::fchown(&top, Some(ids.base), Some(ids.base))
    }

    /// The upper directory for an overlay at `path`. Any that is missing on the way is made, and given
    /// to `make_like`. `None` if the tenant has removed or replaced the machine's directory there.
    pub fn upper_dir(
        &mut self,
        path: &Path,
        make_like: impl Fn(&Path, &Path) -> io::Result<()>,
    ) -> io::Result<Option<Dir>> {
        if !self.dir.exists() {
            std::fs::create_dir(&self.dir)?;
            make_like(Path::new("/"), &self.dir)?;
        }
        let (mut dir, mut way) = (Dir::open_trusted(&self.dir)?, PathBuf::from("/"));
        for name in path.iter().skip(1) {
            way.push(name);
            dir = match dir.stat(name)? {
                Some(found) if found.is_dir() => dir.dir(name)?,
                Some(_) => return Ok(None),
                None => {
                    let made = overlay::create_dir(&dir, name)?;
                    make_like(&way, &path_of(&dir).join(name))?;
                    self.mount_points.push((way.clone(), Stat::of(&made)?));
                    made
                }
            };
            if overlay::is_opaque(&dir) {
                return Ok(None);
            }
        }
        Ok(Some(dir))
    }

    /// Otherwise they would go on hiding the owners and modes of the machine's directories.
    pub(super) fn remove_unused_mount_points(&mut self) {
        let owner_and_mode = |stat: Stat| (stat.uid, stat.gid, stat.mode);
        while let Some((path, made)) = self.mount_points.pop() {
            if let Some((parent, name)) = self.parent_of(&path)
                && let Ok(Some(now)) = parent.stat(name)
                && owner_and_mode(now) == owner_and_mode(made)
            {
                // It fails if the tenant has put anything there.
                let _ = fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
            }
        }
    }

    /// Sees to it that the view has a directory at `path`, whatever the tenant has put in the way. A
    /// file or link that is in the way gets another name.
    pub fn make_way(&self, path: &Path, owner: u32) -> io::Result<()> {
        let Some(mut dir) = self.open(Path::new("/"))? else { return Ok(()) };
        let mut hides_seed = false;
        for name in path.iter().skip(1) {
            let found = dir.stat(name)?;
            match found {
                None if !hides_seed => return Ok(()),
                Some(found) if found.is_whiteout => fs::unlinkat(&dir, name, AtFlags::empty())?,
                Some(found) if !found.is_dir() => {
                    let aside =
                        Path::new(name).with_added_extension(uuid::Uuid::new_v4().to_string());
                    fs::renameat_with(&dir, name, &dir, aside, RenameFlags::NOREPLACE)?;
                }
                _ => {}
            }
            if !found.is_some_and(|found| found.is_dir()) {
                let made = dir.create_dir(name)?;
                overlay::make_opaque(&made)?;
                std::os::unix::fs::fchown(&made, Some(owner), Some(owner))?;
                fs::fchmod(&made, 0o755.into())?;
            }
            dir = dir.dir(name)?;
            hides_seed |= overlay::is_opaque(&dir);
        }
        Ok(())
    }

    /// Removes what is at `path`, but for the `kept` paths and the directories that lead to them.
    pub(super) fn clear(&self, path: &Path, kept: &[PathBuf]) -> io::Result<()> {
        if kept.iter().any(|one| one == path) {
            return Ok(());
        }
        if kept.iter().any(|one| one.starts_with(path))
            && let Some(dir) = self.open(path)?
        {
            return dir.names()?.iter().try_for_each(|name| self.clear(&path.join(name), kept));
        }
        let Some((parent, name)) = self.parent_of(path) else { return Ok(()) };
        files::remove_tree(&path_of(&parent).join(name))
    }

    fn parent_of<'a>(&self, path: &'a Path) -> Option<(Dir, &'a OsStr)> {
        self.open(path.parent()?).ok()?.zip(path.file_name())
    }
}
