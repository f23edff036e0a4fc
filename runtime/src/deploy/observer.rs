//! How a pass tells its caller what is happening.

use std::time::Duration;

use serde::Serialize;

use super::parallel::Audience;
use crate::model::{Deployment, DeploymentId, Outcome};
use crate::policy::SandboxSpec;
use crate::run::Stream;
use crate::text::clipped;

pub trait Observer {
    fn audience(&self) -> Audience {
        Audience::Person
    }

    fn started(&mut self, _deployment: &Deployment) {}
    fn compiling(&mut self, _source: &str) {}
    fn output(&mut self, _stream: Stream, _bytes: &[u8]) {}
    fn finished(&mut self, _report: Report) {}
}

/// One item of `apply --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub id: DeploymentId,
    pub name: String,
    pub group: String,
    pub status: Status,
    /// The body that Heat gets. A skipped deployment has none.
    pub signal: Option<Outcome>,
    /// Only `hook run` gives this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Box<SandboxSpec>>,
    /// Why it failed or was skipped.
    #[serde(skip)]
    pub reason: String,
    /// Whether it was skipped in mid-course, and is left to a later pass.
    #[serde(skip)]
    pub is_unfinished: bool,
    /// How long it ran, if it is reported later than it ended.
    #[serde(skip)]
    pub took: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Complete,
    Failed,
    Skipped,
}

impl Report {
    pub fn skipped(deployment: &Deployment, reason: &str) -> Self {
        Self {
            id: deployment.id.clone(),
            name: deployment.name().into(),
            group: deployment.group().into(),
            status: Status::Skipped,
            signal: None,
            spec: None,
            reason: reason.into(),
            is_unfinished: false,
            took: None,
        }
    }

    pub fn unfinished(deployment: &Deployment, reason: &str) -> Self {
        Self { is_unfinished: true, ..Self::skipped(deployment, reason) }
    }

    pub fn not_reached(deployment: &Deployment) -> Self {
        Self::unfinished(deployment, "not reached; the next pass runs it")
    }

    /// `message`, if there is one, says more than the outcome's status does.
    pub fn of(deployment: &Deployment, outcome: Outcome, message: &str) -> Self {
        let (status, reason) = match outcome.failure_reason(deployment) {
            None => (Status::Complete, String::new()),
            Some(reason) if message.is_empty() => (Status::Failed, clipped(&reason, 2000)),
            Some(_) => (Status::Failed, message.into()),
        };
        Self { status, signal: Some(outcome), ..Self::skipped(deployment, &reason) }
    }

    pub fn summary(&self) -> String {
        match self.status {
            Status::Complete => "complete".into(),
            Status::Failed => format!("failed: {}", self.reason),
            Status::Skipped => format!("skipped: {}", self.reason),
        }
    }
}

/// Writes to the process's log. A hook's own output stays in the deployment's.
pub struct Logged;

impl Observer for Logged {
    fn audience(&self) -> Audience {
        Audience::Log
    }

    fn started(&mut self, deployment: &Deployment) {
        let (name, group) = (clipped(deployment.name(), 200), clipped(deployment.group(), 200));
        tracing::info!(deployment = %deployment.id, name, group, "running");
    }

    fn compiling(&mut self, source: &str) {
        tracing::info!("compiling {source}");
    }

    fn finished(&mut self, report: Report) {
        let deployment = tracing::field::display(&report.id);
        match report.status {
            Status::Complete => tracing::info!(deployment, "{}", report.summary()),
            Status::Failed => tracing::error!(deployment, "{}", report.summary()),
            Status::Skipped => tracing::debug!(deployment, "{}", report.summary()),
        }
    }
}
