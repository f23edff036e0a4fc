//! One attempt to get one result to Heat, and what the journal makes of it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::listing::Listing;
use crate::files;
use crate::http::{self, Kind};
use crate::journal::{Journal, State};
use crate::model::{Deployment, Outcome, json};
use crate::signal::{self, Sender};

#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Done,
    /// Heat has moved on, so the result stays here.
    Stale,
    Later {
        cause: String,
        timed_out: bool,
    },
    Never(String),
}

pub struct Courier {
    pub journal: Journal,
    pub sender: Sender,
    /// Absent, the list in hand is all that there is to go by.
    pub listing: Option<Listing>,
    /// `HEAT_CONFIG_NOTIFY`: a program that signals in our place.
    pub notify_program: Option<PathBuf>,
}

impl Courier {
    /// Sends the stored result, or `unsaved` if storing it failed.
    pub fn deliver(
        &mut self,
        deployment: &Deployment,
        unsaved: Option<&Outcome>,
        is_fresh: bool,
    ) -> Delivery {
        let id = &deployment.id;
        let mut claim = self.journal.claim(id);
        // While we waited, someone may have sent it, or begun to run it again.
        if unsaved.is_none() && !matches!(self.journal.state(id), State::Unsent(_)) {
            return Delivery::Done;
        }
        let delivery = self.attempt(deployment, unsaved, is_fresh);
        let mut is_news =
            |cause: &str, is_final| claim.as_mut().is_none_or(|claim| claim.note(cause, is_final));
        match &delivery {
            Delivery::Done => {
                if unsaved.is_some_and(|outcome| outcome.failure_reason(deployment).is_some()) {
                    self.journal.note_unstored_failure(id);
                }
                let _ = self.journal.settle(id);
            }
            Delivery::Stale if is_news("Heat no longer lists this deployment", false) => {
                tracing::warn!(deployment = %id, "not signalled: Heat no longer lists it");
            }
            Delivery::Later { cause, .. } if is_news(cause, false) => {
                tracing::warn!(deployment = %id, "not signalled yet: {cause}");
            }
            Delivery::Never(cause) if is_news(cause, true) => {
                tracing::error!(deployment = %id, "the result is undeliverable: {cause}");
            }
            _ => {}
        }
        delivery
    }

    fn attempt(
        &mut self,
        deployment: &Deployment,
        unsaved: Option<&Outcome>,
        is_fresh: bool,
    ) -> Delivery {
        if self.notify_program.is_none() && !signal::is_awaited(deployment) {
            return Delivery::Done;
        }
        match self.listing.as_mut().map(|listing| listing.lists(&deployment.id, is_fresh)) {
            None | Some(Ok(true)) => {}
            Some(Ok(false)) => return Delivery::Stale,
            Some(Err(error)) => {
                let cause = format!("cannot tell whether Heat still wants the result: {error:#}");
                return Delivery::Later {
                    cause,
                    timed_out: error
                        .downcast_ref()
                        .is_some_and(|error: &http::Error| error.kind == Kind::Timeout),
                };
            }
        }
        let outcome = unsaved.cloned().map_or_else(|| self.journal.result(&deployment.id), Ok);
        let outcome = outcome.unwrap_or_else(|error| {
            Outcome::failure(deployment, &format!("the result was lost: {error:#}"))
        });

        if let Some(program) = &self.notify_program {
            // It does its own retrying.
            let notified = self.notify(program, deployment, outcome);
            return notified
                .map_or_else(|error| Delivery::Never(format!("{error:#}")), |()| Delivery::Done);
        }
        match self.sender.send(deployment, &outcome) {
            Ok(()) => Delivery::Done,
            Err(error) if error.is_transient() => {
                Delivery::Later { timed_out: error.kind == Kind::Timeout, cause: error.message }
            }
            Err(error) => Delivery::Never(error.message),
        }
    }

    fn notify(&self, program: &PathBuf, deployment: &Deployment, outcome: Outcome) -> Result<()> {
        signal::check_hosts(deployment, &self.sender.policy)?;
        let body = files::input_from(json::spaced(&Value::Object(outcome.0)))?;
        // What it prints is dropped, since the Python one logs the signed URL.
        let ran = Command::new(program)
            .arg(self.journal.record_path(&deployment.id))
            .stdin(body)
            .output();
        let status = ran.with_context(|| format!("failed to run {}", program.display()))?.status;
        ensure!(status.success(), "{} failed ({status})", program.display());
        Ok(())
    }
}
