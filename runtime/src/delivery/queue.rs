//! When each undelivered result is tried next. The caller gives the time, and makes the attempts.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::{Delay, Pending, Verdict};
use crate::http::Backoff;
use crate::model::DeploymentId;

/// Results go one at a time and in order, unless an attempt takes longer than this.
const HEAD_START: Duration = Duration::from_secs(1);
/// The most attempts that are under way at once, to one server and in all.
const PER_SERVER: usize = 32;
const IN_ALL: usize = 128;
/// How long a server is left alone once it has let all of its share time out.
const REST: Duration = Duration::from_secs(10);
/// A result that only this process has is worth waiting for, whatever the caller's patience.
const UNSTORED_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Queue {
    items: HashMap<DeploymentId, Item>,
    /// The items that wait, by when they are due and then by when they came.
    waiting: BTreeMap<(Instant, u64), DeploymentId>,
    /// The others, each with the start of its attempt.
    under_way: HashMap<DeploymentId, Instant>,
    /// The last verdict on each result that Heat has not taken.
    undelivered: BTreeMap<DeploymentId, Verdict>,
    arrivals: u64,
}

struct Item {
    pending: Pending,
    arrival: u64,
    backoff: Backoff,
}

impl Queue {
    pub fn push(&mut self, pending: Pending, due: Instant) {
        let id = pending.entry.id.clone();
        if !self.holds(&id) {
            self.arrivals += 1;
            self.undelivered.remove(&id);
            self.waiting.insert((due + pending.delay, self.arrivals), id.clone());
            let item = Item { pending, arrival: self.arrivals, backoff: Backoff::for_signals() };
            self.items.insert(id, item);
        }
    }

    pub fn holds(&self, id: &DeploymentId) -> bool {
        self.items.contains_key(id)
    }

    /// A result to try now. Otherwise, when to ask again if no attempt has ended by then.
    pub fn take(&mut self, now: Instant) -> Result<Pending, Option<Instant>> {
        // Once one attempt has overstayed, the order is lost anyway.
        let oldest = self.under_way.values().min();
        if let Some(end) = oldest.map(|began| *began + HEAD_START).filter(|end| now < *end) {
            return Err(Some(end));
        } else if self.under_way.len() >= IN_ALL {
            return Err(None);
        }
        let mut load: HashMap<Option<&url::Origin>, usize> = HashMap::new();
        self.under_way.keys().for_each(|id| *load.entry(self.server(id)).or_default() += 1);
        let has_room =
            |id: &DeploymentId| load.get(&self.server(id)).is_none_or(|n| *n < PER_SERVER);
        let (key, _) = self.waiting.iter().find(|(_, id)| has_room(id)).ok_or(None)?;
        let key @ (due, _) = *key;
        if now < due {
            return Err(Some(due));
        }
        let id = self.waiting.remove(&key).ok_or(None)?;
        self.under_way.insert(id.clone(), now);
        Ok(self.items[&id].pending.clone())
    }

    /// Takes the verdict on an attempt that [`take`](Self::take) began.
    pub fn finish(&mut self, id: &DeploymentId, verdict: Verdict, now: Instant) {
        if let Verdict::Later(Delay { timed_out: true, .. }) = verdict {
            self.rest_if_saturated(id, &verdict, now);
        }
        self.under_way.remove(id);
        match (&verdict, self.items.get_mut(id)) {
            (Verdict::Later(delay), Some(item)) => {
                let pause = item.backoff.pause().max(delay.at_least);
                self.waiting.insert((now + pause, item.arrival), id.clone());
            }
            _ => _ = self.items.remove(id),
        }
        if verdict == Verdict::Delivered {
            self.undelivered.remove(id);
        } else {
            self.undelivered.insert(id.clone(), verdict);
        }
    }

    /// Otherwise a long list would wait out a timeout for each batch of its results.
    fn rest_if_saturated(&mut self, id: &DeploymentId, verdict: &Verdict, now: Instant) {
        let server = self.server(id).cloned();
        let is_there = |queue: &Self, id: &DeploymentId| queue.server(id) == server.as_ref();
        if self.under_way.keys().filter(|id| is_there(self, id)).count() < PER_SERVER {
            return;
        }
        for ((mut due, arrival), id) in std::mem::take(&mut self.waiting) {
            if is_there(self, &id) {
                due = due.max(now + REST);
                self.undelivered.insert(id.clone(), verdict.clone());
            }
            self.waiting.insert((due, arrival), id);
        }
    }

    fn server(&self, id: &DeploymentId) -> Option<&url::Origin> {
        self.items.get(id)?.pending.server.as_ref()
    }

    /// Whether nothing is left for a caller who began to wait at `began`. Every result gets a first
    /// attempt. Further ones are waited for only with some `patience`.
    pub fn is_over(&self, began: Instant, patience: Option<Duration>) -> bool {
        let is_awaited = |((due, _), id): (&(Instant, u64), &DeploymentId)| {
            let is_unstored = self.items[id].pending.unstored.is_some();
            let patience = patience.map(|own| if is_unstored { UNSTORED_PATIENCE } else { own });
            !self.undelivered.contains_key(id) || patience.is_some_and(|limit| *due < began + limit)
        };
        self.under_way.is_empty() && !self.waiting.iter().any(is_awaited)
    }

    pub fn undelivered(&self) -> Vec<(DeploymentId, Verdict)> {
        self.undelivered.clone().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::Origin;
    use crate::model::Deployment;

    fn queue_of(hosts: impl IntoIterator<Item = &'static str>, now: Instant) -> Queue {
        let mut queue = Queue::default();
        for (index, host) in hosts.into_iter().enumerate() {
            let inputs = json!([{"name": "deploy_signal_id", "value": format!("http://{host}/")}]);
            let deployment = Deployment::new(json!({"id": format!("d{index}"), "inputs": inputs}));
            queue.push(Pending::new(&deployment, Origin::JustEnded), now);
        }
        queue
    }

    fn take_all(queue: &mut Queue, now: Instant) -> Vec<DeploymentId> {
        std::iter::from_fn(|| queue.take(now).ok()).map(|pending| pending.entry.id).collect()
    }

    #[test]
    fn results_go_in_order_until_one_overstays() {
        let now = Instant::now();
        let mut queue = queue_of(["a"; 4], now);
        let [first] = &take_all(&mut queue, now)[..] else { panic!() };
        queue.finish(first, Verdict::Delivered, now);
        assert_eq!(take_all(&mut queue, now), ["d1".parse().unwrap()]);
        assert_eq!(take_all(&mut queue, now + HEAD_START).len(), 2);
    }

    #[test]
    fn a_server_that_hangs_gets_its_share_and_then_a_rest() {
        let now = Instant::now();
        let mut queue = queue_of(std::iter::repeat_n("hangs", 100).chain(["works"]), now);
        let mut taken =
            [take_all(&mut queue, now), take_all(&mut queue, now + HEAD_START)].concat();
        assert_eq!((taken.len(), taken[PER_SERVER].as_str()), (PER_SERVER + 1, "d100"));
        queue.finish(&taken.pop().unwrap(), Verdict::Delivered, now);

        let timeout = Delay { cause: "silent".into(), timed_out: true, ..Delay::default() };
        taken.iter().for_each(|id| queue.finish(id, Verdict::Later(timeout.clone()), now));
        assert!(queue.is_over(now, Some(Duration::ZERO)) && !queue.is_over(now, Some(REST)));
        assert_eq!(queue.undelivered().len(), 100);
    }
}
