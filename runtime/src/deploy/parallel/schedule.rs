//! Which parallel deployment starts next. It touches nothing, so the simulation drives it too.
//!
//! Each group runs one deployment at a time, in the order of their arrival. A group that has one to
//! run joins the end of the line for a slot, so a long list of one tenant's delays no other tenant
//! by more than a turn.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::deploy::Flow;
use crate::model::{DeploymentId, Entry, Group, Kind};

/// A group's first deployment is either running, or the group is in `ready` or `stopped`.
#[derive(Default)]
pub struct Schedule {
    groups: HashMap<Group, VecDeque<Entry>>,
    ids: HashSet<DeploymentId>,
    ready: VecDeque<Group>,
    stopped: Vec<(Group, Flow)>,
    running: usize,
}

impl Schedule {
    /// One that is here already keeps its place, and gets this content.
    pub fn push(&mut self, entry: Entry) {
        let Kind::Hook(group) = &entry.kind else { return };
        if !self.ids.insert(entry.id.clone()) {
            let mut waiting = self.groups.get_mut(group).into_iter().flatten();
            if let Some(earlier) = waiting.find(|earlier| earlier.id == entry.id) {
                *earlier = entry;
            }
            return;
        }
        if !self.groups.contains_key(group) {
            self.ready.push_back(group.clone());
        }
        self.groups.entry(group.clone()).or_default().push_back(entry);
    }

    pub fn has(&self, id: &DeploymentId) -> bool {
        self.ids.contains(id)
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The deployment whose turn it is, unless all `slots` are taken. It holds one until it
    /// [ends](Self::end).
    pub fn start(&mut self, slots: usize) -> Option<Entry> {
        let group = self.ready.pop_front_if(|_| self.running < slots)?;
        self.running += 1;
        self.groups.get(&group)?.front().cloned()
    }

    /// Frees its slot. Unless it has finished, its group stops there.
    pub fn end(&mut self, entry: &Entry, flow: Flow) {
        let Kind::Hook(group) = &entry.kind else { return };
        self.running -= 1;
        if flow != Flow::Finished {
            return self.stopped.push((group.clone(), flow));
        }
        self.ids.remove(&entry.id);
        let Some(rest) = self.groups.get_mut(group) else { return };
        rest.pop_front();
        if rest.is_empty() {
            self.groups.remove(group);
        } else {
            self.ready.push_back(group.clone());
        }
    }

    /// Gives another turn to each stopped group whose first deployment `may_go_on`.
    pub fn resume(&mut self, mut may_go_on: impl FnMut(&Entry, Flow) -> bool) {
        let first = |group: &Group| self.groups.get(group)?.front();
        let resumed = self
            .stopped
            .extract_if(.., |(group, flow)| first(group).is_some_and(|one| may_go_on(one, *flow)));
        self.ready.extend(resumed.map(|(group, _)| group));
    }

    /// Once nothing runs: how the whole has ended, and the deployments that never had a turn.
    pub fn into_rest(mut self) -> (Flow, Vec<Entry>) {
        let mut flow = if self.has_ready() { Flow::Suspended } else { Flow::Finished };
        for (group, stopped) in self.stopped {
            flow = flow.and(stopped);
            self.groups.get_mut(&group).and_then(VecDeque::pop_front);
        }
        (flow, self.groups.into_values().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Deployment;

    /// The first letter of each id is its group.
    fn schedule(ids: &str) -> Schedule {
        let mut schedule = Schedule::default();
        ids.split(' ').map(entry).for_each(|one| schedule.push(one));
        schedule
    }

    fn entry(id: &str) -> Entry {
        Entry::from(&Deployment::new(serde_json::json!({"id": id, "group": &id[..1]})))
    }

    fn started(schedule: &mut Schedule, slots: usize) -> String {
        let ids = std::iter::from_fn(|| schedule.start(slots)).map(|one| one.id.to_string());
        Vec::from_iter(ids).join(" ")
    }

    #[test]
    fn groups_take_turns_however_long_their_lists_are() {
        let (mut schedule, mut order) = (schedule("a1 a2 a3 a4 b1 b2 a1"), Vec::new());
        while let Some(one) = schedule.start(1) {
            if one.id.as_str() == "a2" {
                schedule.push(entry("c1"));
            }
            schedule.end(&one, Flow::Finished);
            order.push(one.id.to_string());
        }
        assert_eq!(order.join(" "), "a1 b1 a2 b2 c1 a3 a4");
    }

    #[test]
    fn a_group_has_one_slot_at_most() {
        let mut schedule = schedule("a1 a2 b1 c1 d1");
        assert_eq!(started(&mut schedule, 3), "a1 b1 c1");
        schedule.end(&entry("b1"), Flow::Finished);
        schedule.end(&entry("c1"), Flow::Finished);
        assert_eq!(started(&mut schedule, 3), "d1");
    }

    #[test]
    fn a_stopped_group_holds_no_slot_and_goes_on_where_it_stopped() {
        let mut schedule = schedule("a1 a2 b1");
        assert_eq!(started(&mut schedule, 1), "a1");
        schedule.end(&entry("a1"), Flow::Held);
        schedule.push(entry("a3"));
        assert_eq!(started(&mut schedule, 2), "b1");
        schedule.resume(|_, flow| flow == Flow::Suspended);
        assert_eq!(started(&mut schedule, 2), "");
        schedule.resume(|_, _| true);
        assert_eq!(started(&mut schedule, 2), "a1");

        schedule.end(&entry("a1"), Flow::Held);
        schedule.end(&entry("b1"), Flow::Finished);
        let (flow, rest) = schedule.into_rest();
        assert_eq!(flow, Flow::Held);
        assert_eq!(Vec::from_iter(rest.iter().map(|one| one.id.as_str())), ["a2", "a3"]);
    }
}
