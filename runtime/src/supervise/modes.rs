//! `files.set-mode`, done as root in a directory that the hook controls.

use std::io;
use std::path::Path;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::process::geteuid;

use super::place::Place;
use crate::policy::Refusal;

pub fn set(place: &Place, path: &str, mode: u32) -> Result<Result<(), String>, Refusal> {
    let inside = |base| Some((base, Path::new(path).strip_prefix(base).ok()?));
    let (base, rest) = place.writable().find_map(inside).ok_or(Refusal::Write(path.into()))?;
    Ok(change(place, base, rest, mode).map_err(|error| error.to_string()))
}

fn change(place: &Place, base: &Path, rest: &Path, mode: u32) -> io::Result<()> {
    let dir = Dir::open_ambient_dir(base, cap_std::ambient_authority())?;
    // Opening a FIFO would otherwise block the pass.
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;
    let file = dir
        .open_with(Path::new(".").join(rest), OpenOptions::new().read(true).custom_flags(flags))?;
    let (found, top) = (file.metadata()?, dir.dir_metadata()?);
    let owner = place.wall.user.map_or(geteuid().as_raw(), |user| user.uid);

    let objection = if (found.dev(), found.ino()) == (top.dev(), top.ino()) {
        "the mode of a granted directory itself is the operator's to set"
    } else if !found.is_dir() && !found.is_file() {
        "it is neither a file nor a directory"
    } else if found.is_file() && found.nlink() > 1 {
        "it has other hard links, which may lie outside the grant"
    } else if found.uid() != owner && !place.wall.any_owner {
        "it belongs to another user"
    } else {
        return Ok(rustix::fs::fchmod(&file, (mode & 0o777).into())?);
    };
    Err(io::Error::other(objection))
}
