//! Symbolic links in `write`. Root's programs follow them later, so a hook's link may lead only to
//! where the hook could write anyway. Landlock keeps a worker from making any, so the pass does.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid, chownat, fstat, openat, symlinkat};
use serde::{Deserialize, Serialize};

use super::files;
use crate::paths::normalized;

#[derive(Debug, Deserialize, Serialize)]
pub struct Link {
    pub path: String,
    pub target: String,
    /// The name of a file that the worker has just made beside `path`. The pass is root, so this is
    /// how it knows that the kernel lets the hook write there.
    pub draft: String,
}

impl Link {
    /// What the link may hold, or `None` if it is refused. `resolve` follows the machine's links.
    pub fn checked_target(
        &self,
        write: &[PathBuf],
        resolve: fn(&Path) -> PathBuf,
    ) -> Option<PathBuf> {
        let (path, target) = (Path::new(&self.path), Path::new(&self.target));
        let climbs = |path: &Path| path.components().any(|part| part == Component::ParentDir);
        let dir = path.parent().filter(|_| !climbs(path))?;
        let place = normalized(&dir.join(target));
        let is_granted = |path: &Path| {
            let real = resolve(path);
            write.iter().any(|grant| path.starts_with(grant))
                && write.iter().any(|grant| real.starts_with(resolve(grant)))
        };
        // A link that climbs would lead elsewhere once the hook had moved its directory.
        let stored = if climbs(target) { place.clone() } else { target.into() };
        (is_granted(dir) && is_granted(&place)).then_some(stored)
    }

    /// Makes the link at `relative` inside `granted`, a directory that the hook may write.
    pub fn make(
        &self,
        granted: &Dir,
        relative: &Path,
        target: &Path,
        owners: &RangeInclusive<u32>,
    ) -> io::Result<()> {
        let split = relative.parent().zip(relative.file_name());
        let (parent, name) = split.ok_or(ErrorKind::AlreadyExists)?;
        let dir = granted.open_dir(Path::new(".").join(parent))?;
        let draft = dir.symlink_metadata(&self.draft)?;
        if !files::is_draft_name(&self.draft) || !draft.is_file() || draft.nlink() > 1 {
            return Err(ErrorKind::InvalidInput.into());
        }
        files::check_owner(&draft, owners)?;
        match dir.symlink_metadata(name) {
            Ok(old) if !old.is_symlink() => {
                return Err(io::Error::other("a file or directory is there; remove it first"));
            }
            // In a sticky directory the kernel would not let the hook replace another user's link.
            Ok(old) if dir.dir_metadata()?.mode() & 0o1000 != 0 => {
                files::check_owner(&old, owners)?
            }
            _ => {}
        }

        let new = files::draft_name();
        symlinkat(target, &dir, &new)?;
        let publish = || {
            // By its descriptor, since whoever shares the directory could swap the name.
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let link = openat(&dir, &new, flags, Mode::empty())?;
            if FileType::from_raw_mode(fstat(&link)?.st_mode) != FileType::Symlink {
                return Err(ErrorKind::AlreadyExists.into());
            }
            let (uid, gid) = (Uid::from_raw(draft.uid()), Gid::from_raw(draft.gid()));
            chownat(&link, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH)?;
            dir.rename(&new, &dir, name)
        };
        publish().inspect_err(|_| _ = dir.remove_file(&new))
    }
}
