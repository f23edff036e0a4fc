//! Gets results to Heat. The pass, the agent, `retry`, `cancel` and `heat-config-notify` all use
//! the one retry loop here.
//!
//! [`Attempt`] is one try at one result, and [`Queue`] decides when the next is due. [`Delivery`]
//! gives each try a thread, so that neither a slow Heat nor a hanging endpoint holds up the rest.

mod attempt;
mod heat;
mod listing;
mod queue;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

pub use attempt::{Attempt, Delay, Origin, Pending, Verdict};
pub use heat::{Heat, RealHeat};
pub use listing::{Listing, Lists};
pub use queue::Queue;

use crate::model::DeploymentId;
use crate::mutex::locked;
use crate::run::stop;

/// How often a waiting caller looks whether it has been told to stop.
const TICK: Duration = Duration::from_millis(100);

/// The simulation puts its own time here.
pub trait Clock: Send + Sync {
    fn now(&self) -> Instant;
    /// For times that another process must understand.
    fn wall(&self) -> SystemTime;
}

pub struct RealClock;

impl Clock for RealClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// Tries results in the background until each is delivered, stale or undeliverable, or until this
/// is dropped.
pub struct Delivery(Arc<Shared>);

struct Shared {
    /// `None` once the [`Delivery`] is gone.
    queue: Mutex<Option<Queue>>,
    changed: Condvar,
    attempt: Box<dyn Fn(&Pending) -> Verdict + Send + Sync>,
}

impl Delivery {
    pub fn start(attempt: impl Fn(&Pending) -> Verdict + Send + Sync + 'static) -> Self {
        let (queue, attempt) = (Mutex::new(Some(Queue::default())), Box::new(attempt));
        let shared = Arc::new(Shared { queue, changed: Condvar::new(), attempt });
        let dispatcher = shared.clone();
        thread::spawn(move || dispatcher.dispatch());
        Self(shared)
    }

    /// The first attempt comes after `pause`. A result that is queued already keeps its place.
    pub fn push(&self, pending: Pending, pause: Duration) {
        self.0.change(|queue| queue.push(pending, Instant::now() + pause));
    }

    pub fn holds(&self, id: &DeploymentId) -> bool {
        self.0.lock().as_ref().is_some_and(|queue| queue.holds(id))
    }

    /// Waits until every result has had a first attempt, and for those that are due again within
    /// `patience`. Returns the results that Heat has not taken, each with the cause.
    pub fn finish(&self, patience: Duration) -> Vec<(DeploymentId, Verdict)> {
        let began = Instant::now();
        let is_over =
            |queue: &Queue| queue.is_over(began, Some(patience).filter(|_| !stop::requested()));
        self.wait_until(is_over, Duration::MAX).as_ref().map(Queue::undelivered).unwrap_or_default()
    }

    /// Gives the attempts that are under way up to `limit`, and leaves them to go on after that.
    pub fn wait_briefly(&self, limit: Duration) {
        drop(self.wait_until(|queue| queue.is_over(Instant::now(), None), limit));
    }

    fn wait_until(
        &self,
        is_over: impl Fn(&Queue) -> bool,
        limit: Duration,
    ) -> MutexGuard<'_, Option<Queue>> {
        let (began, mut queue) = (Instant::now(), self.0.lock());
        while !queue.as_ref().is_none_or(&is_over) && began.elapsed() < limit {
            queue = self.0.wait(queue, TICK.min(limit));
        }
        queue
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        *self.0.lock() = None;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn dispatch(self: Arc<Self>) {
        let mut guard = self.lock();
        while let Some(queue) = guard.as_mut() {
            let now = Instant::now();
            match queue.take(now) {
                Ok(pending) => {
                    let (shared, id) = (self.clone(), pending.entry.id.clone());
                    if let Err(error) =
                        thread::Builder::new().spawn(move || shared.try_once(&pending))
                    {
                        queue.finish(
                            &id,
                            Verdict::later(format!("failed to start a thread: {error}")),
                            now,
                        );
                    }
                }
                Err(next) => {
                    let pause =
                        next.map_or(Duration::MAX, |next| next.saturating_duration_since(now));
                    guard = self.wait(guard, pause);
                }
            }
        }
    }

    fn try_once(&self, pending: &Pending) {
        let verdict = catch_unwind(AssertUnwindSafe(|| (self.attempt)(pending)));
        let verdict = verdict.unwrap_or_else(|_| Verdict::later("sending it crashed".into()));
        self.change(|queue| queue.finish(&pending.entry.id, verdict, Instant::now()));
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        self.lock().as_mut().map(change);
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Queue>> {
        locked(&self.queue)
    }

    fn wait<'a>(
        &self,
        queue: MutexGuard<'a, Option<Queue>>,
        limit: Duration,
    ) -> MutexGuard<'a, Option<Queue>> {
        self.changed.wait_timeout(queue, limit).unwrap_or_else(PoisonError::into_inner).0
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::model::Deployment;

    #[test]
    fn an_attempt_that_panics_is_not_taken_for_a_delivery() {
        let attempts = Arc::new(AtomicUsize::new(0));
        let counted = attempts.clone();
        let delivery = Delivery::start(move |_| {
            assert!(counted.fetch_add(1, Ordering::Relaxed) > 0, "the first attempt panics");
            Verdict::Delivered
        });
        let deployment = Deployment::new(serde_json::json!({"id": "a"}));
        delivery.push(Pending::new(&deployment, Origin::JustEnded), Duration::ZERO);
        assert!(delivery.finish(Duration::from_secs(600)).is_empty());
        assert_eq!(attempts.load(Ordering::Relaxed), 2);
    }
}
