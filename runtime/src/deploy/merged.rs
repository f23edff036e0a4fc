//! Deployments of the groups `os-apply-config` and `Heat::Ungrouped`. No hook runs for them:
//! their config is merged into the metadata, and their result is that of the whole refresh.

use anyhow::Result;

use super::{Observer, Pass, skip};
use crate::journal::State;
use crate::model::{Deployment, Kind, Outcome};
use crate::signal;

impl Pass<'_> {
    /// Answers each merged deployment that Heat waits for, once.
    pub fn settle_merged(
        &mut self,
        deployments: &[Deployment],
        refresh: &Result<()>,
        observer: &mut dyn Observer,
    ) {
        for deployment in deployments.iter().filter(|deployment| deployment.kind == Kind::Merged) {
            match self.journal.state(&deployment.id) {
                _ if !signal::is_awaited(deployment) => {
                    skip(deployment, "its config is merged into the metadata", observer)
                }
                State::Done => skip(deployment, "already deployed", observer),
                State::Unsent(marker) => self.resend(deployment, &marker, observer),
                State::New | State::Started | State::Rebooting => {
                    if self.journal.start(deployment, 0).is_err() {
                        self.journal.start_without_space(&deployment.id);
                    }
                    let admitted = self.runner.admit(deployment);
                    let error = admitted.as_ref().err().or(refresh.as_ref().err());
                    let message = error.map(|error| format!("{error:#}")).unwrap_or_default();
                    let outcome = match error {
                        Some(_) => Outcome::failure(deployment, &message),
                        None => Outcome::success(
                            format!("os-apply-config deployment {} completed", deployment.id),
                            String::new(),
                        ),
                    };
                    self.conclude(deployment, outcome, &message, None, observer)
                }
            };
        }
    }
}
