//! One run's changes, from its first checkpoint until they are committed or rolled back.

use std::io;
use std::process::Command;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use tracing::warn;

use super::Layout;
use super::check::{Objection, Objections, PrivilegedFiles, Reason, check};
use super::dir::{Dir, Flush, Stat, Time, if_present, split};
use super::displaced::Displaced;
use super::history::{History, time};
use super::ledger::Ledger;
use super::locks::Locks;
use super::node::Shown;
use super::places::Places;
use super::record::Record;
use super::scan::{Change, Scan, scan};
use super::stage::stage;
use super::units::Occasion;
use crate::capability::services::Call;
use crate::model::{DeploymentId, Outcome};
use crate::paths::Paths;
use crate::policy::Grant;

/// If this is dropped unfinished, as in a crash, the next recovery rolls it back.
pub struct Transaction {
    paths: Paths,
    id: DeploymentId,
    privileged: PrivilegedFiles,
    history: History,
    /// Nothing is stored until there is something to put back.
    open: Option<(Ledger, Record)>,
    /// The bytes that the originals take.
    size: u64,
    _packages: Locks,
}

impl Transaction {
    /// Waits for the package databases that the grant covers, so it comes before the copy is made.
    pub fn begin(
        id: &DeploymentId,
        grant: &Grant,
        paths: &Paths,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Self> {
        Ok(Self {
            _packages: Locks::of_packages(&grant.files.write, paths, gives_up)?,
            paths: paths.clone(),
            id: id.clone(),
            privileged: PrivilegedFiles::of(grant),
            history: History::default(),
            open: None,
            size: 0,
        })
    }

    /// Applies what has changed since the last checkpoint. No process of the run may be running.
    /// After an error, which may be [`Objections`], the transaction is to be rolled back.
    pub fn apply(&mut self, layout: &Layout) -> Result<()> {
        self.apply_changes(layout).map(drop)
    }

    /// Like [`apply`](Self::apply), for a run that will go on.
    pub fn checkpoint(&mut self, layout: &Layout) -> Result<()> {
        for change in self.apply_changes(layout)? {
            let (parent, name) = split(&change.path);
            if let Some(parent) = if_present(Dir::open(parent))? {
                parent.stat(name)?.inspect(|stat| self.history.note_ours(stat));
            }
        }
        self.note_originals()?;
        wait_for_new_timestamps();
        Ok(())
    }

    fn apply_changes(&mut self, layout: &Layout) -> Result<Vec<Change>> {
        let places = Places::new(layout, &self.paths);
        let Scan { changes, snapshot, .. } = scan(layout, &places, &self.history)?;
        check(&changes, &places, self.privileged)?;
        self.history.applied = snapshot;
        if changes.is_empty() {
            return Ok(changes);
        }
        let (ledger, record) = self.open()?;
        ledger.require_settled(&changes, record)?;
        let mut flush = Flush::default();
        let batch = stage(&changes, layout, record, &mut flush)?;
        let _accounts = Locks::of_accounts(batch.paths(), &ledger.paths)?;
        record.add_batch(&batch, flush)?;
        require_as_scanned(&changes)?;
        batch.apply(record.stores())?;
        let originals = changes.iter().filter_map(|change| change.old.as_ref());
        self.size += originals.map(|old| old.stat.allocated).sum::<u64>();
        Ok(changes)
    }

    /// Moving an original changes the ctime that its other hard links show.
    fn note_originals(&mut self) -> Result<()> {
        for store in self.open.iter().flat_map(|(_, record)| record.stores()).flatten() {
            let newest = self.open.as_ref().map_or(0, |(_, record)| record.batch_count());
            let prefix = format!("{}.", newest.saturating_sub(1));
            for name in store.names()? {
                if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
                    let linked = store.stat(&name)?.filter(|stat| stat.links > 1);
                    linked.inspect(|stat| self.history.note_ours(stat));
                }
            }
        }
        Ok(())
    }

    fn open(&mut self) -> Result<(&Ledger, &mut Record)> {
        let opened = match self.open.take() {
            Some(opened) => opened,
            None => {
                let ledger = Ledger::lock(&self.paths)?;
                let record = ledger.open(&self.id)?;
                (ledger, record)
            }
        };
        let (ledger, record) = self.open.insert(opened);
        Ok((ledger, record))
    }

    /// Stores how to go back from a call that changes units, and has `run` carry it out.
    pub fn change_units<T>(&mut self, call: &Call, run: impl FnOnce(Command) -> T) -> Result<T> {
        let (_, record) = self.open()?;
        if record.notes.units.note(call)? {
            record.save_notes()?;
        }
        // Files are stamped by a clock that lags a little.
        let began = SystemTime::now() - Duration::from_nanos(lag() as u64);
        let ran = run(super::units::systemctl(call.arguments()));
        self.history.note_call(began);
        wait_for_new_timestamps();
        Ok(ran)
    }

    /// Records the commit and the result in one write. After an error, roll back.
    pub fn commit(&self, outcome: Option<&Outcome>) -> Result<()> {
        self.open.as_ref().map_or(Ok(()), |(_, record)| record.commit(outcome.cloned(), self.size))
    }

    /// Whether anything has been applied, or any unit changed.
    pub fn has_changes(&self) -> bool {
        self.open.is_some()
    }

    /// Ends a committed transaction, once the journal has its result on disk.
    pub fn keep(self) {
        if let Some((ledger, record)) = self.open {
            ledger.keep(record).unwrap_or_else(|error| warn!("{error:#}"));
        }
    }

    pub fn roll_back(self) -> Result<Displaced> {
        let Some((ledger, record)) = self.open else {
            return Ok(Displaced::default());
        };
        record.retract()?;
        ledger.go_back(record, Occasion::Rollback)
    }
}

/// Staging takes time, in which someone else may have changed a path.
fn require_as_scanned(changes: &[Change]) -> Result<()> {
    let stamp = |stat: &Stat| (stat.inode, stat.changed);
    let mut contested = Vec::new();
    for change in changes.iter().filter(|change| !change.is_in_place()) {
        let Some(old) = &change.old else { continue };
        let (parent, name) = split(&change.path);
        let now: io::Result<_> = Dir::open(parent).and_then(|parent| parent.stat(name));
        let now = now.with_context(|| format!("failed to change {}", Shown(&change.path)))?;
        if now.as_ref().map(stamp) != Some(stamp(&old.stat)) {
            let (path, is_dir) = (change.path.clone(), old.node.is_dir());
            contested.push(Objection { reason: Reason::Contested, path, is_dir });
        }
    }
    if contested.is_empty() { Ok(()) } else { Err(Objections(contested).into()) }
}

/// How far the clock that stamps files is behind.
fn lag() -> Time {
    let coarse = clock_gettime(ClockId::RealtimeCoarse);
    let coarse = Time::from(coarse.tv_sec) * 1_000_000_000 + Time::from(coarse.tv_nsec);
    (time(SystemTime::now()) - coarse).max(0)
}

/// A write within the same tick of that clock would leave a file's ctime as it is, and be missed.
fn wait_for_new_timestamps() {
    let tick = clock_gettime(ClockId::RealtimeCoarse);
    while clock_gettime(ClockId::RealtimeCoarse) == tick {
        thread::sleep(Duration::from_micros(500));
    }
}
