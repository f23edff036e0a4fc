//! What one deployment would do.

use std::path::Path;

use serde::Serialize;

use super::needs::Needs;
use crate::capability::{Refusal, http};
use crate::changes::{ChangedPath, Shown};
use crate::deploy::{Execution, PlannedRun, Report, Status};
use crate::model::Deployment;
use crate::policy::Planned;
use crate::run::ServiceCall;
use crate::text::clipped;

/// A config that names one of these means to signal by itself.
const SIGNAL_INPUTS: [&str; 3] = ["deploy_signal_id", "deploy_password", "deploy_queue_id"];

/// One item of `plan --json`.
#[derive(Serialize)]
pub struct Prediction {
    #[serde(flatten)]
    pub report: Report,
    pub changes: Vec<ChangedPath>,
    pub services: Vec<ServiceCall>,
    /// Where it went or tried to go: origins, and addresses with their ports.
    pub network: Vec<String>,
    /// What it tried that a copy cannot show.
    pub unseen: Vec<String>,

    /// Those of `network` that it did not reach.
    #[serde(skip)]
    pub unreached: Vec<String>,
    #[serde(skip)]
    pub diff: String,
    /// Whether its changes would stay. A failed commit's do not, nor do any that are discarded.
    #[serde(skip)]
    pub is_kept: bool,
    /// `None` if no hook of a group ran.
    #[serde(skip)]
    pub real: Option<Planned>,
    #[serde(skip)]
    pub(super) needs: Needs,
}

impl Prediction {
    /// In quotes.
    pub(super) fn name(&self) -> String {
        let Report { name, id, .. } = &self.report;
        format!("{:?}", clipped(if name.is_empty() { id.as_str() } else { name }, 80))
    }

    /// How it ends, on one line that follows its name.
    pub(super) fn summary(&self) -> String {
        let reason = Vec::from_iter(self.report.reason.split_whitespace()).join(" ");
        match self.report.status {
            Status::Complete => "completes".into(),
            Status::Failed => format!("fails: {reason}"),
            Status::Skipped => format!("does not finish: {reason}"),
        }
    }

    /// The closed directories of systemd's in which it makes changes. In a real run systemd makes
    /// them on the machine, where the run's copy may not be let in.
    pub(super) fn closed_directories_in_use(&self) -> impl Iterator<Item = &Path> {
        let closed = self.changes.iter().filter(|change| change.is_by_systemd && change.is_closed);
        let is_used = |dir: &&Path| self.applied().any(|change| change.path.starts_with(dir));
        closed.map(|change| change.path.as_path()).filter(is_used)
    }

    /// All that its commit and its checkpoints would apply.
    pub(super) fn applied(&self) -> impl Iterator<Item = &ChangedPath> {
        self.changes.iter().filter(|change| !change.is_by_systemd).chain(&self.needs.unlisted)
    }

    pub(super) fn refused(deployment: &Deployment, error: &anyhow::Error) -> Self {
        let Execution { outcome, message, .. } = Execution::refused(deployment, error);
        Report::of(deployment, outcome, &message).into()
    }

    pub(super) fn of_run(
        run: &PlannedRun,
        deployment: &Deployment,
        changes: Vec<ChangedPath>,
        mut needs: Needs,
    ) -> Self {
        let PlannedRun { activity, simulation, findings, .. } = run;
        let origin = |refusal: &Refusal| match refusal {
            Refusal::Http(http::Refusal::Http(origin)) => Some(origin.clone()),
            _ => None,
        };
        let addresses = findings.addresses.iter().map(ToString::to_string);
        let unreached =
            Vec::from_iter(activity.refusals.iter().filter_map(origin).chain(addresses));

        let mut unseen = findings.unseen.clone();
        unseen.extend(simulation.unknown.iter().map(|call| format!("systemd: {call}")));
        unseen.extend(needs.hidden.iter().map(|path| format!("hidden: {}", Shown(path))));
        if run.spec.planned.as_ref().is_some_and(|real| real.grant.signal_credentials) {
            let config = deployment.document["config"].to_string();
            let named = SIGNAL_INPUTS.iter().filter(|input| config.contains(*input));
            unseen.extend(named.map(|input| format!("hidden: the input {input}")));
        }
        if activity.is_partial || simulation.is_partial || findings.is_partial {
            unseen.push("more: it did too much to be listed whole".into());
        }
        if let Some(checkpoints) = &simulation.checkpoints {
            needs.unlisted.extend(checkpoints.changes.values().cloned());
            needs.ungranted.extend(checkpoints.ungranted.iter().cloned());
        }
        needs.refusals = activity.refusals.clone();
        needs.runs_programs = !activity.programs.is_empty();
        Self {
            changes,
            services: simulation.calls.clone(),
            network: [activity.hosts.as_slice(), &unreached].concat(),
            unseen,
            unreached,
            real: run.spec.planned.clone(),
            needs,
            ..run.report(deployment).into()
        }
    }
}

/// For a deployment that did nothing.
impl From<Report> for Prediction {
    fn from(report: Report) -> Self {
        Self {
            report,
            changes: Vec::new(),
            services: Vec::new(),
            network: Vec::new(),
            unseen: Vec::new(),
            unreached: Vec::new(),
            diff: String::new(),
            is_kept: false,
            real: None,
            needs: Needs::default(),
        }
    }
}
