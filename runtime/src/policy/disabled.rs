//! `hook disable`: an empty file in `policy.d` that stops one group.
//!
//! Removing the group's table would not do. A native hook is root without one, and a pattern's table
//! or an earlier file's would take its place.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Policy;
use crate::files;
use crate::model::Group;
use crate::paths::Paths;

/// Not plain `.disabled`, which people add to a file's name to have it ignored.
const SUFFIX: &str = ".hook-disabled";

pub(super) fn find(paths: &Paths) -> Result<BTreeSet<Group>> {
    let group = |file: &PathBuf| file.file_name()?.to_str()?.strip_suffix(SUFFIX)?.parse().ok();
    Ok(files::list(&paths.policy_dir())?.iter().filter_map(group).collect())
}

impl Policy {
    pub fn disabling_file(paths: &Paths, group: &Group) -> PathBuf {
        paths.policy_dir().join(format!("{group}{SUFFIX}"))
    }

    pub fn disabled(&self) -> impl Iterator<Item = &Group> {
        self.disabled.iter()
    }

    pub fn is_disabled(&self, group: &Group) -> bool {
        self.disabled.contains(group)
    }

    /// Changes only this copy, and returns whether the group was disabled.
    pub fn suppose_enabled(&mut self, group: &Group) -> bool {
        self.disabled.remove(group)
    }

    pub(super) fn check_enabled(&self, group: &Group) -> Result<()> {
        ensure!(
            !self.is_disabled(group),
            "the group {group} is disabled on this server; to let it run: heatshield hook enable {group}"
        );
        Ok(())
    }
}
