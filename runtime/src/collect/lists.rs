//! The lists of deployments in the collected files, and where each came from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{TRANSPORTS, cache};
use crate::model::{Entry, Raw, document};

/// Where a list of deployments came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One of Heat's transports.
    Heat,
    /// The `local` collector, or a file that the caller named.
    Local,
    /// What cloud-init and cfn-init left, which says nothing of later changes.
    Boot,
}

impl Source {
    /// `None` for a file that has no say about deployments.
    pub fn of(file: &Path) -> Option<Self> {
        let name = cache::file_name(file);
        Self::of_key(name.strip_suffix(".json").unwrap_or(&name))
    }

    pub fn of_key(key: &str) -> Option<Self> {
        match key {
            "ec2" => None,
            "heat_local" | "cfn-init-data" | "last_metadata" => Some(Self::Boot),
            key if TRANSPORTS.contains(&key) => Some(Self::Heat),
            _ => Some(Self::Local),
        }
    }
}

/// The list that wins the merge, which is the last one.
pub fn entries(files: &[PathBuf]) -> Option<Vec<Entry>> {
    files.iter().rev().find_map(|file| list_in(file)).map(|(_, entries)| entries)
}

/// Each file's own whole list, in the order of merging.
pub fn lists(files: &[PathBuf]) -> Vec<(Source, Vec<Entry>)> {
    files.iter().filter_map(|file| list_in(file)).collect()
}

/// What became of Heat's list in the merge.
pub enum HeatsList {
    InForce,
    Absent,
    /// The list of a later file has replaced it, and lacks these entries.
    Hidden {
        by: String,
        entries: Vec<Entry>,
    },
}

pub fn heats_list(files: &[PathBuf]) -> HeatsList {
    let mut lists = files.iter().rev().filter_map(|file| Some((file, unparsed_list_in(file)?)));
    let (file, winner) = match lists.next() {
        None => return HeatsList::Absent,
        Some((_, (Source::Heat, _))) => return HeatsList::InForce,
        Some((file, (_, list))) => (file, list),
    };
    let Some((_, (_, heats))) = lists.find(|(_, (source, _))| *source == Source::Heat) else {
        return HeatsList::Absent;
    };
    let listed: HashSet<_> = Entry::list(&winner).into_iter().map(|entry| entry.id).collect();
    let mut entries = Entry::list(&heats);
    entries.retain(|entry| !listed.contains(&entry.id));
    HeatsList::Hidden { by: cache::file_name(file), entries }
}

fn list_in(file: &Path) -> Option<(Source, Vec<Entry>)> {
    unparsed_list_in(file).map(|(source, list)| (source, Entry::list(&list)))
}

fn unparsed_list_in(file: &Path) -> Option<(Source, Raw)> {
    Some((Source::of(file)?, super::source::list_in(&document::read_raw(file).ok()?)?))
}
