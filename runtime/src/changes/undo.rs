//! Putting back what a deployment committed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::batch::{Batch, Item};
use super::content;
use super::dir::{Dir, if_present, split};
use super::ledger::{Ledger, Stage, find_kept};
use super::locks::{self, Locks};
use super::named::named;
use super::node::{Entry, Node, Shown};
use super::record::Record;
use super::units::Occasion;
use crate::files;
use crate::model::DeploymentId;
use crate::paths::Paths;

/// What to do about paths that have changed since the commit.
#[derive(Clone, Copy, PartialEq)]
pub enum LaterChanges {
    Refuse,
    Overwrite,
}

/// What was put back.
pub struct Undone {
    pub paths: usize,
    pub units: Vec<String>,
}

pub fn undo(id: &DeploymentId, later: LaterChanges, paths: &Paths) -> Result<Undone> {
    let ledger = Ledger::lock(paths)?;
    let mut record = find_kept(id, paths)?;
    let batches = record.batches()?;
    let changed: Vec<PathBuf> = batches.iter().flat_map(Batch::paths).map(PathBuf::from).collect();
    let _packages = Locks::of_packages(&changed, paths, &|| false)?;

    let items = batches.iter().flat_map(|batch| &batch.steps).flat_map(|step| step.items());
    let (mut first, mut last) = (BTreeMap::new(), BTreeMap::new());
    for item in items {
        first.entry(item.path.as_path()).or_insert(item);
        last.insert(item.path.as_path(), item);
    }
    require_originals(&record, &batches, &last)?;
    if later == LaterChanges::Refuse {
        require_as_committed(id, &first, &last, paths)?;
    }

    let undone = Undone { paths: last.len(), units: record.notes.units.names() };
    if record.notes.units.note_boot() {
        record.save_notes()?;
    }
    // From here on, recovery finishes it.
    let kept = record.dir.clone();
    ledger.move_to(Stage::Undoing, &mut record)?;
    files::sync_parent(&record.dir).and_then(|()| files::sync_parent(&kept))?;
    ledger.go_back(record, Occasion::Undo)?;
    Ok(undone)
}

/// An undo that cannot be finished is not begun.
fn require_originals(
    record: &Record,
    batches: &[Batch],
    changed: &BTreeMap<&Path, &Item>,
) -> Result<()> {
    for batch in batches {
        record.require_stores(batch)?;
        for (index, step) in batch.steps.iter().enumerate() {
            let Some(store) = step.store(record.stores()) else { continue };
            let path = step.top.path.as_path();
            ensure!(
                step.is_taken(store, &batch.slot(index))?,
                "the original of {} is no longer kept, so nothing was undone",
                Shown(path)
            );
            let parent = split(path).0;
            let is_made_again = changed
                .get(parent)
                .is_some_and(|item| !item.new.as_ref().is_some_and(Node::is_dir));
            ensure!(
                step.top.old.is_none() || is_made_again || if_present(Dir::open(parent))?.is_some(),
                "{} is no longer a directory, so nothing was undone; make it again",
                Shown(parent)
            );
        }
    }
    Ok(())
}

fn require_as_committed(
    id: &DeploymentId,
    first: &BTreeMap<&Path, &Item>,
    last: &BTreeMap<&Path, &Item>,
    paths: &Paths,
) -> Result<()> {
    let is_dir = |node: &Option<Node>| node.as_ref().is_some_and(Node::is_dir);
    let lock_files = locks::all_files(paths);
    let mut changed: Vec<PathBuf> = Vec::new();
    for (path, item) in last {
        let failed = || format!("failed to read {}", Shown(path));
        if !is_as_committed(item).with_context(failed)? {
            changed.push(path.into());
        } else if is_dir(&item.new) && !is_dir(&first[path].old) {
            // The directory will go, and with it whatever has been put there since.
            let names = Dir::open(path).and_then(|dir| dir.names()).with_context(failed)?;
            let inside = names.into_iter().map(|name| path.join(name));
            changed.extend(
                inside.filter(|one| !last.contains_key(&**one) && !lock_files.contains(one)),
            );
        }
    }
    if changed.is_empty() {
        return Ok(());
    }
    bail!(
        "these paths have changed since {id} ran, so nothing was undone:{}\nUndo later \
         deployments first, or lose those changes with: heatshield undo {id} --force",
        named(changed.iter().map(|path| Shown(path))),
    )
}

/// It goes by content and not by times, so that undoing a later deployment makes it true again.
fn is_as_committed(item: &Item) -> io::Result<bool> {
    let (parent, name) = split(item.path.as_path());
    let Some(parent) = if_present(Dir::open(parent))? else {
        return Ok(item.new.is_none());
    };
    let now = Entry::read(&parent, name)?.map(|entry| entry.node);
    Ok(now == item.new
        && (item.digest.is_none() || item.digest == Some(content::digest(&parent.file(name)?)?)))
}
