//! `permissions`: a file's mode and owner. Without them, a library that copies a file would give
//! the copy a mode that its runtime made up.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use wasmtime::Result;

use super::State;
use super::link::bindings::heatshield::hook::permissions::{Host, Stat};
use super::protocol::Mount;
use crate::confine::{Wall, path_of};

/// The directories that the hook sees. One that only holds copies of granted files is `None`,
/// since a copy's mode and owner are not its original's.
pub struct Readable(Vec<(PathBuf, Option<Dir>)>);

impl Readable {
    pub fn open(mounts: &[Mount], wall: &Wall) -> io::Result<Self> {
        let open = |mount: &Mount| {
            if mount.host != mount.guest {
                return Ok((mount.guest.clone(), None));
            }
            let found = wall.open(&mount.host)?;
            let dir = Dir::open_ambient_dir(path_of(&found), cap_std::ambient_authority())?;
            Ok((mount.guest.clone(), Some(dir)))
        };
        mounts.iter().map(open).collect::<Result<_, _>>().map(Self)
    }

    fn stat(&self, path: &Path, follow_link: bool) -> Option<Stat> {
        // A guest picks the longest prefix too.
        let around = self.0.iter().filter(|(base, _)| path.starts_with(base));
        let (base, dir) = around.max_by_key(|(base, _)| base.as_os_str().len())?;
        let (dir, rest) = (dir.as_ref()?, Path::new(".").join(path.strip_prefix(base).ok()?));
        let found =
            if follow_link { dir.metadata(rest) } else { dir.symlink_metadata(rest) }.ok()?;
        Some(Stat { mode: found.mode() & 0o777, uid: found.uid(), gid: found.gid() })
    }
}

impl Host for State {
    fn look_up(&mut self, path: String, follow_link: bool) -> Result<Option<Stat>> {
        Ok(self.readable.stat(Path::new(&path), follow_link))
    }
}
