//! All records of changes. The directory that a record lies in says what is to become of it.
//!
//! ```text
//!         result.json, and the journal has the result           `undo`
//!  open ───────────────────────────────────────────▶ kept ───────────────▶ undoing
//!    │ no result.json: rolled back                     │ over the bound       │ put back
//!    └───────────────────────────────────────────────▶ trash ◀────────────────┘
//! ```
//!
//! A rollback that took other people's writes off the machine ends in `displaced` instead of
//! `trash`, and stays there.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use tracing::warn;

use super::dir::split;
use super::displaced::{Displaced, set_aside};
use super::history::time;
use super::locks::Locks;
use super::node::Shown;
use super::record::{Record, parse_name};
use super::scan::Change;
use super::units::Occasion;
use crate::files;
use crate::model::{DeploymentId, Outcome};
use crate::paths::Paths;

/// The bound on what is kept for undo. The newest record stays whatever its size.
const KEPT_COUNT: usize = 50;
const KEPT_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub enum Stage {
    Open,
    Kept,
    Undoing,
    Displaced,
    Trash,
}

/// The sole right to change the records, and so the machine.
pub struct Ledger {
    pub paths: Paths,
    _lock: File,
}

/// What recovery did about one deployment.
pub enum Recovered {
    /// Its changes are real. Without a result, it asked for a reboot.
    Committed(Option<Outcome>),
    RolledBack(Displaced),
    Undone,
    /// The machine may have some of its changes. The next recovery tries again.
    Failed(anyhow::Error),
}

fn dir_of(stage: Stage, paths: &Paths) -> PathBuf {
    paths.state("changes").join(match stage {
        Stage::Open => "open",
        Stage::Kept => "kept",
        Stage::Undoing => "undoing",
        Stage::Displaced => "displaced",
        Stage::Trash => "trash",
    })
}

/// Oldest first.
pub fn list(stage: Stage, paths: &Paths) -> Result<Vec<PathBuf>> {
    let mut found = files::list(&dir_of(stage, paths))?;
    found.retain(|dir| parse_name(dir).is_some());
    Ok(found)
}

/// The deployments whose changes are kept, oldest first.
pub fn kept(paths: &Paths) -> Result<Vec<DeploymentId>> {
    Ok(list(Stage::Kept, paths)?.iter().filter_map(|dir| Some(parse_name(dir)?.1)).collect())
}

/// What a deployment's latest run that changed anything has changed.
pub fn find_kept(id: &DeploymentId, paths: &Paths) -> Result<Record> {
    let is_its = |dir: &PathBuf| parse_name(dir).is_some_and(|(_, found)| found == *id);
    let Some(dir) = list(Stage::Kept, paths)?.into_iter().rfind(is_its) else {
        bail!(
            "no changes of {id} are kept: it committed none, they were undone, or later ones took \
             their place (the last {KEPT_COUNT} are kept, up to {} GiB)",
            KEPT_BYTES >> 30
        );
    };
    Record::open(dir)
}

/// Whether a deployment has changes that are neither kept nor put back.
pub fn is_unsettled(id: &DeploymentId, paths: &Paths) -> bool {
    let is_its = |dir: &PathBuf| parse_name(dir).is_some_and(|(_, found)| found == *id);
    list(Stage::Open, paths).is_ok_and(|open| open.iter().any(is_its))
}

/// Finishes whatever a crash left halfway. `report` must store a committed result durably.
pub fn recover(
    paths: &Paths,
    report: &mut dyn FnMut(&DeploymentId, Recovered) -> Result<()>,
) -> Result<()> {
    let left = [Stage::Open, Stage::Undoing, Stage::Trash].map(|stage| list(stage, paths));
    if left.iter().all(|found| found.as_ref().is_ok_and(Vec::is_empty)) {
        return Ok(());
    }
    let ledger = Ledger::lock(paths)?;
    for stage in [Stage::Undoing, Stage::Open] {
        for dir in list(stage, paths)?.into_iter().rev() {
            let Some((_, id)) = parse_name(&dir) else { continue };
            let finished =
                Record::open(dir).and_then(|record| match (stage, record.committed()?) {
                    (Stage::Open, Some(committed)) => {
                        report(&id, Recovered::Committed(committed.outcome))?;
                        ledger.keep(record)
                    }
                    (Stage::Open, None) => {
                        let displaced = ledger.go_back(record, Occasion::Rollback)?;
                        report(&id, Recovered::RolledBack(displaced))
                    }
                    _ => {
                        ledger.go_back(record, Occasion::Undo)?;
                        report(&id, Recovered::Undone)
                    }
                });
            if let Err(error) = finished {
                report(&id, Recovered::Failed(error))?;
            }
        }
    }
    ledger.empty_trash();
    Ok(())
}

impl Ledger {
    /// Waits for whoever has it.
    pub fn lock(paths: &Paths) -> Result<Self> {
        let top = paths.state("changes");
        if !dir_of(Stage::Trash, paths).exists() {
            files::create_dir(&top, 0o700)?;
            for stage in [Stage::Open, Stage::Kept, Stage::Undoing, Stage::Displaced, Stage::Trash]
            {
                files::create_dir(&dir_of(stage, paths), 0o700)?;
            }
            top.ancestors().take(3).try_for_each(|dir| File::open(dir)?.sync_all())?;
        }
        let lock = File::open(&top).and_then(|file| file.lock().map(|()| file));
        let lock = lock.with_context(|| format!("failed to lock {}", top.display()))?;
        Ok(Self { paths: paths.clone(), _lock: lock })
    }

    pub fn open(&self, id: &DeploymentId) -> Result<Record> {
        // The time makes a name unique among roots that share a file system. It may go backwards.
        let all = [list(Stage::Kept, &self.paths)?, list(Stage::Open, &self.paths)?].concat();
        let next = all.iter().filter_map(|dir| Some(parse_name(dir)?.0.saturating_add(1))).max();
        let sequence = next.unwrap_or(0).max((time(SystemTime::now()) / 1000) as u64);
        let dir = dir_of(Stage::Open, &self.paths).join(format!("{sequence:020}-{id}"));
        Record::create(dir)
    }

    /// Recovery will yet put back the paths of a rollback that failed, over whatever is there.
    pub fn require_settled(&self, changes: &[Change], own: &Record) -> Result<()> {
        let all = [list(Stage::Open, &self.paths)?, list(Stage::Undoing, &self.paths)?].concat();
        for dir in all.into_iter().filter(|dir| *dir != own.dir) {
            let batches = Record::open(dir.clone()).and_then(|record| record.batches());
            let batches = batches.unwrap_or_default();
            let paths: HashSet<&Path> = batches.iter().flat_map(|batch| batch.paths()).collect();
            let is_shared = |change: &&Change| change.path.ancestors().any(|up| paths.contains(up));
            if let Some(change) = changes.iter().find(is_shared) {
                bail!(
                    "{} is still to be put back after another deployment; run `heatshield recover` \
                     for the cause, or remove {} to give up on that",
                    Shown(&change.path),
                    dir.display()
                );
            }
        }
        Ok(())
    }

    pub fn move_to(&self, stage: Stage, record: &mut Record) -> Result<()> {
        let to = dir_of(stage, &self.paths).join(split(&record.dir).1);
        fs::rename(&record.dir, &to)
            .with_context(|| format!("failed to move {}", record.dir.display()))?;
        record.dir = to;
        Ok(())
    }

    /// Keeps a committed record for undo, and evicts the oldest ones.
    pub fn keep(&self, mut record: Record) -> Result<()> {
        self.move_to(Stage::Kept, &mut record)?;
        let mut total = 0;
        for (index, dir) in list(Stage::Kept, &self.paths)?.into_iter().rev().enumerate() {
            let size = fs::read_to_string(dir.join("size")).ok().and_then(|size| size.parse().ok());
            total = size.unwrap_or(0_u64).saturating_add(total);
            if index > 0 && (index >= KEPT_COUNT || total > KEPT_BYTES) {
                let moved =
                    Record::open(dir).and_then(|mut old| self.move_to(Stage::Trash, &mut old));
                moved.unwrap_or_else(|error| warn!("{error:#}"));
            }
        }
        self.empty_trash();
        Ok(())
    }

    /// Puts back a record's files and units, and removes it. It can be repeated after a crash.
    pub fn go_back(&self, mut record: Record, occasion: Occasion) -> Result<Displaced> {
        let batches = record.batches()?;
        batches.iter().try_for_each(|batch| record.require_stores(batch))?;
        let mut units = Ok(());
        if record.notes.units.has_any_to_withdraw() {
            units = record.notes.units.withdraw();
            // On a full disk the files must still go back.
            record.save_notes().unwrap_or_else(|error| warn!("{error:#}"));
        }
        for batch in batches.iter().rev() {
            let _accounts = Locks::of_accounts(batch.paths(), &self.paths)?;
            batch.revert(record.stores())?;
            // An undo has compared the paths already, or was told to lose what differs.
            if matches!(occasion, Occasion::Rollback) {
                set_aside(batch, record.stores())?;
            }
            record.remove_batch(batch)?;
        }
        // A unit that will not start is reported once. Trying at every pass would not mend it.
        let units = units.and(record.notes.units.restore(occasion));
        let displaced = self.discard(record)?;
        match units {
            Ok(()) => Ok(displaced),
            Err(error) => bail!("the files are back, but a unit is not: {error:#}{displaced}"),
        }
    }

    /// Removes a record whose batches are all reverted, but for what its rollback displaced.
    fn discard(&self, mut record: Record) -> Result<Displaced> {
        if record.displaced()?.is_empty() {
            self.move_to(Stage::Trash, &mut record)?;
            self.empty_trash();
            return Ok(Displaced::default());
        }
        files::create_dir(&dir_of(Stage::Displaced, &self.paths), 0o700)?;
        self.move_to(Stage::Displaced, &mut record)?;
        record.remove_all_but_displaced().unwrap_or_else(|error| warn!("{error:#}"));
        record.displaced().map(Displaced)
    }

    fn empty_trash(&self) {
        for dir in list(Stage::Trash, &self.paths).unwrap_or_default() {
            Record::open(dir).and_then(Record::remove).unwrap_or_else(|error| warn!("{error:#}"));
        }
    }
}
