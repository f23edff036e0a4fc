//! Other programs' locks. One that is taken in a copy locks only the copy's file, so the pass takes
//! the real one.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::dir::{Dir, if_present, split};
use super::places::everywhere;
use crate::paths::Paths;

/// In the order in which apt takes them.
const PACKAGE_LOCKS: [&str; 6] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
];
const TRIGGERS_LOCK: &str = "/var/lib/dpkg/triggers/Lock";
const ACCOUNTS_LOCK: &str = "/etc/.pwd.lock";
const ACCOUNTS: [&str; 6] = ["passwd", "shadow", "group", "gshadow", "subuid", "subgid"];

/// Automatic upgrades often hold the lock for the first minutes after a boot.
const PACKAGES_PATIENCE: Duration = Duration::from_secs(300);
/// As long as `lckpwdf` waits.
const ACCOUNTS_PATIENCE: Duration = Duration::from_secs(15);

/// Dropping this releases the locks.
pub struct Locks {
    _files: Vec<File>,
}

pub(super) fn all_files(paths: &Paths) -> Vec<PathBuf> {
    everywhere(&[&PACKAGE_LOCKS[..], &[TRIGGERS_LOCK, ACCOUNTS_LOCK]].concat(), paths)
}

impl Locks {
    /// Locks each package database that a grant covers or lies in. Waiting ends early if `gives_up`.
    pub fn of_packages(
        write: &[PathBuf],
        paths: &Paths,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Self> {
        let is_granted = |lock: &PathBuf| {
            let database = split(lock).0;
            write.iter().any(|grant| database.starts_with(grant) || grant.starts_with(database))
        };
        let locks = everywhere(&PACKAGE_LOCKS, paths).into_iter().filter(is_granted);
        Self::take(locks, PACKAGES_PATIENCE, gives_up)
    }

    /// Locks the accounts, if one of their files is among `changed`.
    pub(super) fn of_accounts<'a>(
        changed: impl Iterator<Item = &'a Path> + Clone,
        paths: &Paths,
    ) -> Result<Self> {
        let is_needed = |lock: &PathBuf| {
            let files = ACCOUNTS.map(|name| lock.with_file_name(name));
            changed.clone().any(|path| files.iter().any(|file| file == path))
        };
        let locks = everywhere(&[ACCOUNTS_LOCK], paths).into_iter().filter(is_needed);
        Self::take(locks, ACCOUNTS_PATIENCE, &|| false)
    }

    fn take(
        locks: impl Iterator<Item = PathBuf>,
        patience: Duration,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Self> {
        let deadline = Instant::now() + patience;
        let mut files = Vec::new();
        for path in locks {
            let failed = || format!("failed to lock {}", path.display());
            let (parent, name) = split(&path);
            let Some(dir) = if_present(Dir::open(parent)).with_context(failed)? else {
                continue;
            };
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = rustix::fs::openat(&dir, name, flags, Mode::RUSR | Mode::WUSR);
            let file = File::from(file.with_context(failed)?);
            loop {
                match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                    Err(Errno::AGAIN | Errno::ACCESS) => {}
                    locked => break locked.with_context(failed)?,
                }
                if Instant::now() > deadline || gives_up() {
                    bail!("another program holds {}; try again when it has ended", path.display());
                }
                thread::sleep(Duration::from_millis(50));
            }
            files.push(file);
        }
        Ok(Self { _files: files })
    }
}
