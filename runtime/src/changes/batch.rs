//! What one checkpoint or commit does, as it is stored, and doing that in either direction.
//!
//! Each step exchanges a path with a slot in a store on the same file system. Before the step the
//! slot holds the new file or tree, and after it the original. So what a slot holds tells whether
//! its step was taken, and going back needs no space.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use super::dir::{Dir, Flush, if_present, split};
use super::node::{Bytes, Node, Shown};

#[derive(Debug, Deserialize, Serialize)]
pub struct Batch {
    pub version: u32,
    pub number: usize,
    pub steps: Vec<Step>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Step {
    /// The index of the record's store. A directory that is changed in place has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<usize>,
    /// The original's inode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inode: Option<u64>,
    #[serde(flatten)]
    pub top: Item,
    /// What is inside a directory that comes or goes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<Item>,
}

/// One changed path.
#[derive(Debug, Deserialize, Serialize)]
pub struct Item {
    pub path: Bytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Node>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<Node>,
    /// Of a new file's content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Where the record's file of texts has that content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text_at: Option<u64>,
}

/// A record's stores, in order. One that lay in memory is `None` after a reboot.
pub type Stores = [Option<Dir>];

impl Batch {
    pub fn slot(&self, step: usize) -> OsString {
        format!("{}.{step}", self.number).into()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> + Clone {
        self.steps.iter().map(|step| step.top.path.as_path())
    }

    /// Takes every step, and waits for the disk.
    pub fn apply(&self, stores: &Stores) -> Result<()> {
        for (index, step) in self.steps.iter().enumerate() {
            let taken = step.take(step.store(stores), &self.slot(index));
            taken
                .with_context(|| format!("failed to change {}", Shown(step.top.path.as_path())))?;
        }
        self.flush(stores)
    }

    /// Reverses the steps that were taken, and waits for the disk. It can be repeated after a
    /// crash. One step that fails does not stop the others.
    pub fn revert(&self, stores: &Stores) -> Result<()> {
        let mut outcome = Ok(());
        for (index, step) in self.steps.iter().enumerate().rev() {
            let reverted = step.revert(step.store(stores), &self.slot(index));
            let failed = || format!("failed to put back {}", Shown(step.top.path.as_path()));
            outcome = outcome.and(reverted.with_context(failed));
        }
        outcome.and(self.flush(stores))
    }

    fn flush(&self, stores: &Stores) -> Result<()> {
        let changed = self.steps.iter().map(|step| {
            let path = step.top.path.as_path();
            if step.store.is_some() { split(path).0 } else { path }
        });
        let flush = || {
            let mut flush = Flush::default();
            for path in BTreeSet::from_iter(changed) {
                if let Some(dir) = if_present(Dir::open(path))? {
                    flush.add(dir.into_file())?;
                }
            }
            for store in stores.iter().flatten() {
                flush.add(store.dir(".")?.into_file())?;
            }
            flush.wait()
        };
        flush().context("failed to write the changes to disk")
    }
}

impl Step {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        [&self.top].into_iter().chain(&self.inside)
    }

    pub fn store<'a>(&self, stores: &'a Stores) -> Option<&'a Dir> {
        stores.get(self.store?)?.as_ref()
    }

    pub fn is_taken(&self, store: &Dir, slot: &OsString) -> io::Result<bool> {
        Ok(store.stat(slot)?.map(|stat| stat.inode) == self.inode)
    }

    fn take(&self, store: Option<&Dir>, slot: &OsString) -> io::Result<()> {
        let Item { path, old, new, .. } = &self.top;
        let Some(store) = store else {
            return new.iter().try_for_each(|new| new.impose(Dir::open(path.as_path())?));
        };
        let (parent, name) = split(path.as_path());
        let parent = Dir::open(parent)?;
        Ok(match (old, new) {
            (None, _) => renameat_with(store, slot, parent, name, RenameFlags::NOREPLACE),
            (_, None) => renameat_with(parent, name, store, slot, RenameFlags::NOREPLACE),
            _ => renameat_with(store, slot, parent, name, RenameFlags::EXCHANGE),
        }?)
    }

    /// Whatever is at the path by now moves to the slot.
    fn revert(&self, store: Option<&Dir>, slot: &OsString) -> io::Result<()> {
        let Item { path, old, .. } = &self.top;
        if self.store.is_none() {
            let dir = if_present(Dir::open(path.as_path()))?;
            return old.iter().zip(dir).try_for_each(|(old, dir)| old.impose(dir));
        }
        let Some(store) = store else {
            return Ok(());
        };
        if !self.is_taken(store, slot)? {
            return Ok(());
        }
        let (parent, name) = split(path.as_path());
        let parent = match old {
            Some(_) => Some(Dir::open(parent)?),
            None => if_present(Dir::open(parent))?,
        };
        let Some(parent) = parent else {
            return Ok(());
        };
        Ok(match (old, parent.stat(name)?) {
            (None, None) => Ok(()),
            (None, Some(_)) => renameat_with(parent, name, store, slot, RenameFlags::NOREPLACE),
            (Some(_), None) => renameat_with(store, slot, parent, name, RenameFlags::NOREPLACE),
            (Some(_), Some(_)) => renameat_with(store, slot, parent, name, RenameFlags::EXCHANGE),
        }?)
    }
}
