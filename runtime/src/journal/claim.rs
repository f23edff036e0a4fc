//! The sole right to change one deployment's state, and each change that it allows.
//!
//! The order of the writes is what makes the answers true. A record without a marker reads as
//! done, and one without a result as interrupted, so each is on disk before the record appears.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::disk::{Guard, Wait};
use super::reserve::Slot;
use super::{Journal, Marker, State};
use crate::model::{Deployment, DeploymentId, Outcome, json};
use crate::sandbox::Trace;

/// It is a lock on the deployment's marker, so it ends with the process that holds it.
pub struct Claim {
    pub(super) journal: Journal,
    pub(super) id: DeploymentId,
    /// `None` if the deployment is done. An error says why no marker could be made.
    lock: io::Result<Option<Guard>>,
}

/// How much of a result the journal has taken. Either way, the deployment never runs again.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Whole,
    /// There was no room for the result itself, so only this process has it.
    OnlyThatItEnded,
}

impl Journal {
    /// Waits until no other process holds the claim.
    pub fn claim(&self, id: &DeploymentId) -> Claim {
        Claim { journal: self.clone(), id: id.clone(), lock: self.lock_marker(id, Wait::Yes) }
    }

    /// `None` if another process holds the claim.
    pub fn try_claim(&self, id: &DeploymentId) -> Option<Claim> {
        match self.lock_marker(id, Wait::No) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            lock => Some(Claim { journal: self.clone(), id: id.clone(), lock }),
        }
    }

    fn lock_marker(&self, id: &DeploymentId, wait: Wait) -> io::Result<Option<Guard>> {
        let (disk, marker) = (&self.disk, self.marker_path(id));
        loop {
            match disk.lock(&marker, wait) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                locked => return locked.map(Some),
            }
            // Beside a record, a new marker would make a finished deployment unfinished.
            if disk.exists(&self.record_path(id))? {
                return Ok(None);
            }
            disk.create_dir(&self.unfinished)?;
            disk.create(&marker)?;
        }
    }
}

impl Claim {
    /// It is never `Running`, since the claim is ours.
    pub fn state(&self) -> State {
        use ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        match (&self.lock, self.journal.stored_state(&self.id)) {
            // Where no marker can be made, nobody else holds one either.
            (Err(error), state @ State::Unsent(_))
                if matches!(error.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem) =>
            {
                state
            }
            // Without the lock we cannot tell whether someone else is running it, or has its result.
            (Err(error), State::Interrupted(_) | State::Rebooting(_) | State::Unsent(_)) => {
                State::Unknown(format!("failed to lock the journal of {}: {error}", self.id))
            }
            (_, state) => state,
        }
    }

    /// Durably notes that the hook is about to run.
    pub fn start(&self, deployment: &Deployment, reboots: u32) -> Result<()> {
        let (disk, marker) = (&self.journal.disk, Marker { reboots, ..Marker::default() });
        let start = || {
            self.check_lock()?;
            let is_new = self.clear_earlier_run()?;
            if self.journal.marker(&self.id) != marker {
                self.write_marker(&marker)?;
                disk.sync(&self.journal.marker_path(&self.id))?;
            }
            // A record that is there stays, since a request to cancel is a lock on it.
            if is_new {
                self.write_record(json::indented(&deployment.document, 2).as_bytes())?;
            }
            disk.sync(&self.journal.deployed)
        };
        start().with_context(|| format!("failed to write in {}", self.journal.deployed.display()))
    }

    /// It need not be durable, since no process outlives a power cut.
    pub fn note_trace(&self, trace: &Trace) {
        let marker = Marker { trace: Some(trace.clone()), ..self.journal.marker(&self.id) };
        let _ = self.write_marker(&marker);
    }

    pub fn note_reboot(&self, reboots: u32) -> Result<()> {
        let (path, boot_id) = (self.journal.marker_path(&self.id), self.journal.boot_id());
        self.write_marker(&Marker { reboots, rebooting: true, boot_id, ..Marker::default() })
            .and_then(|()| self.journal.disk.sync(&path))
            .with_context(|| format!("failed to write {}", path.display()))
    }

    /// Stores the deployment's result, whether or not its hook ran. After an error it may still
    /// count as it did before. Delivery calls [`flush`](Self::flush), so the pass need not wait.
    pub fn answer(&self, deployment: &Deployment, outcome: &Outcome) -> Result<Stored> {
        let result_path = self.journal.result_path(&self.id);
        let store = || {
            self.check_lock()?;
            let is_new = self.clear_earlier_run()?;
            let body = json::indented(&Value::Object(outcome.0.clone()), 2);
            let stored = match self.replace(&result_path, body.as_bytes()) {
                Ok(()) => Stored::Whole,
                Err(error) => {
                    tracing::warn!(deployment = %self.id, "its result could not be stored: {error}");
                    // An empty file takes no space.
                    self.journal.disk.create(&result_path)?;
                    Stored::OnlyThatItEnded
                }
            };
            if is_new {
                self.journal.disk.sync(&self.journal.deployed)?;
                let record = json::indented(&deployment.document, 2);
                self.write_record(record.as_bytes()).or_else(|_| self.write_empty_record())?;
            }
            Ok(stored)
        };
        let stored = store().or_else(|error: io::Error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                let reserved = self.journal.reserve(&self.id, Some(Slot::Unsent));
                reserved.map(|()| Stored::OnlyThatItEnded).map_err(|_| error)
            }
            _ => Err(error),
        });
        stored.with_context(|| format!("failed to write {}", result_path.display()))
    }

    /// Heat must not hear a result that a power cut could turn into something else.
    pub fn flush(&self) -> Result<()> {
        let flush = || match self.journal.slot(&self.id)? {
            Some(slot) => self.journal.reserve(&self.id, Some(slot)),
            None => self.journal.disk.sync(&self.journal.deployed),
        };
        flush().with_context(|| format!("failed to flush {}", self.journal.deployed.display()))
    }

    /// Notes why the result has not been delivered. Returns whether that is news.
    pub fn note_attempt(&self, note: impl FnOnce(&mut Marker)) -> bool {
        let old = self.journal.marker(&self.id);
        let mut new = old.clone();
        note(&mut new);
        if new != old && self.lock.is_ok() {
            let _ = self.write_marker(&new);
        }
        new.error != old.error
    }

    /// Nothing is left to do. If a crash undoes this, Heat ignores the second signal.
    pub fn settle(&self) -> io::Result<()> {
        match self.journal.slot(&self.id)? {
            Some(_) => self.journal.reserve(&self.id, Some(Slot::Sent)),
            None => self.remove(&self.journal.marker_path(&self.id)).map(drop),
        }
    }

    /// Like [`settle`](Self::settle), for a success that was sent from memory. It removes what stood
    /// in for the result, which would read as a failure.
    pub fn settle_unstored_success(&self) -> io::Result<()> {
        self.remove(&self.journal.marker_path(&self.id))?;
        self.journal.disk.sync(&self.journal.unfinished)?;
        self.remove(&self.journal.result_path(&self.id))?;
        // Without a record, the reserve is all that keeps the deployment from counting as new.
        if self.journal.slot(&self.id)?.is_some() && !self.is_unrecorded()? {
            self.journal.reserve(&self.id, None)?;
        }
        self.settle()
    }

    /// Makes the deployment new again. An approval was for the earlier run.
    pub fn forget(self) -> Result<()> {
        let removed = self.remove_hold_durably();
        removed.with_context(|| format!("failed to remove the hold on {}", self.id))?;
        self.remove_record()
    }

    pub(super) fn remove_record(&self) -> Result<()> {
        let record = self.journal.record_path(&self.id);
        let forget = || {
            self.remove(&record)?;
            self.journal.slot(&self.id)?.map_or(Ok(()), |_| self.journal.reserve(&self.id, None))
        };
        forget().with_context(|| format!("failed to remove {}", record.display()))
    }

    /// Moves what the reserve holds for this deployment into the journal's own files.
    pub(super) fn leave_reserve(&self) -> io::Result<()> {
        let (disk, Some(slot)) = (&self.journal.disk, self.journal.slot(&self.id)?) else {
            return Ok(());
        };
        self.check_lock()?;
        let is_new = self.clear_earlier_run()?;
        disk.create(&self.journal.result_path(&self.id))?;
        disk.sync(&self.journal.deployed)?;
        if is_new {
            self.write_empty_record()?;
            disk.sync(&self.journal.deployed)?;
        }
        if slot == Slot::Sent {
            self.remove(&self.journal.marker_path(&self.id))?;
        }
        self.journal.reserve(&self.id, None)
    }

    pub(super) fn check_lock(&self) -> io::Result<()> {
        self.lock
            .as_ref()
            .map(drop)
            .map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }

    fn is_unrecorded(&self) -> io::Result<bool> {
        self.journal.disk.exists(&self.journal.record_path(&self.id)).map(|exists| !exists)
    }

    /// Removes what is left of a run whose record is gone. Returns whether there is no record.
    fn clear_earlier_run(&self) -> io::Result<bool> {
        if !self.is_unrecorded()? {
            return Ok(false);
        }
        self.journal.disk.create_dir(&self.journal.deployed)?;
        // Without the flush, a power cut could bring the old result back beside the new record.
        if self.remove(&self.journal.result_path(&self.id))? {
            self.journal.disk.sync(&self.journal.deployed)?;
        }
        if self.journal.marker(&self.id) != Marker::default() {
            self.journal.disk.write(&self.journal.marker_path(&self.id), b"")?;
            self.journal.disk.sync(&self.journal.marker_path(&self.id))?;
        }
        Ok(true)
    }

    fn write_marker(&self, marker: &Marker) -> io::Result<()> {
        self.journal.disk.write(&self.journal.marker_path(&self.id), &serde_json::to_vec(marker)?)
    }

    /// Flushing the draft takes the marker along on most file systems, so the marker's own flush
    /// comes second, where it is free.
    fn write_record(&self, content: &[u8]) -> io::Result<()> {
        let (disk, record) = (&self.journal.disk, self.journal.record_path(&self.id));
        self.through_draft(&record, content, |draft| {
            disk.sync(&self.journal.unfinished)?;
            disk.rename(draft, &record)
        })
    }

    fn write_empty_record(&self) -> io::Result<()> {
        self.journal.disk.sync(&self.journal.unfinished)?;
        self.journal.disk.create(&self.journal.record_path(&self.id))
    }

    pub(super) fn replace(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        self.through_draft(file, content, |draft| self.journal.disk.rename(draft, file))
    }

    /// Puts `content` on disk under a hidden name, so that `publish` can give it its own at once.
    fn through_draft(
        &self,
        file: &Path,
        content: &[u8],
        publish: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let (disk, draft) = (&self.journal.disk, file.with_file_name(format!(".{}", self.id)));
        let written = disk.write(&draft, content).and_then(|()| disk.sync(&draft));
        written.and_then(|()| publish(&draft)).inspect_err(|_| _ = disk.remove(&draft))
    }

    /// Returns whether it was there.
    pub(super) fn remove(&self, file: &Path) -> io::Result<bool> {
        match self.journal.disk.remove(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }
}

impl Drop for Claim {
    /// A marker that was made only to be locked must not pile up.
    fn drop(&mut self) {
        let is_locked = matches!(self.lock, Ok(Some(_)));
        if is_locked && self.is_unrecorded().unwrap_or(false) {
            // The record may have been removed just now, and must not come back without its marker.
            if self.journal.disk.sync(&self.journal.deployed).is_ok() {
                let _ = self.journal.disk.remove(&self.journal.marker_path(&self.id));
            }
        }
    }
}
