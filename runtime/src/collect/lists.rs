//! The lists of deployments in the collected files, and where each came from.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{TRANSPORTS, cache};
use crate::model::{Deployment, Entry, document};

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
        match name.strip_suffix(".json").unwrap_or(&name) {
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

fn list_in(file: &Path) -> Option<(Source, Vec<Entry>)> {
    let source = Source::of(file)?;
    let Value::Array(listed) = document::read_json(file).ok()?.get_mut("deployments")?.take()
    else {
        return None;
    };
    Some((source, listed.into_iter().map(|one| Entry::from(&Deployment::new(one))).collect()))
}
