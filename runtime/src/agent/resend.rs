//! Sends again the results that a pass left undelivered, in a thread of its own.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::daemon::Event;
use crate::collect;
use crate::deploy::{Delivery, Handover, Setup};
use crate::http::Backoff;
use crate::journal::{Journal, State};
use crate::model::DeploymentId;
use crate::paths::Paths;

pub struct Resender(Sender<(Handover, bool)>);

impl Resender {
    pub fn start(paths: &Paths, events: Sender<Event>) -> Self {
        let (wake, woken) = mpsc::channel();
        let mut schedule = Schedule::new(paths, true);
        std::thread::spawn(move || {
            let mut handover = Handover::default();
            loop {
                match woken.recv_timeout(schedule.time_to_next()) {
                    Ok((latest, brought_news)) => {
                        handover = latest;
                        if brought_news {
                            schedule.due.retain(|_, due| due.is_some());
                        }
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                if schedule.send_due(&handover) {
                    let _ = events.send(Event::Signalled);
                }
            }
        });
        Self(wake)
    }

    pub fn wake(&self, handover: &Handover, brought_news: bool) {
        let _ = self.0.send((handover.clone(), brought_news));
    }
}

/// One attempt at each, now.
pub fn once(paths: &Paths, handover: &Handover) {
    Schedule::new(paths, false).send_due(handover);
}

struct Schedule {
    paths: Paths,
    journal: Journal,
    /// `None` for a result that Heat does not list, which waits for new metadata.
    due: HashMap<DeploymentId, Option<(Instant, Backoff)>>,
    /// Whether to give a running pass the first try.
    hesitates: bool,
}

impl Schedule {
    fn new(paths: &Paths, hesitates: bool) -> Self {
        Self { paths: paths.clone(), journal: Journal::new(paths), due: HashMap::new(), hesitates }
    }

    fn time_to_next(&self) -> Duration {
        let next = self.due.values().flatten().map(|(due, _)| *due).min();
        next.map_or(Duration::from_secs(3600), |due| due.saturating_duration_since(Instant::now()))
    }

    /// Returns whether Heat took any.
    fn send_due(&mut self, handover: &Handover) -> bool {
        let ready = self.ready();
        if ready.is_empty() {
            return false;
        }
        let listed = collect::deployments(&handover.files).unwrap_or_default();
        let mut listed: HashMap<_, _> =
            listed.into_iter().map(|one| (one.id.clone(), one)).collect();
        // An old result is sent only on Heat's word of this moment.
        let handover = Handover { reached_heat: None, ..handover.clone() };
        let mut courier = Setup::under(&self.paths, Some(handover)).courier();
        let (mut sent, mut silence) = (false, None);
        for id in ready {
            let delivery = match listed.remove(&id) {
                Some(deployment) => {
                    silence.clone().unwrap_or_else(|| courier.deliver(&deployment, None, false))
                }
                None => Delivery::Stale,
            };
            match (&delivery, self.due.get_mut(&id)) {
                // One that is done leaves the schedule, unless its marker cannot be removed.
                (Delivery::Later { .. } | Delivery::Done, Some(Some((due, backoff)))) => {
                    *due = Instant::now() + backoff.pause()
                }
                (Delivery::Stale, Some(due)) => *due = None,
                _ => _ = self.due.remove(&id),
            }
            sent |= delivery == Delivery::Done;
            // One timeout a round is enough. The others' pauses differ, so each gets its turn.
            silence = Some(delivery)
                .filter(|delivery| matches!(delivery, Delivery::Later { timed_out: true, .. }));
        }
        sent
    }

    fn ready(&mut self) -> Vec<DeploymentId> {
        let mut unsent = self.journal.unfinished();
        unsent.retain(
            |id| matches!(self.journal.state(id), State::Unsent(marker) if !marker.undeliverable),
        );
        self.due.retain(|id, _| unsent.binary_search(id).is_ok());
        unsent.retain(|id| {
            let due = self.due.entry(id.clone()).or_insert_with(|| {
                let mut backoff = Backoff::for_signals();
                let pause = if self.hesitates { backoff.pause() } else { Duration::ZERO };
                Some((Instant::now() + pause, backoff))
            });
            due.as_ref().is_some_and(|(due, _)| *due <= Instant::now())
        });
        unsent
    }
}
