//! The few things that the journal asks of a file system. The simulation puts a failing one here.

use std::any::Any;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Holds a lock until it is dropped or its process ends.
pub type Guard = Box<dyn Any + Send>;

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Yes,
    /// A lock that another holds is the error `WouldBlock`.
    No,
}

/// No change survives a power cut for certain until [`sync`](Self::sync) has been called: on the
/// file for its content, and on its directory for its name.
pub trait Disk: Send + Sync {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>>;
    fn exists(&self, path: &Path) -> io::Result<bool>;
    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>>;
    /// Makes a private directory, and its ancestors, unless it is there.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes an empty, private file, unless it is there.
    fn create(&self, file: &Path) -> io::Result<()>;
    /// Creates a file or overwrites it in place, which keeps its locks and reuses its space.
    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync(&self, path: &Path) -> io::Result<()>;
    fn lock(&self, path: &Path, wait: Wait) -> io::Result<Guard>;
    fn is_locked(&self, path: &Path) -> bool;
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        fs::read(file)
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        match path.symlink_metadata() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(false)
            }
            found => found.map(|_| true),
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        crate::files::make_dirs(dir, 0o700)
    }

    fn create(&self, file: &Path) -> io::Result<()> {
        open_to_write(file).map(drop)
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = open_to_write(file)?;
        file.write_all(content)?;
        // Truncating takes a write to the file system's own journal, which is rarely needed.
        if file.metadata()?.len() > content.len() as u64 {
            file.set_len(content.len() as u64)?;
        }
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => fs::remove_dir_all(path),
            removed => removed,
        }
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn lock(&self, path: &Path, wait: Wait) -> io::Result<Guard> {
        loop {
            let file = File::open(path)?;
            match wait {
                Wait::Yes => file.lock()?,
                Wait::No => file.try_lock()?,
            }
            // Whoever held the lock may have removed the file, and another may have made a new one.
            if path.metadata()?.ino() == file.metadata()?.ino() {
                return Ok(Box::new(file));
            }
        }
    }

    fn is_locked(&self, path: &Path) -> bool {
        crate::files::is_locked(path)
    }
}

fn open_to_write(file: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(file)
}
