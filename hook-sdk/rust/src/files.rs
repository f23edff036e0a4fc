//! Files with modes, which `std::fs` cannot set in the sandbox. For the rest, use `std::fs`.

use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path};

use crate::{Context, Result, host};

/// Changes the mode of a file or directory inside a writable grant.
pub fn set_mode(path: impl AsRef<Path>, mode: u32) -> Result<()> {
    let path = path::absolute(path)?;
    host::set_mode(&path, mode).context(format_args!("failed to set the mode of {path:?}"))
}

/// Replaces a file in one step, so that no reader sees half of it or a wider mode.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let path = path::absolute(path)?;
    replace(&path, content.as_ref(), mode).context(format_args!("failed to write {path:?}"))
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

fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let draft = path.with_file_name(".heatshield-draft");
    // An interrupted run may have left one.
    if fs::remove_file(&draft).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        crate::bail!("its directory is not writable");
    }
    let created_with = mode & 0o755 | 0o200;
    host::create(&draft, created_with)?;
    fs::write(&draft, content)?;
    if mode != created_with {
        host::set_mode(&draft, mode)?;
    }
    Ok(fs::rename(&draft, path)?)
}
