//! Whether a deployment does the same under a suggested table as with all that it asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Prediction;
use super::table::ROOTS_CACHE;
use crate::changes::{ChangeKind, Shown};

pub struct Mismatch {
    pub how: String,
    /// The same paths change, and one of them comes out differently.
    pub is_of_content: bool,
}

/// `control` is another run like `first`. What differs between those two is chance, such as a new
/// key or a temporary name, and is excused.
pub fn compare(
    first: &Prediction,
    checked: &Prediction,
    control: Option<&Prediction>,
) -> Option<Mismatch> {
    let mismatch = |how: String, is_of_content| {
        Some(Mismatch { how: format!("{} {how}", first.name()), is_of_content })
    };
    if first.report.status != checked.report.status {
        return mismatch(checked.summary(), false);
    }
    // A narrow copy may be unable to make these, but systemd makes them under any table.
    let by_systemd = first.changes.iter().chain(&checked.changes).filter(|it| it.is_by_systemd);
    let by_systemd = BTreeSet::from_iter(by_systemd.map(|change| change.path.as_path()));
    let [before, after, control] = [first, checked, control.unwrap_or(first)].map(|run| {
        let mut changes = changes_of(run);
        changes.retain(|(path, _), _| !by_systemd.contains(path));
        changes
    });
    let lost = Vec::from_iter(before.keys().filter(|change| !after.contains_key(change)));
    if let Some((path, _)) = lost.iter().find(|change| control.contains_key(change)) {
        return mismatch(format!("does not change {}", Shown(path)), false);
    }
    let new = Vec::from_iter(after.keys().filter(|change| !before.contains_key(change)));
    if new.len() != lost.len() {
        let (path, _) = new.first().or(lost.first())?;
        return mismatch(format!("changes other paths, such as {}", Shown(path)), false);
    }
    if BTreeSet::from_iter(&first.services) != BTreeSet::from_iter(&checked.services) {
        return mismatch("makes other calls of systemctl".into(), false);
    }
    let ((path, _), _) = before.iter().find(|(change, made)| {
        control.get(change) == Some(made) && after.get(change).is_some_and(|now| now != *made)
    })?;
    mismatch(format!("leaves another content, mode or owner at {}", Shown(path)), true)
}

/// Each with what it leaves there. What is scratch under one table and not another is left out.
fn changes_of(prediction: &Prediction) -> BTreeMap<(&Path, ChangeKind), Option<&String>> {
    let changes = prediction.changes.iter().filter(|change| !change.is_scratch_unless_granted);
    let changes = changes.filter(|change| !change.path.starts_with(ROOTS_CACHE));
    let made = |path| prediction.needs.fingerprints.get(path);
    changes.map(|change| ((change.path.as_path(), change.kind), made(&change.path))).collect()
}
