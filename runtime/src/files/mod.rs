//! Reading within a limit, and writing so that a crash leaves the old file or the new one.

mod tree;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::MemfdFlags;
use tempfile::NamedTempFile;

pub use tree::remove_tree;

use crate::text;

/// The largest metadata document, settings file or policy.
pub const DOCUMENT_LIMIT: u64 = 128 << 20;

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    bytes_of(File::open(path).with_context(|| failed_to_read(path))?, path, limit)
}

fn bytes_of(file: File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = file.take(limit.saturating_add(1)).read_to_end(&mut bytes);
    read.with_context(|| failed_to_read(path))?;
    ensure!(bytes.len() as u64 <= limit, "{} is over the limit of {limit} bytes", path.display());
    Ok(bytes)
}

/// A file's text, as [`text::decode`] reads it.
pub fn read_text(path: &Path) -> Result<String> {
    text_of(File::open(path).with_context(|| failed_to_read(path))?, path)
}

/// Like [`read_text`], for a file that is open already.
pub fn text_of(file: File, path: &Path) -> Result<String> {
    let bytes = bytes_of(file, path, DOCUMENT_LIMIT)?;
    let decoded = text::decode(&bytes);
    ensure!(!decoded.lossy, "{} is not UTF-8; save it as UTF-8", path.display());
    Ok(decoded.text.into_owned())
}

/// The entries of a directory in byte order. An absent directory has none.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries: io::Result<Vec<PathBuf>> = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(|all| all.map(|entry| Ok(entry?.path())).collect()),
    };
    let mut entries = entries.with_context(|| format!("failed to list {}", dir.display()))?;
    entries.sort();
    Ok(entries)
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Whether another process holds `flock` on this file or directory.
pub fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// Makes a directory with `mode`, and its ancestors with 0755, whatever the umask: hooks' users
/// must get through them. One that exists stays as it is.
pub fn create_dir(dir: &Path, mode: u32) -> Result<()> {
    make_dirs(dir, mode).with_context(|| format!("failed to create {}", dir.display()))
}

/// Like [`create_dir`], with the bare error.
pub fn make_dirs(dir: &Path, mode: u32) -> io::Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    let above = dir.parent().filter(|above| !above.as_os_str().is_empty() && !above.exists());
    above.map(|above| make_dirs(above, 0o755)).transpose()?;
    match DirBuilder::new().mode(mode).create(dir) {
        // Another process was quicker.
        Err(_) if dir.is_dir() => return Ok(()),
        made => made?,
    }
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    let made = File::options().read(true).custom_flags(flags).open(dir)?;
    match made.metadata()?.permissions().mode() & 0o7777 {
        got if got & mode == mode => Ok(()),
        got => made.set_permissions(Permissions::from_mode(got | mode)),
    }
}

/// Replaces a file in one step. It is on disk when this returns.
pub fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    publish(filled(path, content.as_ref(), mode)?, path)
}

/// Like [`write`], without waiting for the disk. For files that a power cut may damage.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    rename(filled(path, content.as_ref(), mode)?, path).with_context(|| failed_to_write(path))
}

fn filled(path: &Path, content: &[u8], mode: u32) -> Result<NamedTempFile> {
    let mut draft = draft(path, mode)?;
    draft.write_all(content).with_context(|| failed_to_write(path))?;
    Ok(draft)
}

fn rename(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    Ok(draft.persist(path).map(drop)?)
}

/// A hidden file beside `path`, which goes when dropped unless it is [`publish`]ed.
pub fn draft(path: &Path, mode: u32) -> Result<NamedTempFile> {
    let draft = tempfile::Builder::new().prefix(".draft").tempfile_in(parent(path));
    let draft = draft.with_context(|| failed_to_write(path))?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    Ok(draft)
}

pub fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    (draft.as_file().sync_all())
        .and_then(|()| rename(draft, path))
        .and_then(|()| sync_parent(path))
        .with_context(|| failed_to_write(path))
}

/// Makes the creation or removal of `path` durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// A program's stdin as a file in memory, so that nobody has to feed a pipe. It can be sealed.
pub fn input_from(content: impl AsRef<[u8]>) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("stdin", flags)?);
    file.write_all(content.as_ref())?;
    file.rewind()?;
    Ok(file)
}

/// Removes a file if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        done => done.with_context(|| format!("failed to remove {}", path.display())),
    }
}

/// Removes a directory's oldest files until at most `count` and `bytes` remain.
pub fn keep_newest(dir: &Path, count: usize, bytes: u64) -> Result<()> {
    let dated = |path: PathBuf| {
        let found = path.metadata().ok()?;
        Some((found.modified().ok()?, found.len(), path))
    };
    let mut found: Vec<_> = list(dir)?.into_iter().filter_map(dated).collect();
    found.sort();
    let mut total = 0;
    for (index, (_, size, path)) in found.iter().rev().enumerate() {
        total += size;
        if index > 0 && (index >= count || total > bytes) {
            remove(path)?;
        }
    }
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn failed_to_read(path: &Path) -> String {
    format!("failed to read {}", path.display())
}

fn failed_to_write(path: &Path) -> String {
    format!("failed to write {}", path.display())
}
