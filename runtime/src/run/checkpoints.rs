//! The checkpoints of a planned run. A real one applies the changes so far before each call that
//! changes a unit, so its grant must cover even the files that it removes again later.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::services::CHECKPOINT_LIMIT;
use crate::changes::{BySystemd, ChangedPath, Objections, Preview};
use crate::paths::Paths;
use crate::policy::Purpose;
use crate::sandbox::{Earlier, Sandbox};

#[derive(Clone)]
pub struct Checkpoints {
    earlier: Earlier,
    paths: Paths,
    count: usize,
    /// Each path as it was when it was first found changed.
    pub changes: BTreeMap<PathBuf, ChangedPath>,
    /// What a checkpoint refused, and a `write` grant would allow.
    pub ungranted: Vec<PathBuf>,
}

impl Checkpoints {
    pub fn new(earlier: Earlier, paths: Paths) -> Self {
        Self { earlier, paths, count: 0, changes: BTreeMap::new(), ungranted: Vec::new() }
    }

    pub(super) fn take(
        &mut self,
        sandbox: &Sandbox,
        by_systemd: &BySystemd,
    ) -> Result<(), Objections> {
        let (Some(layout), Some(real)) = (sandbox.layout(), &sandbox.spec.planned) else {
            return Ok(());
        };
        let is_wanted = real.purpose == Purpose::Discover || sandbox.spec.checks_changes();
        self.count += 1;
        if !is_wanted || self.count > CHECKPOINT_LIMIT {
            return Ok(());
        }
        // Nothing is applied, so the run is not frozen. If a process of it gets in the way of this
        // look, the one at its end still counts.
        let paths = &self.paths;
        let Ok(preview) = self.earlier.look(|| Preview::of(layout, &real.grant, paths, by_systemd))
        else {
            return Ok(());
        };
        if !sandbox.spec.checks_changes() {
            let all = preview.list().into_iter().chain(preview.linked());
            for change in all.filter(|change| !change.is_scratch && !change.is_by_systemd) {
                self.changes.entry(change.path.clone()).or_insert(change);
            }
            return Ok(());
        }
        let note = |objections: &Objections| {
            self.ungranted.extend(objections.grantable().map(PathBuf::from));
        };
        preview.check().inspect_err(note)
    }
}
