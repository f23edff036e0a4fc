//! `heatshield cancel`: answers a queued deployment itself, and asks the pass to end a running one.

use anyhow::{Context, Result, bail};

use super::advance::{Advance, Flow, Host, NEVER_RAN};
use super::step::Occasion;
use crate::journal::disk::Guard;
use crate::journal::{Journal, State};
use crate::model::{Deployment, Kind, Outcome};
use crate::run::Cancellation;

/// A cancellation that is under way.
pub struct Cancelling<'a> {
    journal: &'a Journal,
    deployment: &'a Deployment,
    /// While this is held, the pass is being asked to cancel the run.
    request: Option<Guard>,
    has_recovered: bool,
}

/// What had become of the deployment when it was cancelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cancelled {
    BeforeItBegan,
    AfterItBegan,
    /// It had asked for a reboot, which may still come.
    BeforeItsReboot,
}

impl<'a> Cancelling<'a> {
    /// An error, with nothing changed, for a deployment that is neither queued nor running.
    pub fn begin(journal: &'a Journal, deployment: &'a Deployment) -> Result<Self> {
        let id = &deployment.id;
        match (&deployment.kind, journal.state(id)) {
            (_, State::Unknown(cause)) => bail!(cause),
            (_, State::Unsent(_) | State::Done) => {
                bail!("{id} has already finished; `heatshield status {id}` shows how")
            }
            (Kind::Merged, _) => bail!("{id} has no hook to cancel: its config is merged"),
            (Kind::NothingToDo, _) => bail!("{id} has nothing to do for {}", deployment.action()),
            _ => Ok(Self { journal, deployment, request: None, has_recovered: false }),
        }
    }

    /// `None` while the pass is still ending the run; call it again then.
    pub fn poll(&mut self, host: &mut impl Host) -> Result<Option<Cancelled>> {
        let (journal, deployment, id) = (self.journal, self.deployment, &self.deployment.id);
        let Some(claim) = journal.try_claim(id) else {
            if self.request.is_none() && journal.state(id) == State::Running {
                self.request =
                    Some(journal.request_cancel(id).context("failed to reach the pass")?);
            }
            return Ok(None);
        };
        let when = match claim.state() {
            State::Unknown(cause) => bail!(cause),
            State::Unsent(_) | State::Done => {
                return claim.flush().and_then(|()| self.ended_elsewhere()).map(Some);
            }
            State::New => Cancelled::BeforeItBegan,
            // It may have been committed, and recovery needs the claim to record that.
            _ if !self.has_recovered => {
                drop(claim);
                host.recover(id);
                self.has_recovered = true;
                return self.poll(host);
            }
            State::Rebooting(_) => Cancelled::BeforeItsReboot,
            _ => Cancelled::AfterItBegan,
        };
        let mut advance =
            Advance { journal, host, deployment, occasion: Occasion::Cancel, refresh: None };
        let flow = advance.with_claim(claim, &mut None);
        if flow != Some(Flow::Finished) || !journal.state(id).has_ended() {
            bail!(
                "{id} may still run, because the journal cannot be written; see `heatshield doctor`"
            );
        }
        Ok(Some(when))
    }

    fn ended_elsewhere(&self) -> Result<Cancelled> {
        let id = &self.deployment.id;
        let said =
            self.journal.result(id).map(|stored| stored.map(|one| one.text(Outcome::STDERR)));
        let is_cancelled = match &said {
            Ok(Some(said)) => said.contains(&Cancellation::Requested.to_string()),
            // A run that has filled the disk leaves no result to look at.
            Ok(None) => self.request.is_some(),
            Err(_) => false,
        };
        if !is_cancelled {
            bail!("{id} finished before it could be cancelled; `heatshield status {id}` shows how");
        }
        let never_ran =
            said.is_ok_and(|said| said.is_some_and(|said| said.trim_end().ends_with(NEVER_RAN)));
        Ok(if never_ran { Cancelled::BeforeItBegan } else { Cancelled::AfterItBegan })
    }
}
