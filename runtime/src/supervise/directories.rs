//! Makes a run's directories, and hands them to its user and back.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Gid, Uid, chownat};
use rustix::process::geteuid;
use tempfile::TempDir;

use crate::confine::User;
use crate::files;
use crate::paths::Paths;

const ROOT: User = User { uid: 0, gid: 0 };

pub fn create_granted(dir: &Path, user: Option<User>) -> Result<()> {
    ensure!(!dir.is_file(), "`write` grants directories, and {} is a file", dir.display());
    if !dir.is_dir() {
        files::create_dir(dir, 0o700)?;
        chown(dir, user.map(|user| user.uid), user.map(|user| user.gid))?;
    }
    Ok(())
}

/// A private directory that `user` can reach by its path.
pub fn fresh_dir(paths: &Paths, user: Option<User>) -> Result<TempDir> {
    let mut parent = paths.state("work");
    files::create_dir(&parent, 0o711)?;
    sweep(&parent);
    let open_to_all = |dir: &Path| dir.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
    if user.is_some() && !parent.ancestors().all(open_to_all) {
        // As when the root is one of `mktemp -d`'s.
        parent = std::env::temp_dir();
    }
    let mut builder = tempfile::Builder::new();
    let prefix = format!("heatshield-{}-", std::process::id());
    builder.prefix(&prefix).permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(&parent).with_context(|| format!("failed to write in {}", parent.display()))
}

/// Removes the directories of passes that were killed.
fn sweep(parent: &Path) {
    for dir in files::list(parent).unwrap_or_default() {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        if name.split('-').nth(1).is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_dir_all(&dir);
        }
    }
}

/// Gives the config dir to the run's user. Its group remembers who owns what is inside.
pub fn lend(dir: &Path, user: Option<User>) -> Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let owner = user.unwrap_or(ROOT);
    if dir.metadata()?.gid() != owner.gid {
        give(&Dir::open_ambient_dir(dir, cap_std::ambient_authority())?, owner)?;
    } else if user.is_none() && dir.metadata()?.uid() == ROOT.uid {
        return Ok(());
    }
    Ok(chown(dir, Some(owner.uid), Some(owner.gid))?)
}

fn give(dir: &Dir, owner: User) -> Result<()> {
    for entry in dir.entries()? {
        let entry = entry?;
        let found = entry.metadata()?;
        if found.is_dir() {
            give(&entry.open_dir()?, owner)?;
        } else if cap_std::fs::MetadataExt::nlink(&found) > 1 {
            // It has another name, perhaps outside.
            continue;
        }
        let (uid, gid) = (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid));
        chownat(dir, entry.file_name(), Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(())
}

/// Undoes [`lend`], so that the next hook under this uid cannot get at the directory.
pub fn take_back(dir: &Path) {
    let _ = chown(dir, Some(ROOT.uid), None);
    let _ = fs::set_permissions(dir, Permissions::from_mode(0o700));
}
