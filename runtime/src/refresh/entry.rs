//! The two ways into a refresh: as `os-refresh-config`, and as the pass that the agent starts.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::Level;

use crate::deploy::{Logged, Setup};
use crate::paths::Paths;
use crate::settings::REFRESH;
use crate::{files, log};

/// EAGAIN, which callers take to mean that a refresh is already running.
const LOCKED: u8 = 11;

/// Runs a refresh unless another holds `lock_file`, and returns its exit status. Results that are
/// still on their way to Heat are left to [`Setup::finish_unattended`].
pub fn run_locked(setup: &Setup, lock_file: &Path, timeout: Option<Duration>) -> Result<u8> {
    let lock =
        lock(lock_file).with_context(|| format!("failed to lock {}", lock_file.display()))?;
    let Some(lock) = lock else {
        tracing::error!("Could not lock {}: another refresh is running", lock_file.display());
        return Ok(LOCKED);
    };
    let ended = super::run(setup, timeout);
    let _ = lock.set_len(0);
    // The next refresh need not wait for the parallel deployments.
    drop(lock);
    let parallel = setup.finish_parallel(&mut Logged);
    ended.map(|flow| super::exit_status(flow.and(parallel)))
}

/// The pass that the agent starts, with a socket as its stdin. It writes its exit status there as
/// soon as the refresh has ended, so that a signal which hangs does not hold up the next pass.
pub fn run_for_agent() -> Result<u8> {
    let mut agent = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    log::start(Level::INFO);
    let setup = Setup::unattended(&Paths::new(None, None)?);
    let timeout = setup.settings().and_then(|settings| settings.refresh_command()?.timeout);
    let status = run_locked(&setup, &setup.paths.refresh_lock(), timeout).unwrap_or_else(|error| {
        log::report(REFRESH, &error);
        1
    });
    let _ = agent.write_all(&[status]);
    setup.finish_unattended();
    Ok(status)
}

/// `None` if another process holds it.
fn lock(path: &Path) -> Result<Option<File>> {
    files::create_dir(path.parent().unwrap_or(path), 0o755)?;
    let mut file = File::options().append(true).create(true).mode(0o644).open(path)?;
    // `status` and the agent look at this lock by taking it for an instant.
    for _ in 0..10 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            locked => {
                locked?;
                // The pid is only a courtesy, so a full disk stops nothing.
                let pid = std::process::id();
                let _ = file.set_len(0).and_then(|()| writeln!(file, "Locked by pid=={pid}"));
                return Ok(Some(file));
            }
        }
    }
    Ok(None)
}
