use std::time::Duration;

/// Pauses that double up to a ceiling.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    ceiling: Duration,
}

impl Backoff {
    pub fn new(first: Duration, ceiling: Duration) -> Self {
        Self { next: first.min(ceiling), ceiling }
    }

    /// For a result that Heat did not take.
    pub fn for_signals() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_secs(60))
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = pause.saturating_mul(2).min(self.ceiling);
        jittered(pause)
    }
}

/// Stretched by up to a tenth, so that a fleet that starts in step does not stay in step.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(1.0 + fastrand::f64() / 10.0)
}
