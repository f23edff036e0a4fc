//! Hands the results that passes left undelivered to a [`Delivery`] of the agent's own.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::collect;
use crate::delivery::{Attempt, Delivery, Origin, Pending, Verdict};
use crate::deploy::{Handover, Setup};
use crate::journal::{Journal, State};
use crate::model::DeploymentId;
use crate::mutex::locked;
use crate::paths::Paths;

pub struct Resender {
    paths: Paths,
    delivery: Delivery,
    /// It is made anew after each poll, for the policy and settings of that moment, and only while
    /// there is something to send.
    attempt: Arc<Mutex<Option<Arc<Attempt>>>>,
    /// Results for which Heat's list had no entry. They wait for new metadata.
    unlisted: HashSet<DeploymentId>,
}

impl Resender {
    /// `on_delivery` is called, from another thread, whenever Heat takes a result.
    pub fn start(paths: &Paths, on_delivery: impl Fn() + Send + Sync + 'static) -> Self {
        let attempt: Arc<Mutex<Option<Arc<Attempt>>>> = Arc::default();
        let current = attempt.clone();
        let delivery = Delivery::start(move |pending| {
            let attempt = locked(&current).clone();
            // With none, the last look at the journal found nothing left to send.
            let Some(attempt) = attempt else { return Verdict::Stale };
            let verdict = attempt.make(pending);
            if verdict == Verdict::Delivered
                && attempt.journal.state(&pending.entry.id) == State::Done
            {
                on_delivery();
            }
            verdict
        });
        Self { paths: paths.clone(), delivery, attempt, unlisted: HashSet::new() }
    }

    /// Call it when the metadata has changed.
    pub fn forget_unlisted(&mut self) {
        self.unlisted.clear();
    }

    /// Sends nothing until the next look.
    pub fn pause(&mut self) {
        *locked(&self.attempt) = None;
    }

    /// Queues each undelivered result that Heat lists, to be tried after `pause`.
    pub fn look(&mut self, handover: &Handover, pause: Duration) {
        let journal = Journal::new(&self.paths);
        let mut unsent: HashSet<DeploymentId> = journal.unfinished().into_iter().collect();
        unsent.retain(|id| {
            !self.unlisted.contains(id)
                && matches!(journal.state(id), State::Unsent(marker) if !marker.undeliverable)
        });
        // An old result is sent only on Heat's word of this moment.
        let setup =
            || Setup::under(&self.paths, Some(Handover { reached_heat: None, ..handover.clone() }));
        let attempt = (!unsent.is_empty()).then(|| setup().attempt().into());
        *locked(&self.attempt) = attempt;

        unsent.retain(|id| !self.delivery.holds(id));
        if unsent.is_empty() {
            return;
        }
        for entry in collect::lists(&handover.files).into_iter().flat_map(|(_, list)| list) {
            if unsent.remove(&entry.id) {
                self.delivery.push(Pending::new(&entry.open(), Origin::LeftOver), pause);
            }
        }
        self.unlisted.extend(unsent);
    }

    /// Waits until each queued result has had one attempt.
    pub fn finish(self) {
        self.delivery.finish(Duration::ZERO);
    }
}
