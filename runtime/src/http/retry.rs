//! How long to wait before a request is tried again.

use std::time::{Duration, SystemTime};

use super::Reply;

/// A mistaken `Retry-After` must not hold a result back until Heat has given up on it.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(10 * 60);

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

/// The pause that a reply's `Retry-After` asks for, as a number of seconds or as a date.
pub(super) fn asked_pause(reply: &Reply) -> Option<Duration> {
    let asked = reply.header("Retry-After")?;
    let pause = if let Ok(seconds) = asked.parse::<f64>() {
        let ceiling = LONGEST_ASKED_PAUSE.as_secs_f64();
        Duration::try_from_secs_f64(seconds.clamp(0.0, ceiling)).ok()?
    } else {
        // A new server's clock is often wrong, so the date is measured against the sender's own.
        let sent = reply.header("Date").and_then(|date| httpdate::parse_http_date(date).ok());
        let until = httpdate::parse_http_date(asked).ok()?;
        until.duration_since(sent.unwrap_or_else(SystemTime::now)).unwrap_or_default()
    };
    Some(pause.min(LONGEST_ASKED_PAUSE))
}

#[cfg(test)]
mod tests {
    use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

    use super::*;
    use crate::http::StatusCode;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_ceiling() {
        for (asked, seconds) in [
            ("3", Some(3)),
            ("99999999999999999999999", Some(600)),
            ("Sun, 06 Nov 1994 08:50:07 GMT", Some(30)),
            ("Sunday, 06-Nov-94 08:50:07 GMT", Some(30)),
            ("Sun, 06 Nov 1994 08:00:00 GMT", Some(0)),
            ("Mon, 07 Nov 1994 08:00:00 GMT", Some(600)),
            ("NaN", None),
            ("soon", None),
        ] {
            let headers = [(RETRY_AFTER, asked), (DATE, "Sun, 06 Nov 1994 08:49:37 GMT")];
            let reply = Reply {
                status: StatusCode::TOO_MANY_REQUESTS,
                headers: HeaderMap::from_iter(headers.map(|(k, v)| (k, v.parse().unwrap()))),
                body: Vec::new(),
                url: "http://heat.test".parse().unwrap(),
                proxy: None,
            };
            let error = reply.ok().err().unwrap();
            assert_eq!(error.retry_after, seconds.map(Duration::from_secs), "{asked}");
        }
    }
}
