//! An open directory. All that this module does to a tree goes through one, and follows no link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

/// How deep a changed path may lie.
pub const DEPTH_LIMIT: usize = 128;

pub struct Dir(File);

/// Nanoseconds since 1970.
pub type Time = i128;

/// A rename works only within one of these. The devices differ between subvolumes of one mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Volume {
    pub mount: u64,
    device: (u32, u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub kind: FileType,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    /// The bytes that it takes on disk.
    pub allocated: u64,
    pub links: u32,
    pub volume: Volume,
    pub inode: u64,
    pub is_whiteout: bool,
    pub modified: Time,
    pub changed: Time,
    /// 0 where the file system does not keep it.
    pub born: Time,
}

impl Stat {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::at(file, OsStr::new(""), AtFlags::EMPTY_PATH)?)
    }

    fn at(dir: impl AsFd, name: &OsStr, flags: AtFlags) -> rustix::io::Result<Self> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let found = fs::statx(dir, name, flags, wanted)?;
        let time =
            |at: fs::StatxTimestamp| Time::from(at.tv_sec) * 1_000_000_000 + Time::from(at.tv_nsec);
        let kind = FileType::from_raw_mode(found.stx_mode.into());
        Ok(Self {
            kind,
            mode: u32::from(found.stx_mode) & 0o7777,
            uid: found.stx_uid,
            gid: found.stx_gid,
            size: found.stx_size,
            allocated: found.stx_blocks.saturating_mul(512),
            links: found.stx_nlink,
            volume: Volume {
                mount: found.stx_mnt_id,
                device: (found.stx_dev_major, found.stx_dev_minor),
            },
            inode: found.stx_ino,
            is_whiteout: kind == FileType::CharacterDevice
                && (found.stx_rdev_major, found.stx_rdev_minor) == (0, 0),
            modified: time(found.stx_mtime),
            changed: time(found.stx_ctime),
            born: time(found.stx_btime),
        })
    }

    pub fn is_dir(&self) -> bool {
        self.kind == FileType::Directory
    }

    /// The same for all hard links to a file.
    pub fn identity(&self) -> (Volume, u64) {
        (self.volume, self.inode)
    }
}

impl Dir {
    /// Opens a directory of ours, such as an upper layer, whose own path may hold links.
    pub fn open_trusted(path: &Path) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(fs::open(path, flags, Mode::empty())?.into()))
    }

    /// Opens a directory of the machine. Whoever owns a part of the path could have made that a
    /// link, so there must be none.
    pub fn open(path: &Path) -> io::Result<Self> {
        open_at(CWD, path, OFlags::DIRECTORY).map(Self)
    }

    pub fn dir(&self, relative: impl AsRef<Path>) -> io::Result<Self> {
        open_at(self.as_fd(), relative.as_ref(), OFlags::DIRECTORY).map(Self)
    }

    /// Opens a regular file to read it.
    pub fn file(&self, relative: impl AsRef<Path>) -> io::Result<File> {
        // Without O_NONBLOCK, a FIFO that took the file's place would block the pass.
        let file = open_at(self.as_fd(), relative.as_ref(), OFlags::NONBLOCK | OFlags::NOCTTY)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        Ok(file)
    }

    pub fn create_file(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(self, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub fn create_dir(&self, name: &OsStr) -> io::Result<Self> {
        fs::mkdirat(self, name, Mode::RWXU)?;
        self.dir(name)
    }

    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        match Stat::at(self, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT) {
            Err(Errno::NOENT) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// In byte order.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(self)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.to_owned());
            }
        }
        names.sort();
        Ok(names)
    }

    /// Removes a file or a tree, if it is there. What is mounted inside is left, as an error.
    ///
    /// It works among the machine's own files, so it must not cross a mount as `files::remove_tree`
    /// does. Unlike that, it stops at twice [`DEPTH_LIMIT`].
    pub fn remove_all(&self, name: &OsStr) -> io::Result<()> {
        self.remove_within(name, 2 * DEPTH_LIMIT)
    }

    fn remove_within(&self, name: &OsStr, depth: usize) -> io::Result<()> {
        match fs::unlinkat(self, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {}
            Err(Errno::NOENT) => return Ok(()),
            done => return Ok(done?),
        }
        let depth = depth.checked_sub(1).ok_or(Errno::NAMETOOLONG)?;
        let (flags, resolve) =
            (OFlags::DIRECTORY, ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV);
        let inner = fs::openat2(self, name, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?;
        let inner = Self(inner.into());
        inner.names()?.iter().try_for_each(|name| inner.remove_within(name, depth))?;
        Ok(fs::unlinkat(self, name, AtFlags::REMOVEDIR)?)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    pub fn into_file(self) -> File {
        self.0
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn open_at(dir: BorrowedFd<'_>, path: &Path, flags: OFlags) -> io::Result<File> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let (flags, resolve) = (flags | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    match fs::openat2(dir, path, flags, Mode::empty(), resolve) {
        Err(Errno::LOOP) => {
            Err(io::Error::new(ErrorKind::NotADirectory, "a symbolic link is in the way"))
        }
        opened => Ok(opened?.into()),
    }
}

/// Turns the errors that mean "there is no such directory" into `None`.
pub fn if_present(opened: io::Result<Dir>) -> io::Result<Option<Dir>> {
    match opened {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

/// A path's directory, and its name in that. The root is `.` in itself.
pub fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or(OsStr::new(".")))
}

/// Collects what must reach the disk, and then waits for all of it at once.
#[derive(Default)]
pub struct Flush {
    few: Vec<File>,
    /// A file on each volume, once there are too many to flush one by one.
    volumes: Vec<(Volume, File)>,
}

impl Flush {
    /// Flushing a whole file system also waits for other programs' writes, so it pays only here.
    const FEW: usize = 32;

    pub fn add(&mut self, file: File) -> io::Result<()> {
        self.few.push(file);
        if self.few.len() > Self::FEW || !self.volumes.is_empty() {
            for file in self.few.drain(..) {
                let volume = Stat::of(&file)?.volume;
                if !self.volumes.iter().any(|(known, _)| *known == volume) {
                    self.volumes.push((volume, file));
                }
            }
        }
        Ok(())
    }

    pub fn wait(self) -> io::Result<()> {
        self.few.iter().try_for_each(File::sync_all)?;
        Ok(self.volumes.iter().try_for_each(|(_, file)| fs::syncfs(file))?)
    }
}
