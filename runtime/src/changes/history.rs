//! What earlier checkpoints of a run did. An upper layer stays as it is when it has been applied, so
//! this tells what is new in it, and tells our own changes to the machine from other people's.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use super::dir::{Stat, Time, Volume};
use super::node::{Entry, Node};

/// The entries of each directory of the upper layers, by the machine's path for it.
pub type Snapshot = HashMap<PathBuf, BTreeMap<OsString, Entry>>;

#[derive(Default)]
pub struct History {
    /// The upper layers at the last checkpoint.
    pub applied: Snapshot,
    /// The files that we made or moved, each with its ctime after that.
    ours: HashMap<(Volume, u64), Time>,
    /// When `systemctl` ran on the run's behalf.
    calls: Vec<RangeInclusive<Time>>,
}

/// Whether the run was shown what the machine has at a path now.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// The view was refreshed after each checkpoint.
    Refreshed,
    /// The seed is in the way, or the run's own entry at or above the path has been since a
    /// checkpoint.
    Covered,
}

pub fn time(at: SystemTime) -> Time {
    at.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as Time)
}

impl History {
    pub fn note_ours(&mut self, stat: &Stat) {
        self.ours.insert(stat.identity(), stat.changed);
    }

    pub fn note_call(&mut self, began: SystemTime) {
        self.calls.push(time(began)..=time(SystemTime::now()));
    }

    /// Whether a time lies after `began`, and is not that of a write which the run was shown.
    fn is_foreign(&self, at: Time, began: SystemTime, sight: Sight) -> bool {
        // A time in the future was stamped before the clock was set back, as at a first boot.
        let run = time(began) + 1..=time(SystemTime::now());
        let is_asked_for =
            sight == Sight::Refreshed && self.calls.iter().any(|call| call.contains(&at));
        run.contains(&at) && !is_asked_for
    }

    /// Whether someone else has changed a directory or its entries since `began`.
    pub fn is_touched_by_others(&self, stat: &Stat, began: SystemTime, sight: Sight) -> bool {
        self.ours.get(&stat.identity()) != Some(&stat.changed)
            && self.is_foreign(stat.changed, began, sight)
    }

    /// Whether someone else has changed a file of the machine since `began`.
    pub fn is_changed_by_others(&self, stat: &Stat, began: SystemTime, sight: Sight) -> bool {
        let is_foreign = |at: Time| self.is_foreign(at, began, sight);
        let ours = self.ours.get(&stat.identity());
        if ours == Some(&stat.changed) {
            return false;
        }
        if !stat.is_dir() {
            return is_foreign(stat.changed);
        }
        // A new entry in a directory sets both its times, and is no change to the directory itself.
        is_foreign(stat.changed) && stat.changed != stat.modified
            || is_foreign(stat.born) && ours.is_none()
    }
}

/// Whether giving the machine's directory the owner, mode and attributes of the upper layer's could
/// revert someone else's change to them. A later entry wipes the trace of that from its times.
pub fn may_revert_others(before: Option<&Entry>, real: &Entry, upper: &Entry) -> bool {
    if let Some(before) = before {
        return before.node != real.node;
    }
    // Nothing tells what the directory was when it was copied up. So all that passes is taking
    // permissions away, which lets nobody in, where the run did more than add entries last.
    let narrowed = Node { mode: real.node.mode & (upper.node.mode | !0o777), ..real.node.clone() };
    upper.node != narrowed || upper.stat.changed == upper.stat.modified
}

/// Whether an upper layer's entry is the file that it was, whatever was done to it.
pub fn is_same_file(before: &Entry, now: &Entry) -> bool {
    (before.stat.inode, before.stat.born) == (now.stat.inode, now.stat.born)
        && before.stat.kind == now.stat.kind
}

/// Whether the run has left an upper layer's entry alone. A directory's entries do not count.
pub fn is_untouched(before: &Entry, now: &Entry) -> bool {
    // All whiteouts are links to one inode, so their times say nothing.
    if before.stat.is_whiteout || now.stat.is_whiteout {
        return before.stat.is_whiteout == now.stat.is_whiteout;
    }
    is_same_file(before, now)
        && before.node == now.node
        && (now.node.is_dir() || before.stat.changed == now.stat.changed)
}
