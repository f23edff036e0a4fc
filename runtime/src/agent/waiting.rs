//! What each queued deployment waits for, as `status` tells it.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use super::status::{self, Extent};
use crate::deploy::parallel::Queue;
use crate::journal::{HeldBy, Journal, State};
use crate::model::{Deployment, DeploymentId, Entry, Kind};
use crate::paths::Paths;
use crate::policy::Policy;

pub enum Obstacle {
    Deployment(Entry),
    /// All of `parallel`, which is this many, are taken.
    Slots(usize),
}

pub struct Waiting<'a> {
    policy: &'a Policy,
    /// The deployment at which the list has stopped: it runs, or waits for a reboot or an approval.
    ahead: Option<Entry>,
    /// The parallel deployments that a pass has got past.
    handed_over: HashSet<DeploymentId>,
    /// The first of those in each group that has not ended.
    first_of_group: HashMap<Kind, Entry>,
    slots_taken: usize,
}

/// The deployments that are running, or that wait for their reboot.
pub fn under_way(journal: &Journal) -> Vec<DeploymentId> {
    let mut ids = journal.unfinished();
    ids.retain(|id| matches!(journal.state(id), State::Running | State::Rebooting(_)));
    ids
}

impl<'a> Waiting<'a> {
    pub fn gather(paths: &Paths, policy: &'a Policy) -> Self {
        let (journal, queue) = (Journal::new(paths), Queue::new(paths));
        let is_parallel = |entry: &Entry| policy.runs_in_parallel(&entry.kind);
        let under_way = under_way(&journal).into_iter().map(|id| Entry::from(&journal.record(&id)));
        let (running, in_order): (Vec<_>, Vec<_>) = under_way.partition(is_parallel);
        let ahead = in_order.into_iter().next().or_else(|| first_held(paths, &journal, policy));

        let slots_taken = running.len();
        let queued = queue.places().into_iter().filter_map(|place| queue.read(&place));
        let is_before =
            |entry: &Entry| ahead.as_ref().is_none_or(|ahead: &Entry| ahead.id != entry.id);
        let applied = status::being_applied(paths).into_iter().take_while(is_before);
        let (mut handed_over, mut first_of_group) = (HashSet::new(), HashMap::new());
        for entry in running.into_iter().chain(queued).chain(applied.filter(is_parallel)) {
            if !journal.state(&entry.id).has_ended() {
                handed_over.insert(entry.id.clone());
                first_of_group.entry(entry.kind.clone()).or_insert(entry);
            }
        }
        Self { policy, ahead, handed_over, first_of_group, slots_taken }
    }

    /// For a deployment that has not begun.
    pub fn obstacle(&self, Deployment { id, kind, .. }: &Deployment) -> Option<Obstacle> {
        let in_its_group = self.first_of_group.get(kind).filter(|first| first.id != *id);
        let in_the_list =
            self.ahead.as_ref().filter(|ahead| ahead.id != *id && !self.handed_over.contains(id));
        let slots = self.policy.parallel();
        let lacks_slot = self.policy.runs_in_parallel(kind) && self.slots_taken >= slots;
        let earlier = in_its_group.or(in_the_list).cloned().map(Obstacle::Deployment);
        earlier.or(lacks_slot.then_some(Obstacle::Slots(slots)))
    }
}

/// The first deployment of the server's own list that is held, and that holds up the list.
fn first_held(paths: &Paths, journal: &Journal, policy: &Policy) -> Option<Entry> {
    let mut ids = journal.holds();
    ids.retain(|id| journal.hold(id).is_some_and(|hold| hold.held_by == HeldBy::Refresh));
    if ids.is_empty() {
        return None;
    }
    status::deployments(paths, Extent::Current).into_iter().find(|entry| {
        ids.contains(&entry.id)
            && !policy.runs_in_parallel(&entry.kind)
            && journal.is_held(&entry.open())
    })
}

impl Obstacle {
    pub fn id(&self) -> Option<DeploymentId> {
        match self {
            Self::Deployment(entry) => Some(entry.id.clone()),
            Self::Slots(_) => None,
        }
    }
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deployment(entry) => {
                write!(f, "waiting for {} ({})", entry.id, entry.open().name())
            }
            Self::Slots(slots) => write!(f, "waiting for a free slot (parallel = {slots})"),
        }
    }
}
