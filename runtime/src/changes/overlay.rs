//! The extended attributes by which an overlay marks the directories of its layers.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::fs::{self, XattrFlags};

use super::dir::Dir;

/// With the value [`YES`], it hides what the layers below have in a directory.
pub(super) const OPAQUE: &[u8] = b"trusted.overlay.opaque";
pub(super) const YES: &[u8] = b"y";
/// An overlay puts this on what it copies up.
pub(super) const ORIGIN: &[u8] = b"trusted.overlay.origin";

/// Makes a directory that may hold whiteouts. Without [`ORIGIN`], an overlay lists the whiteouts of a
/// directory that only one layer has.
pub fn create_dir(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    let made = parent.create_dir(name)?;
    fs::fsetxattr(&made, ORIGIN, b"", XattrFlags::empty())?;
    Ok(made)
}

pub fn make_opaque(dir: &Dir) -> io::Result<()> {
    Ok(fs::fsetxattr(dir, OPAQUE, YES, XattrFlags::empty())?)
}

/// Like [`make_opaque`], for a directory that is not open.
pub fn make_opaque_at(dir: &Path) -> io::Result<()> {
    Ok(fs::lsetxattr(dir, OPAQUE, YES, XattrFlags::empty())?)
}

pub fn is_opaque(dir: &Dir) -> bool {
    let mut value = [0];
    fs::fgetxattr(dir, OPAQUE, &mut value).is_ok() && value == YES
}
