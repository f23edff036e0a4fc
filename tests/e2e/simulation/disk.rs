//! A file system that keeps only its promises: what was not flushed may or may not outlast a power cut.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use heatshield::journal::disk::{Disk, Guard, Wait};

use super::world::Shared;

/// A write within one sector of a large file is whole or absent. Smaller files tear anywhere.
const SECTOR: usize = 512;
/// Another thread may go on before one call in this many.
const SWITCH_ODDS: u32 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Condition {
    #[default]
    Healthy,
    ReadOnly,
    NoBlocks,
    NoInodes,
    /// Any call may fail, and a write may stop halfway.
    Flaky,
}

#[derive(Default)]
struct Inode {
    content: Vec<u8>,
    flushed: Vec<u8>,
    is_locked: bool,
}

/// A change of names, which a power cut keeps whole or not at all.
struct NameChange {
    removed: Option<PathBuf>,
    added: Option<(PathBuf, usize)>,
}

#[derive(Default)]
pub struct Files {
    pub condition: Condition,
    inodes: Vec<Inode>,
    dirs: Vec<PathBuf>,
    names: BTreeMap<PathBuf, usize>,
    flushed_names: BTreeMap<PathBuf, usize>,
    unflushed: Vec<NameChange>,
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<PathBuf, usize>) {
        self.removed.as_ref().map(|name| names.remove(name));
        names.extend(self.added.clone());
    }

    fn is_in(&self, dir: &Path) -> bool {
        let name = self.removed.as_ref().or(self.added.as_ref().map(|(name, _)| name));
        name.unwrap().parent() == Some(dir)
    }
}

impl Files {
    pub fn cut_power(&mut self, random: &mut fastrand::Rng) {
        for change in self.unflushed.drain(..).filter(|_| random.bool()) {
            change.apply(&mut self.flushed_names);
        }
        self.flushed_names.retain(|name, _| !is_in_memory(name));
        self.names = self.flushed_names.clone();
        for inode in self.inodes.iter_mut().filter(|inode| inode.content != inode.flushed) {
            let (old, new) = (&mut inode.flushed, &inode.content);
            match random.u8(..3) {
                0 => {}
                1 => old.clone_from(new),
                _ if new.len() > SECTOR => {
                    old.resize(new.len(), 0);
                    let sectors = old.chunks_mut(SECTOR).zip(new.chunks(SECTOR));
                    sectors
                        .filter(|_| random.bool())
                        .for_each(|(old, new)| old.copy_from_slice(new));
                }
                _ => overwrite(old, &new[..random.usize(..=new.len())]),
            }
            inode.content = old.clone();
        }
    }

    fn inode(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn change(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unflushed.push(change);
    }

    fn condition_at(&self, path: &Path) -> Condition {
        if is_in_memory(path) { Condition::Healthy } else { self.condition }
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        match self.condition_at(path) {
            Condition::ReadOnly => Err(ErrorKind::ReadOnlyFilesystem.into()),
            _ => Ok(()),
        }
    }

    fn check_inodes(&self, path: &Path) -> io::Result<()> {
        match self.condition_at(path) {
            Condition::NoInodes => Err(ErrorKind::StorageFull.into()),
            _ => self.check_writable(path),
        }
    }

    fn open(&mut self, file: &Path) -> io::Result<usize> {
        if let Ok(inode) = self.inode(file) {
            return self.check_writable(file).map(|()| inode);
        } else if !self.dirs.iter().any(|dir| Some(dir.as_path()) == file.parent()) {
            return Err(ErrorKind::NotFound.into());
        }
        self.check_inodes(file)?;
        self.inodes.push(Inode::default());
        self.change(NameChange {
            removed: None,
            added: Some((file.into(), self.inodes.len() - 1)),
        });
        self.inode(file)
    }
}

fn is_in_memory(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"/sim/var/run")
}

fn overwrite(content: &mut Vec<u8>, start: &[u8]) {
    content.resize(content.len().max(start.len()), 0);
    content[..start.len()].copy_from_slice(start);
}

pub struct SimDisk(pub Shared);

struct Unlock(Shared, usize);

impl Drop for Unlock {
    fn drop(&mut self) {
        self.0.world().files.inodes[self.1].is_locked = false;
    }
}

impl SimDisk {
    fn call<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&mut Files, &mut fastrand::Rng) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.0.roll(SWITCH_ODDS) == 0 && !self.0.world().is_dead {
            self.0.switch();
        }
        if !self.0.step() {
            return Err(io::Error::other("the process is dead"));
        }
        let world = &mut *self.0.world();
        if world.files.condition_at(path) == Condition::Flaky && world.random.u8(..12) == 0 {
            return Err(io::Error::other("input/output error"));
        }
        work(&mut world.files, &mut world.random)
    }
}

impl Disk for SimDisk {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        self.call(file, |files, _| Ok(files.inodes[files.inode(file)?].content.clone()))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        self.call(path, |files, _| Ok(files.names.contains_key(path)))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let is_in = |name: &&PathBuf| name.parent() == Some(dir);
        self.call(dir, |files, _| Ok(files.names.keys().filter(is_in).cloned().collect()))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(dir, |files, _| {
            if !files.dirs.iter().any(|known| known == dir) {
                files.check_inodes(dir)?;
                files.dirs.push(dir.into());
            }
            Ok(())
        })
    }

    fn create(&self, file: &Path) -> io::Result<()> {
        self.call(file, |files, _| files.open(file).map(drop))
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        self.call(file, |files, random| {
            let (inode, condition) = (files.open(file)?, files.condition_at(file));
            let old = &mut files.inodes[inode].content;
            let blocks = |bytes: usize| bytes.div_ceil(4096);
            let (written, error) = match condition {
                Condition::NoBlocks if blocks(content.len()) > blocks(old.len()) => {
                    (blocks(old.len()) * 4096, ErrorKind::StorageFull)
                }
                Condition::Flaky if random.u8(..8) == 0 => {
                    let unit = if content.len() > SECTOR { SECTOR } else { 1 };
                    (random.usize(..=content.len()) / unit * unit, ErrorKind::Other)
                }
                _ => {
                    *old = content.into();
                    return Ok(());
                }
            };
            overwrite(old, &content[..written]);
            Err(error.into())
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(from, |files, _| {
            files.check_writable(from)?;
            let added = Some((to.into(), files.inode(from)?));
            files.change(NameChange { removed: Some(from.into()), added });
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(path, |files, _| {
            files.check_writable(path).and(files.inode(path))?;
            files.change(NameChange { removed: Some(path.into()), added: None });
            Ok(())
        })
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        self.call(path, |files, _| {
            if let Ok(inode) = files.inode(path) {
                files.inodes[inode].flushed = files.inodes[inode].content.clone();
            } else if !files.dirs.iter().any(|dir| dir == path) {
                return Err(ErrorKind::NotFound.into());
            }
            for change in files.unflushed.extract_if(.., |change| change.is_in(path)) {
                change.apply(&mut files.flushed_names);
            }
            Ok(())
        })
    }

    fn lock(&self, path: &Path, wait: Wait) -> io::Result<Guard> {
        loop {
            let (inode, was_locked) = self.call(path, |files, _| {
                let inode = files.inode(path)?;
                Ok((inode, std::mem::replace(&mut files.inodes[inode].is_locked, true)))
            })?;
            if !was_locked {
                return Ok(Box::new(Unlock(self.0.clone(), inode)));
            } else if wait == Wait::No {
                return Err(ErrorKind::WouldBlock.into());
            }
            let may_be_freed = !self.0.others_rest();
            assert!(may_be_freed, "a process would wait for ever for {}", path.display());
            self.0.switch();
        }
    }

    fn is_locked(&self, path: &Path) -> bool {
        self.call(path, |files, _| Ok(files.inodes[files.inode(path)?].is_locked)).unwrap_or(false)
    }
}
