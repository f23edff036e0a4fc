//! Deployments whose result is that of the whole refresh: those of the groups `os-apply-config`
//! and `Heat::Ungrouped`, whose config is merged into the metadata, and any that it failed to run.

use std::path::PathBuf;

use anyhow::Result;

use super::{Flow, Observer, Pass, skip};
use crate::journal::State;
use crate::merge::{Decision, Decisions};
use crate::model::{Deployment, DeploymentId, Kind, Outcome};
use crate::policy::OnInterrupt;
use crate::{files, signal};

/// Where the Python agent's `99-refresh-completed` notes the deployments that it has answered.
const MARKERS: &str = "/var/lib/os-apply-config-deployments/deployed";

impl Pass<'_> {
    /// Answers each merged deployment that Heat waits for, once.
    pub fn settle_merged(
        &mut self,
        deployments: &[Deployment],
        decisions: &Decisions,
        refresh: &Result<()>,
        observer: &mut dyn Observer,
    ) {
        for deployment in deployments.iter().filter(|deployment| deployment.kind == Kind::Merged) {
            let id = &deployment.id;
            // It was listed after this refresh began, so its config has not been applied yet.
            let Some(decision) = decisions.get(id) else { continue };
            match self.journal.state(id) {
                State::Done => skip(deployment, "already deployed", observer),
                State::Unsent(marker) => self.resend(deployment, &marker, observer),
                // Beside a result of ours the marker is ours too, and another run was asked for.
                _ if self.marker(id).exists() && !self.journal.result_path(id).exists() => {
                    skip(deployment, "already deployed", observer)
                }
                _ => self.answer_merged(deployment, decision, refresh, observer),
            };
        }
    }

    fn answer_merged(
        &mut self,
        deployment: &Deployment,
        decision: &Decision,
        refresh: &Result<()>,
        observer: &mut dyn Observer,
    ) -> Flow {
        let answer = decision.answer(&deployment.id, refresh);
        let message = answer.as_ref().err().cloned();
        if !signal::is_awaited(deployment) {
            let why = message.as_deref().unwrap_or("its config is merged into the metadata");
            return skip(deployment, why, observer);
        }
        let outcome = answer.unwrap_or_else(|message| Outcome::failure(deployment, &message));
        let flow = self.answer(deployment, outcome, &message.unwrap_or_default(), observer);
        // Only for going back to the Python agent, so no reason to fail.
        let _ = files::create_dir(&self.setup.paths.at(MARKERS), 0o755)
            .and_then(|()| files::replace(&self.marker(&deployment.id), "", 0o644));
        flow
    }

    fn marker(&self, id: &DeploymentId) -> PathBuf {
        self.setup.paths.at(MARKERS).join(id.as_str())
    }

    /// After a failed refresh: fails the hook that it cut short and, unless they had their turn,
    /// those that Heat waits for. The rest run when a refresh next gets to them.
    pub fn abandon(
        &mut self,
        deployments: &[Deployment],
        cause: &anyhow::Error,
        had_their_turn: bool,
        observer: &mut dyn Observer,
    ) {
        let has_hook = |one: &&Deployment| !matches!(one.kind, Kind::Merged | Kind::NothingToDo);
        for deployment in deployments.iter().filter(has_hook) {
            match self.journal.state(&deployment.id) {
                State::Unsent(marker) => self.resend(deployment, &marker, observer),
                State::Started if self.on_interrupt(deployment) == OnInterrupt::Fail => {
                    let message = format!("interrupted: the hook did not finish, and {cause:#}");
                    let tail = self.journal.log_tail(&deployment.id, 16 << 10);
                    let outcome = Outcome::success(String::new(), tail);
                    let outcome = outcome.failing(deployment, &message, 1);
                    self.conclude(deployment, outcome, &message, None, observer)
                }
                State::Started if self.on_interrupt(deployment) == OnInterrupt::Ignore => {
                    self.interrupted(deployment, observer)
                }
                State::Done => continue,
                _ if had_their_turn || !signal::is_awaited(deployment) => continue,
                State::New | State::Started | State::Rebooting => {
                    let message = format!("the deployment did not run, because {cause:#}");
                    let outcome = Outcome::failure(deployment, &message);
                    self.answer(deployment, outcome, &message, observer)
                }
            };
        }
    }

    /// Records and sends a result for which no hook ran.
    fn answer(
        &mut self,
        deployment: &Deployment,
        outcome: Outcome,
        message: &str,
        observer: &mut dyn Observer,
    ) -> Flow {
        self.journal.start_as_far_as_possible(deployment);
        self.conclude(deployment, outcome, message, None, observer)
    }
}
