//! Read-only mounts. They guard what Landlock does not: a file's mode, times and attributes.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use libc::{AT_FDCWD, AT_RECURSIVE, c_long, syscall};

/// Finds out by trying, in a thread whose mounts go when it ends.
pub fn can_mount() -> bool {
    std::thread::spawn(|| make_read_only_except(&[]).is_ok()).join().unwrap_or(false)
}

/// Gives the calling thread mounts of its own, on which only `writable` can be changed.
pub fn make_read_only_except(writable: &[&Path]) -> Result<()> {
    let mut writable: Vec<_> =
        writable.iter().map(|dir| dir.canonicalize()).collect::<Result<_, _>>()?;
    // A file cannot be renamed from one mount to another, so nested directories share one.
    writable.sort();
    writable.dedup_by(|inner, outer| inner.starts_with(outer));
    if writable == [Path::new("/")] {
        return Ok(());
    }
    // SAFETY: the call takes no pointer, and unshares no descriptors that other threads rely on.
    checked(unsafe { libc::unshare(libc::CLONE_NEWNS) }.into())
        .context("failed to unshare mounts")?;
    // This comes first, so that none of our mounts reaches the machine.
    set_on_all(libc::mount_attr { propagation: libc::MS_PRIVATE, ..NO_CHANGE })?;

    let mut copies = Vec::new();
    for dir in &writable {
        let path = CString::new(dir.as_os_str().as_bytes())?;
        let copy =
            copy_tree(&path).with_context(|| format!("failed to mount {}", dir.display()))?;
        copies.push((copy, path));
    }
    set_on_all(libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, ..NO_CHANGE })?;
    copies.iter().try_for_each(|(copy, path)| attach(copy, path)).context("failed to mount a grant")
}

const NO_CHANGE: libc::mount_attr =
    libc::mount_attr { attr_set: 0, attr_clr: 0, propagation: 0, userns_fd: 0 };

fn set_on_all(change: libc::mount_attr) -> Result<()> {
    let (root, size) = (c"/".as_ptr(), size_of_val(&change));
    // SAFETY: the path is a C string, and `change` has the size that is given. Both outlive the call.
    let set = unsafe {
        syscall(libc::SYS_mount_setattr, AT_FDCWD, root, AT_RECURSIVE, &raw const change, size)
    };
    checked(set).map(drop).context("failed to change the run's mounts")
}

fn copy_tree(path: &CStr) -> io::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | AT_RECURSIVE as u32;
    // SAFETY: the path is a C string that outlives the call.
    let copy = checked(unsafe { syscall(libc::SYS_open_tree, AT_FDCWD, path.as_ptr(), flags) })?;
    // SAFETY: the call has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy as i32) })
}

fn attach(copy: &OwnedFd, path: &CStr) -> io::Result<()> {
    let (from, flags) = (copy.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
    // SAFETY: both paths are C strings that outlive the call.
    let moved = unsafe {
        syscall(libc::SYS_move_mount, from, c"".as_ptr(), AT_FDCWD, path.as_ptr(), flags)
    };
    checked(moved).map(drop)
}

fn checked(returned: c_long) -> io::Result<c_long> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}
