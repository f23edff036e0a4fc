//! The changes in a plan's copy that the machine's systemd makes in a real run, and that so take no
//! `write` grant.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::node::Kind;
use super::scan::Change;
use crate::capability::services::Made;

/// It is the word of a program in the copy.
#[derive(Clone, Default)]
pub struct BySystemd {
    /// What enabling and disabling units made or removed.
    pub links: BTreeSet<PathBuf>,
    /// What was made for the units that started.
    pub made: BTreeMap<PathBuf, Made>,
}

impl BySystemd {
    pub(super) fn covers(&self, change: &Change) -> bool {
        self.links.contains(&change.path) || self.is_as_made(change)
    }

    /// A script could claim that a change of its own is systemd's, to get it past its grant and into
    /// the plan of a later deployment. So only what a unit's start can make is believed.
    fn is_as_made(&self, change: &Change) -> bool {
        let (Some(made), None, Some(new)) = (self.made.get(&change.path), &change.old, &change.new)
        else {
            return false;
        };
        let node = &new.node;
        let is_of_kind = match &node.kind {
            Kind::Directory | Kind::File { size: 0 } => true,
            Kind::Link { target } => leads_to_private(&change.path, target.as_path()),
            _ => false,
        };
        is_of_kind
            && (node.mode, node.uid, node.gid) == (made.mode, made.uid, made.gid)
            && node.xattrs.is_empty()
            && !node.is_privileged()
    }
}

/// Such as `private/app` at `/var/lib/app`, for a unit with `DynamicUser`.
fn leads_to_private(link: &Path, target: &Path) -> bool {
    let down = PathBuf::from_iter(target.components().skip_while(|it| *it == Component::ParentDir));
    down.strip_prefix("private").is_ok_and(|name| link.ends_with(name))
}
