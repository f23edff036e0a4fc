//! One pass at a time.

use std::fs::{self, File, TryLockError};

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;

use super::Journal;
use crate::confine::tree;
use crate::files;

/// Held on the `deployed` directory itself, which takes no space on a full disk.
pub struct Lock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl Journal {
    /// Waits for any other pass to end. Only then may a started deployment count as interrupted.
    pub fn lock(&self) -> Result<Lock> {
        self.adopt_old_state()
            .with_context(|| format!("failed to move {}", self.old_deployed.display()))?;
        files::create_dir(&self.deployed, 0o700)?;
        // Without these, each deployment fails by itself, and Heat hears why.
        let _ =
            files::create_dir(&self.unfinished, 0o700).and(files::create_dir(&self.logs, 0o700));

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
        let _ = fs::write(holder, std::process::id().to_string());
        Ok(Lock(dir))
    }

    pub fn pass_is_running(&self) -> bool {
        files::is_locked(&self.deployed)
    }

    /// Copies, since /run is another file system, and renames last, so a crash leaves no half.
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
}
