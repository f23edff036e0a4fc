//! How long to wait before the next poll.

use std::time::{Duration, Instant};

use crate::http::{Backoff, jittered};
use crate::settings::Settings;

/// After a signal, Heat usually lists the next deployment within this time.
const MOVING: Duration = Duration::from_secs(15);
const QUICKEST: Duration = Duration::from_millis(250);

pub struct PollSchedule {
    floor: Option<Duration>,
    ceiling: Duration,
    backoff: Backoff,
    signalled: Option<Instant>,
}

impl PollSchedule {
    /// The Python agent's pace: a second, doubling up to the interval.
    pub fn new(settings: &Settings) -> Self {
        let (floor, ceiling) = (settings.min_polling_interval, settings.polling_interval);
        Self { floor, ceiling, backoff: Self::restart(floor, ceiling), signalled: None }
    }

    fn restart(floor: Option<Duration>, ceiling: Duration) -> Backoff {
        Backoff::new(floor.unwrap_or(Duration::from_secs(1)), ceiling)
    }

    pub fn changed(&mut self) {
        self.backoff = Self::restart(self.floor, self.ceiling);
    }

    pub fn moving(&mut self) {
        self.signalled = Some(Instant::now());
        self.backoff = Self::restart(self.floor.max(Some(MOVING / 4)), self.ceiling);
    }

    pub fn is_moving(&self) -> bool {
        self.signalled.is_some_and(|time| time.elapsed() < MOVING)
    }

    pub fn pause(&mut self) -> Duration {
        self.pause_after(self.signalled.map(|time| time.elapsed()))
    }

    /// While the stack moves, a pause is a sixth of the wait so far, and so adds little to it.
    fn pause_after(&mut self, since_signal: Option<Duration>) -> Duration {
        match since_signal.filter(|elapsed| *elapsed < MOVING) {
            Some(elapsed) => {
                jittered((elapsed / 6).max(self.floor.unwrap_or(QUICKEST)).min(self.ceiling))
            }
            None => self.backoff.pause(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defaults() -> PollSchedule {
        let ceiling = Duration::from_secs(30);
        PollSchedule {
            floor: None,
            ceiling,
            backoff: PollSchedule::restart(None, ceiling),
            signalled: None,
        }
    }

    #[test]
    fn an_idle_node_never_asks_sooner_than_the_python_agent() {
        let mut schedule = defaults();
        for python in [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
            let pause = schedule.pause().as_secs_f64();
            assert!((python..=python * 1.1).contains(&pause), "{pause} for {python}");
        }
        assert_ne!(schedule.pause(), schedule.pause());
    }

    #[test]
    fn fault_22_polls_are_quick_after_a_signal_and_then_back_off() {
        let mut schedule = defaults();
        (0..10).for_each(|_| _ = schedule.pause());
        schedule.moving();
        let (mut elapsed, mut pauses) = (Duration::ZERO, Vec::new());
        while elapsed.as_secs() < 120 {
            pauses.push(schedule.pause_after(Some(elapsed)));
            elapsed += pauses[pauses.len() - 1];
        }
        assert!(pauses[0] < Duration::from_millis(300));
        assert!(pauses.len() <= 30 && pauses[pauses.len() - 1].as_secs() >= 30, "{pauses:?}");
    }
}
