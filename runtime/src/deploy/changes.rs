//! Keeps a deployment's result and its private copy's changes in agreement: the changes are real
//! if the result is a success, and only then.

use anyhow::{Result, bail};
use tracing::{error, info};

use super::Execution;
use crate::capability::{Refusal, list_line, services};
use crate::changes::{self, Objections, Reason, Recovered, Transaction};
use crate::journal::{Journal, State};
use crate::model::{Deployment, DeploymentId, Outcome};
use crate::paths::Paths;
use crate::policy::{Changes, Grant, Policy};
use crate::run::{ServiceFailure, stop};
use crate::sandbox::View;
use crate::text::clipped;
use crate::{files, signal};

/// The status with which a hook asks for a reboot and another run.
pub(super) const REBOOT_STATUS: i64 = 194;
const REASON_LIMIT: usize = 200;

/// Why a run's changes are not applied, although its hook may have succeeded.
pub(super) enum Fault {
    Unit(services::Refusal),
    Files(anyhow::Error),
}

/// `None` unless the run is to commit.
pub(super) fn begin(
    id: &DeploymentId,
    grant: &Grant,
    paths: &Paths,
) -> Result<Option<Transaction>> {
    let begin = || Transaction::begin(id, grant, paths, &stop::requested);
    (grant.changes == Changes::Commit).then(begin).transpose()
}

impl Execution {
    pub(super) fn asks_for_reboot(&self) -> bool {
        self.may_reboot && self.outcome.status() == Some(REBOOT_STATUS)
    }

    /// Applies the last changes of a run that has gone well, and rolls back any other.
    pub(super) fn apply(
        &mut self,
        deployment: &Deployment,
        service_failure: Option<ServiceFailure>,
        view: Option<&View>,
        explain: impl Fn(Fault) -> String,
    ) {
        let has_gone_well = |execution: &Self| {
            execution.asks_for_reboot() || execution.outcome.failure_reason(deployment).is_none()
        };
        let mut fault = service_failure.map(Fault::from);
        if fault.is_none() && has_gone_well(self) {
            fault = apply(self.changes.as_mut(), view).err().map(Fault::Files);
        }
        if let Some(fault) = fault {
            if self.asks_for_reboot() {
                self.outcome.0.insert(Outcome::STATUS.into(), 1.into());
            }
            self.add_failure(deployment, &explain(fault));
        }
        if !has_gone_well(self) {
            self.settle(deployment);
        }
    }

    /// Commits the changes of a success, and rolls back those of anything else.
    pub fn settle(&mut self, deployment: &Deployment) {
        let Some(transaction) = self.changes.as_ref().filter(|one| one.has_changes()) else {
            return;
        };
        // A result that is too large for Heat becomes a failure.
        self.outcome = signal::fit(deployment, std::mem::take(&mut self.outcome));
        if self.outcome.failure_reason(deployment).is_none() {
            let Err(error) = transaction.commit(Some(&self.outcome)) else { return };
            self.add_failure(deployment, &format!("failed to commit the changes: {error:#}"));
        }
        if let Some(transaction) = self.changes.take() {
            // Our words take the place of the status wherever a failure is shown in one line.
            let reason =
                self.outcome.failure_reason(deployment).filter(|_| self.message.is_empty());
            let reason = reason.map(|reason| clipped(&reason, REASON_LIMIT) + "; ");
            self.add_failure(deployment, &(reason.unwrap_or_default() + &roll_back(transaction)));
        }
    }

    /// Like [`settle`](Self::settle), where no journal is to get the result.
    pub fn settled(mut self, deployment: &Deployment) -> Self {
        self.settle(deployment);
        self.changes.take().into_iter().for_each(Transaction::keep);
        self
    }

    pub(super) fn add_failure(&mut self, deployment: &Deployment, message: &str) {
        let status = self.outcome.status().and_then(|status| status.try_into().ok());
        let outcome = std::mem::take(&mut self.outcome);
        self.outcome = outcome.failing(deployment, message, status.unwrap_or(1));
        self.message = format!("{}\n{message}", self.message).trim_start().into();
        self.audit.error = Some(self.message.clone());
    }
}

fn apply(transaction: Option<&mut Transaction>, view: Option<&View>) -> Result<()> {
    let both = transaction.zip(view.and_then(View::layout));
    both.map_or(Ok(()), |(transaction, layout)| transaction.apply(layout))
}

/// Commits or rolls back a clean-up, which has no result to record.
pub(super) fn settle_unrecorded(
    mut transaction: Option<Transaction>,
    view: Option<&View>,
    failure: Option<String>,
    explain: impl Fn(Fault) -> String,
) -> Result<()> {
    let failure = failure.or_else(|| {
        let applied = apply(transaction.as_mut(), view);
        let committed =
            applied.and_then(|()| transaction.iter().try_for_each(|one| one.commit(None)));
        committed.err().map(|error| explain(Fault::Files(error)))
    });
    match (failure, transaction.filter(Transaction::has_changes)) {
        (Some(failure), Some(transaction)) => bail!("{failure}\n{}", roll_back(transaction)),
        (Some(failure), None) => bail!(failure),
        (None, transaction) => transaction.into_iter().for_each(Transaction::keep),
    }
    Ok(())
}

/// Returns what to tell people.
fn roll_back(transaction: Transaction) -> String {
    match transaction.roll_back() {
        Ok(displaced) => format!("its changes were rolled back{displaced}"),
        Err(error) => format!("the rollback failed: {error:#}"),
    }
}

/// Ends a committed transaction if the journal has the result for good. If it has not, the next
/// recovery gives it the result.
pub(super) fn keep(transaction: Transaction, journal: &Journal, id: &DeploymentId) {
    if transaction.has_changes()
        && matches!(journal.state(id), State::Unsent(_) | State::Done)
        && files::sync_parent(&journal.result_path(id)).is_ok()
    {
        transaction.keep();
    }
}

impl From<ServiceFailure> for Fault {
    fn from(failure: ServiceFailure) -> Self {
        match failure {
            ServiceFailure::Refused(refusal) => Self::Unit(refusal),
            ServiceFailure::Checkpoint(objections) => Self::Files(objections.into()),
        }
    }
}

/// A fault in words, with the policy that would allow what was refused.
pub(super) fn explain(fault: Fault, grant: &Grant, policy: &Policy) -> String {
    let (refused, lines) = match fault {
        Fault::Unit(refusal) => {
            let refusal = Refusal::Services(refusal);
            (refusal.to_string(), Vec::from_iter(grant.remedy(&refusal).map(|remedy| remedy.line)))
        }
        Fault::Files(error) => match error.downcast_ref::<Objections>() {
            Some(objections) => (objections.to_string(), policy_lines(objections, grant)),
            None => return format!("failed to apply the changes: {error:#}"),
        },
    };
    if lines.is_empty() {
        return format!("refused: {refused}");
    }
    format!("refused: {refused}\n{}", policy.advice(&grant.table_with(lines)))
}

fn policy_lines(objections: &Objections, grant: &Grant) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some((last, others)) = objections.missing_grants().split_last() {
        let granted = grant.files.write.iter().map(AsRef::as_ref).chain(others.iter().copied());
        let granted = Vec::from_iter(granted.map(|path| path.display()));
        lines.push(list_line("write", &granted, &last.to_string_lossy()));
    }
    if objections.paths(Reason::Privileged).next().is_some() {
        lines.push("privileged_files = true".into());
    }
    lines
}

/// Finishes or rolls back what a crash left halfway. It must come before an interrupted deployment
/// is answered or run again. Returns whether all is settled.
pub fn recover(journal: &Journal, paths: &Paths) -> bool {
    let mut is_settled = true;
    let recovered = changes::recover(paths, &mut |id, recovered| {
        let note = match recovered {
            Recovered::Committed(Some(outcome)) => return answer(journal, id, &outcome),
            Recovered::Committed(None) => return Ok(()),
            Recovered::RolledBack(displaced) => {
                format!("it was interrupted, and its changes were rolled back{displaced}")
            }
            Recovered::Undone => "its changes were undone".into(),
            Recovered::Failed(cause) => {
                is_settled = false;
                error!(deployment = %id, "the rollback failed: {cause:#}");
                journal.log(id).note(&format!("the rollback failed: {cause:#}"));
                return Ok(());
            }
        };
        info!(deployment = %id, "{note}");
        // The end of its log is a part of the answer that Heat gets.
        journal.log(id).note(&note);
        Ok(())
    });
    recovered.inspect_err(|cause| error!("{cause:#}")).is_ok() && is_settled
}

fn answer(journal: &Journal, id: &DeploymentId, outcome: &Outcome) -> Result<()> {
    let claim = journal.claim(id);
    match claim.state() {
        State::Interrupted(_) => {
            info!(deployment = %id, "its changes had been committed, so it is complete");
            claim.answer(&journal.record(id), outcome)?;
            claim.flush()
        }
        State::Unsent(_) => claim.flush(),
        State::Unknown(cause) => bail!(cause),
        _ => Ok(()),
    }
}
