//! When a pass may begin: after the one before it, and after a reboot that a hook asked for.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;

use super::{Journal, State};
use crate::confine::tree;
use crate::files;
use crate::model::DeploymentId;

/// If the machine is still up after this long, the reboot is not coming.
const REBOOT_WAIT: Duration = Duration::from_secs(600);

/// It is held on the `deployed` directory itself, which takes no space on a full disk.
pub struct Lock(#[expect(dead_code, reason = "closing it releases the lock")] Option<File>);

impl Journal {
    /// Waits for any other pass to end.
    pub fn lock(&self) -> Result<Lock> {
        self.adopt_old_state()
            .with_context(|| format!("failed to move {}", self.old_deployed.display()))?;
        // Without these, each deployment fails by itself, and Heat hears why.
        let _ =
            files::create_dir(&self.unfinished, 0o700).and(files::create_dir(&self.logs, 0o700));
        match files::create_dir(&self.deployed, 0o700) {
            // No hook can start without the directory, so there is no order to keep.
            Err(error) if is_full(&error) => return Ok(Lock(None)),
            created => created?,
        }

        let holder = self.unfinished.with_file_name("pass.pid");
        let dir = File::open(&self.deployed)
            .with_context(|| format!("failed to open {}", self.deployed.display()))?;
        if let Err(TryLockError::WouldBlock) = dir.try_lock() {
            let pid =
                fs::read_to_string(&holder).ok().and_then(|text| Pid::from_raw(text.parse().ok()?));
            ensure!(
                !tree::ancestors().any(|ancestor| Some(ancestor) == pid),
                "a deployment cannot start a pass: it would wait for its own to end"
            );
            tracing::info!("waiting for another pass to end");
        }
        dir.lock()?;
        let _ = self.disk.write(&holder, std::process::id().to_string().as_bytes());
        self.restock_reserve();
        Ok(Lock(Some(dir)))
    }

    /// The same lock on a journal that exists, with nothing made or moved for a pass.
    pub fn lock_as_it_is(&self) -> Result<Lock> {
        let dir = File::open(&self.deployed).and_then(|dir| dir.lock().map(|()| Lock(Some(dir))));
        dir.with_context(|| format!("failed to lock {}", self.deployed.display()))
    }

    pub fn pass_is_running(&self) -> bool {
        files::is_locked(&self.deployed)
    }

    /// A pass from before an upgrade holds no claim, so the deployment that it runs looks interrupted.
    pub fn may_be_run_by_older_pass(&self, id: &DeploymentId) -> bool {
        matches!(self.state(id), State::Interrupted(marker) if marker.trace.is_none())
            && self.pass_is_running()
            && !self.unfinished().iter().any(|other| self.is_claimed(other))
    }

    /// It copies, since /run is another file system, and renames last, so a crash leaves no half.
    fn adopt_old_state(&self) -> Result<()> {
        if self.deployed.exists() || !self.old_deployed.is_dir() {
            return Ok(());
        }
        let draft = self.deployed.with_added_extension("draft");
        files::create_dir(&draft, 0o700)?;
        for file in files::list(&self.old_deployed)?.iter().filter(|path| path.is_file()) {
            files::write(
                &draft.join(file.strip_prefix(&self.old_deployed)?),
                fs::read(file)?,
                0o600,
            )?;
        }
        fs::rename(&draft, &self.deployed)?;
        files::sync_parent(&self.deployed)?;
        Ok(fs::remove_dir_all(&self.old_deployed)?)
    }

    /// Whether a reboot was asked for and is still to come. Under a moved root the machine never
    /// reboots, so there it counts as having happened unless it was asked for `since` then.
    pub fn awaits_reboot(&self, since: SystemTime) -> bool {
        self.unfinished().iter().any(|id| {
            let State::Rebooting(marker) = self.state(id) else { return false };
            let asked = self.marker_path(id).metadata().and_then(|found| found.modified());
            let asked = asked.unwrap_or(SystemTime::UNIX_EPOCH);
            let in_this_boot = match marker.boot_id {
                None => asked > since,
                then => then == self.boot_id(),
            };
            in_this_boot && asked.elapsed().unwrap_or_default() < REBOOT_WAIT
        })
    }

    pub(super) fn boot_id(&self) -> Option<String> {
        self.is_system.then(tree::boot_id).flatten()
    }
}

fn is_full(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}
