//! A seed: the small directory of our own making that lies over a part of the machine.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, XattrFlags};

use crate::changes::IdMap;
use crate::changes::overlay::make_opaque_at;
use crate::confine::mounts::open_exactly;
use crate::confine::path_of;

/// The largest single file in a grant, since a seed or a worker gets a copy.
pub const COPY_LIMIT: u64 = 64 << 20;
const OTHERS_SEARCH: u32 = 0o001;
/// The kernel's limit for an extended attribute, and for the list of their names.
const XATTR_LIMIT: usize = 64 << 10;

#[derive(Clone)]
pub struct Seed {
    pub dir: PathBuf,
    /// The machine's directory that `dir` stands for.
    pub covers: PathBuf,
    pub ids: IdMap,
    /// Whether the layer below it shows only what anyone may read.
    pub is_over_filter: bool,
}

impl Seed {
    pub fn at(&self, path: &Path) -> PathBuf {
        self.dir.join(path.strip_prefix(&self.covers).unwrap_or(Path::new("")))
    }

    /// The directories from below `covers` down to `path`.
    fn way_to<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let mut way = Vec::from_iter(path.ancestors().take_while(|dir| *dir != self.covers));
        way.reverse();
        way
    }

    /// Whether the layer below shows this path.
    pub fn shows_below(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1).take_while(|dir| dir.starts_with(&self.covers));
        !self.is_over_filter || above.all(anyone_may_search)
    }

    /// Makes this directory and those above it, each like the machine's if that has one.
    pub fn directory(&self, path: &Path) -> io::Result<()> {
        for dir in self.way_to(path) {
            let made = self.at(dir);
            let was_masked = match made.symlink_metadata() {
                Ok(found) if found.file_type().is_char_device() => {
                    fs::remove_file(&made).map(|()| true)?
                }
                Ok(_) => continue,
                Err(_) => false,
            };
            fs::create_dir(&made)?;
            self.make_like(dir, &made)?;
            // An overlay that is refused a look below fails the whole lookup, so it must not look.
            let is_closed = self.is_over_filter && dir.exists() && !anyone_may_search(dir);
            if was_masked || is_closed || !self.shows_below(dir) && dir.exists() {
                make_opaque_at(&made)?;
            }
        }
        Ok(())
    }

    /// Lets anyone through the seed's directories above `path`, as far up as `top`.
    pub fn open_way_to(&self, path: &Path, top: &Path) -> io::Result<()> {
        let above = self.way_to(path).into_iter().rev().skip(1);
        for dir in above.take_while(|dir| dir.starts_with(top)).map(|dir| self.at(dir)) {
            let Ok(found) = dir.metadata() else { continue };
            fs::set_permissions(dir, Permissions::from_mode(found.mode() | OTHERS_SEARCH))?;
        }
        Ok(())
    }

    pub fn empty_directory(&self, path: &Path) -> io::Result<()> {
        self.directory(path)?;
        make_opaque_at(&self.at(path))
    }

    /// Makes `path` seem not to exist.
    pub fn mask(&self, path: &Path) -> io::Result<()> {
        let whiteout = self.beside(path)?;
        Ok(rustix::fs::mknodat(CWD, whiteout, FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    /// A file with this content, and the owner and mode of the machine's.
    pub fn file(&self, path: &Path, content: &str) -> io::Result<()> {
        let made = self.beside(path)?;
        fs::write(&made, content)?;
        self.make_like(path, &made)
    }

    /// Its owner is the machine's root, whose files not even root of a copy can open.
    pub fn unreadable_file(&self, path: &Path) -> io::Result<()> {
        let made = self.beside(path)?;
        fs::write(&made, "")?;
        fs::set_permissions(made, Permissions::from_mode(0o000))
    }

    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let made = self.beside(path)?;
        symlink(target, &made)?;
        self.make_like(path, &made)
    }

    /// Copies one of the machine's files or links.
    pub fn copy(&self, path: &Path, found: &Metadata) -> io::Result<()> {
        if found.is_symlink() {
            return self.link(path, &fs::read_link(path)?);
        } else if !found.is_file() {
            return Err(io::Error::other("it is neither a file nor a directory"));
        } else if found.len() > COPY_LIMIT {
            return Err(io::Error::other("a single file may be 64 MiB; grant its directory"));
        }
        let (made, original) = (self.beside(path)?, open_exactly(path)?);
        io::copy(&mut File::open(path_of(&original))?, &mut File::create(&made)?)?;
        self.make_like(path, &made)
    }

    /// Makes the directories above `path`, and gives its own place in the seed.
    fn beside(&self, path: &Path) -> io::Result<PathBuf> {
        self.directory(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
        Ok(self.at(path))
    }

    /// Gives `made` the owner, mode, times and attributes of the machine's `path`, or else root's.
    pub fn make_like(&self, path: &Path, made: &Path) -> io::Result<()> {
        let Ok(found) = path.symlink_metadata() else {
            lchown(made, Some(self.ids.base), Some(self.ids.base))?;
            return fs::set_permissions(made, Permissions::from_mode(0o755));
        };
        lchown(made, Some(self.stored(found.uid())), Some(self.stored(found.gid())))?;
        if !made.is_symlink() {
            fs::set_permissions(made, found.permissions())?;
            self.copy_attributes(path, made);
        }
        let time = Timespec { tv_sec: found.mtime(), tv_nsec: found.mtime_nsec() };
        let times = Timestamps { last_access: time, last_modification: time };
        Ok(rustix::fs::utimensat(CWD, made, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn stored(&self, id: u32) -> u32 {
        if id < self.ids.count { self.ids.base + id } else { id }
    }

    /// Not every file system takes every attribute, and the view works without them.
    fn copy_attributes(&self, from: &Path, to: &Path) {
        let mut names = Vec::with_capacity(XATTR_LIMIT);
        let _ = rustix::fs::llistxattr(from, rustix::buffer::spare_capacity(&mut names));
        for name in names.split(|byte| *byte == 0) {
            let is_acl = name.starts_with(b"system.posix_acl_");
            if !is_acl && !name.starts_with(b"user.") {
                continue;
            }
            let mut value = Vec::with_capacity(XATTR_LIMIT);
            if rustix::fs::lgetxattr(from, name, rustix::buffer::spare_capacity(&mut value)).is_ok()
            {
                if is_acl {
                    self.shift_acl(&mut value);
                }
                let _ = rustix::fs::lsetxattr(to, name, &value, XattrFlags::empty());
            }
        }
    }

    /// An ACL is a version, and then a tag, permissions and an id for each entry. An entry that
    /// names nobody has the largest id, which is not shifted.
    fn shift_acl(&self, acl: &mut [u8]) {
        for entry in acl.get_mut(4..).unwrap_or_default().chunks_exact_mut(8) {
            if let Some(id) = entry.last_chunk_mut() {
                *id = self.stored(u32::from_le_bytes(*id)).to_le_bytes();
            }
        }
    }
}

fn anyone_may_search(dir: &Path) -> bool {
    dir.metadata().is_ok_and(|found| found.mode() & OTHERS_SEARCH != 0)
}
