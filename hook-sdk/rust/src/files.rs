//! Modes, owners and links, which `std::fs` cannot set in the sandbox. For the rest, use `std::fs`.
//!
//! A user or group is a name or a number. A native test leaves owners alone, so it needs no root.

use std::fs;
use std::path::{self, Path, PathBuf};

use crate::{Context, Result, host};

/// Changes the mode of a file or directory inside a writable grant.
pub fn set_mode(path: impl AsRef<Path>, mode: u32) -> Result<()> {
    let path = path::absolute(path)?;
    host::set_mode(&path, mode).context(format_args!("failed to set the mode of {path:?}"))
}

/// Changes the owner of one of the hook's own files or directories. `None` changes nothing.
pub fn set_owner(path: impl AsRef<Path>, user: Option<&str>, group: Option<&str>) -> Result<()> {
    let path = path::absolute(path)?;
    host::set_owner(&path, user, group).context(format_args!("failed to set the owner of {path:?}"))
}

/// Replaces a file in one step, so that no reader sees half of it or a wider mode. It keeps its
/// owner and group.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    write_owned(path, content, mode, None, None)
}

/// Like [`write()`], but the file has this user and group from its first moment.
pub fn write_owned(
    path: impl AsRef<Path>,
    content: impl AsRef<[u8]>,
    mode: u32,
    user: Option<&str>,
    group: Option<&str>,
) -> Result<()> {
    let path = path::absolute(path)?;
    host::write(&path, content.as_ref(), mode, user, group)
        .context(format_args!("failed to write {path:?}"))
}

/// Makes `path` a symbolic link to `target`, and replaces a link that is there in one step. Both
/// must lie inside `write` in policy.
pub fn symlink(target: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
    let path = path::absolute(path)?;
    host::symlink(target.as_ref(), &path).context(format_args!("failed to make the link {path:?}"))
}

/// A directory that the hook may write with no grant, and that is removed after the run. Use it
/// instead of [`std::env::temp_dir`], which panics in the sandbox. In a native test it is that one.
pub fn temp_dir() -> PathBuf {
    std::env::var_os("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from)
}

/// Makes a directory with `mode`, and its ancestors with 0755. One that exists stays as it is.
pub fn create_dir(path: impl AsRef<Path>, mode: u32) -> Result<()> {
    let path = path.as_ref();
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path).context(format_args!("failed to create {path:?}"))?;
    set_mode(path, mode)
}
