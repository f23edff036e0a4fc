//! Directories that last as long as one run, and their removal, whatever the run left in them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, geteuid, getpid};

use crate::confine::tree;
use crate::files;
use crate::paths::Paths;
use crate::policy::User;

/// Where plans work, in /var/tmp. Unlike /tmp, that is on disk nearly everywhere.
const PLANS: &str = "heatshield-plans";

/// Dropping it removes it, unless another plan is at work.
pub struct PlansDir(pub PathBuf);

impl Drop for PlansDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// Dropping it removes it.
pub struct ScratchDir(PathBuf);

impl ScratchDir {
    /// A private directory that `user` can reach by its path.
    pub fn create(paths: &Paths, user: Option<User>) -> Result<Self> {
        let mut parent = paths.state("work");
        files::create_dir(&parent, 0o711)?;
        let open_to_all =
            |dir: &Path| dir.metadata().is_ok_and(|found| found.permissions().mode() & 0o001 != 0);
        if user.is_some() && !parent.ancestors().all(open_to_all) {
            // The user could not get through a root that is private, as those of `mktemp -d` are.
            parent = std::env::temp_dir();
        }
        Self::create_in(&parent)
    }

    /// For a plan, which must leave nothing in the state directory. All plans work in one directory,
    /// so that each can hide the others' files. This also removes those of plans that were killed.
    pub fn for_plan() -> Result<(Self, PlansDir)> {
        let scratch = Path::new("/var/tmp").canonicalize().context("there is no /var/tmp")?;
        let parent = PlansDir(scratch.join(PLANS));
        let create = || {
            files::create_dir(&parent.0, 0o700)?;
            let found = parent.0.symlink_metadata()?;
            // Anyone could have made it first.
            ensure!(
                found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0,
                "{} is not a directory of root's alone; remove it",
                parent.0.display()
            );
            Self::create_in(&parent.0)
        };
        // Another plan may have just ended, and removed it.
        let made = create().or_else(|_| create()).or_else(|_| create())?;
        for dir in files::list(&parent.0)?.iter().filter(|dir| is_abandoned(dir)) {
            let _ = files::remove_tree(dir);
        }
        Ok((made, parent))
    }

    fn create_in(parent: &Path) -> Result<Self> {
        let started = tree::start_time(getpid()).unwrap_or_default();
        let prefix = format!("heatshield-{}-{started}-", std::process::id());
        let mut builder = tempfile::Builder::new();
        let made =
            builder.prefix(&prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent);
        Ok(Self(made.with_context(|| format!("failed to write in {}", parent.display()))?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        let _ = files::remove_tree(&self.0);
    }
}

/// Removes the directories of passes that were killed.
pub fn remove_abandoned(paths: &Paths) {
    for dir in files::list(&paths.state("work")).unwrap_or_default() {
        if is_abandoned(&dir) {
            let _ = files::remove_tree(&dir);
        }
    }
}

/// The process that made a directory, and when it started if the name says so.
fn owner_of(dir: &Path) -> Option<(Pid, Option<u64>)> {
    let name = dir.file_name()?.to_str()?.strip_prefix("heatshield-")?;
    let mut numbers = name.split('-').map(|number| number.parse::<u64>().ok());
    Some((Pid::from_raw(i32::try_from(numbers.next()??).ok()?)?, numbers.next().flatten()))
}

fn is_abandoned(dir: &Path) -> bool {
    // After a reboot, another process may have that pid.
    owner_of(dir).is_some_and(|(pid, named)| {
        tree::start_time(pid).is_none_or(|started| named.is_some_and(|named| named != started))
    })
}
