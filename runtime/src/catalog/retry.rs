//! Tries a transfer again while a registry or web server is busy, or hangs up.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::http::{Backoff, Error, Kind};

const ATTEMPTS: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A deployment or a person is waiting, and a registry's quota may take hours to come back.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) fn retried<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
    for _ in 1..ATTEMPTS {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(cause) = error.downcast_ref::<Error>().filter(|cause| may_pass(cause)) else {
            return Err(error);
        };
        let asked = cause.retry_after.unwrap_or_default();
        if asked > LONGEST_PAUSE {
            return Err(error.context("the server asks for a pause of over a minute; try later"));
        }
        thread::sleep(asked.max(backoff.pause()));
    }
    attempt()
}

/// A timeout has taken minutes already, and a bad certificate or name will stay bad.
fn may_pass(error: &Error) -> bool {
    match error.status {
        Some(status) => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
        None => error.kind == Kind::Connect,
    }
}
