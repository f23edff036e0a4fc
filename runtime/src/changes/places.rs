//! What a path is to a run, from its text alone.

use std::path::{Path, PathBuf};

use super::record::STORE_NAME;
use super::{Layout, locks};
use crate::paths::Paths;

/// Programs write files here in passing. Their directories count, since a service may need one.
pub const LOGS_AND_CACHES: [&str; 2] = ["/var/cache", "/var/log"];
/// It holds the answers that packages were configured with, so it is no cache.
const DEBCONF: &str = "/var/cache/debconf";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Granted,
    Outside,
    Hidden,
    StandIn,
    /// Changes here are dropped.
    Scratch,
}

pub struct Places<'a> {
    layout: &'a Layout,
    covered: Vec<PathBuf>,
    lock_files: Vec<PathBuf>,
    logs_and_caches: Vec<PathBuf>,
    debconf: Vec<PathBuf>,
}

impl<'a> Places<'a> {
    pub fn new(layout: &'a Layout, paths: &Paths) -> Self {
        Self {
            layout,
            covered: layout.layers.iter().map(|layer| layer.covers.clone()).collect(),
            lock_files: locks::all_files(paths),
            logs_and_caches: everywhere(&LOGS_AND_CACHES, paths),
            debconf: everywhere(&[DEBCONF], paths),
        }
    }

    /// Where lists overlap, the entry that names the path most closely counts.
    pub fn of(&self, path: &Path) -> Place {
        let closest = |list: &[PathBuf]| {
            let covering = list.iter().filter(|tree| path.starts_with(tree));
            covering.map(|tree| tree.components().count()).max()
        };
        let Layout { write, hidden, scratch, stand_ins, .. } = self.layout;
        let (granted, hidden, scratch) = (closest(write), closest(hidden), closest(scratch));
        // A `read` grant inside scratch has a layer of its own, and shows the machine's files.
        if scratch > granted && scratch >= hidden && scratch >= closest(&self.covered) {
            Place::Scratch
        } else if hidden > granted {
            Place::Hidden
        } else if granted.is_none() {
            Place::Outside
        } else if stand_ins.iter().any(|stand_in| stand_in == path) {
            Place::StandIn
        } else {
            Place::Granted
        }
    }

    /// Whether a path is left as it is even inside a grant. Replacing a lock file would let a second
    /// program lock the new one while the first holds the old.
    pub fn is_never_applied(&self, path: &Path) -> bool {
        path.ends_with(STORE_NAME) || self.lock_files.iter().any(|lock| lock == path)
    }

    pub fn is_log_or_cache(&self, path: &Path) -> bool {
        let is_in = |trees: &[PathBuf]| trees.iter().any(|tree| path.starts_with(tree));
        is_in(&self.logs_and_caches) && !is_in(&self.debconf)
    }

    /// Whether a grant is this path or lies below it.
    pub fn leads_to_grant(&self, path: &Path) -> bool {
        self.layout.write.iter().any(|grant| grant.starts_with(path))
    }

    pub fn is_above_grant(&self, path: &Path) -> bool {
        self.layout.write.iter().any(|grant| grant.starts_with(path) && grant != path)
    }

    pub fn leads_to_hidden(&self, path: &Path) -> bool {
        self.layout.hidden.iter().any(|hidden| hidden.starts_with(path) && hidden != path)
    }
}

/// Each location on the machine itself, and under a moved root.
pub fn everywhere(locations: &[&str], paths: &Paths) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> =
        locations.iter().flat_map(|one| [one.into(), paths.at(one)]).collect();
    all.dedup();
    all
}
