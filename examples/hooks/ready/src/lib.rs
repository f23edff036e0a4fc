//! Waits until a URL answers with 2xx, so that a stack completes only when its service is up.

use std::thread::sleep;
use std::time::Duration;

use heatshield_hook::http::{Request, SendError};
use heatshield_hook::{Deployment, Outputs, Result, bail};
use serde::Deserialize;

heatshield_hook::hook!(apply);

#[derive(Deserialize)]
struct Check {
    url: String,
    attempts: Option<u32>,
    /// Seconds between attempts.
    interval: Option<f64>,
}

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let check: Check = deployment.inputs()?;
    let attempts = check.attempts.unwrap_or(30);
    let interval = Duration::try_from_secs_f64(check.interval.unwrap_or(2.0))?;
    let request = Request::get(check.url).timeout(Duration::from_secs(5));

    for attempt in 1..=attempts {
        if attempt > 1 {
            sleep(interval);
        }
        match request.send() {
            Ok(reply) if (200..300).contains(&reply.status) => {
                return Ok(Outputs::new().with("attempts", attempt));
            }
            Ok(reply) => println!("attempt {attempt}: status {}", reply.status),
            // Waiting will not change policy.
            Err(SendError::Denied) => return Err(SendError::Denied.into()),
            Err(error) => println!("attempt {attempt}: {error}"),
        }
    }
    bail!("the service was not ready after {attempts} attempts")
}

#[cfg(test)]
mod tests {
    use heatshield_hook::http::{Response, respond_with};

    use super::*;

    fn check() -> Deployment {
        Deployment::for_test().with_input("url", "http://service.test/").with_input("interval", 0)
    }

    #[test]
    fn waits_until_the_service_answers() {
        let mut answers = [Err(SendError::Unreachable), Ok(503), Ok(204)].into_iter();
        respond_with(move |_| answers.next().unwrap().map(|status| Response::new(status, "")));
        assert_eq!(apply(&check()).unwrap()["attempts"], 3);
    }

    #[test]
    fn gives_up() {
        respond_with(|_| Err(SendError::TimedOut));
        let error = apply(&check().with_input("attempts", "2")).unwrap_err();
        assert_eq!(error.to_string(), "the service was not ready after 2 attempts");
    }
}
