//! A refresh that has stopped at a held deployment. It is not repeated until that could help.

use std::path::PathBuf;

use crate::collect;
use crate::journal::Journal;
use crate::model::Entry;
use crate::paths::Paths;
use crate::policy::Policy;

/// The listed deployments that were held when the refresh ended.
pub struct Held(Vec<Entry>);

impl Held {
    pub fn among(files: &[PathBuf], paths: &Paths, journal: &Journal) -> Self {
        let (ids, mut listed) = (journal.holds(), collect::entries(files).unwrap_or_default());
        let policy = usable_policy(paths);
        listed.retain(|entry| ids.contains(&entry.id) && waits(entry, journal, policy.as_ref()));
        Self(listed)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of them has been approved or cancelled, or policy no longer holds it.
    pub fn is_released(&self, paths: &Paths, journal: &Journal) -> bool {
        let policy = usable_policy(paths);
        self.is_empty() || !self.0.iter().all(|entry| waits(entry, journal, policy.as_ref()))
    }
}

pub fn waits(entry: &Entry, journal: &Journal, policy: Option<&Policy>) -> bool {
    journal.is_held(&entry.open())
        && policy.is_none_or(|policy| !policy.waives_approval(&entry.kind))
}

/// A slip in editing the policy must not fail a deployment that can as well wait.
pub fn usable_policy(paths: &Paths) -> Option<Policy> {
    Policy::load(paths).ok().filter(|policy| policy.mistakes().next().is_none())
}
