//! `heatshield approve`, and the holds that nothing waits on any more.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::advance::Host;
use super::{Runner, Setup};
use crate::journal::{HeldBy, Journal, State};
use crate::model::{Deployment, DeploymentId, Entry};

/// Lets the next pass run a held deployment, as it is now. After an error it is not approved.
pub fn approve(journal: &Journal, host: &impl Host, deployment: &Deployment) -> Result<HeldBy> {
    let id = &deployment.id;
    // A run keeps its claim until it ends, which is too long to wait for.
    ensure!(journal.state(id) != State::Running, "{id} is running already");
    let is_withdrawn = journal.hold(id).is_none_or(|hold| hold.held_by == HeldBy::Refresh)
        && host.is_withdrawn(id);
    let claim = journal.claim(id);
    let hold = match (claim.state(), journal.hold(id)) {
        (State::Unknown(cause), _) => bail!(cause),
        (_, Some(hold)) if hold.is_rerun => hold,
        (State::Unsent(_) | State::Done, _) => {
            bail!("{id} has already finished; `heatshield status {id}` shows how")
        }
        _ if is_withdrawn => bail!(
            "{id} cannot be approved, because Heat has replaced or withdrawn it; \
             `heatshield status` shows what Heat wants now"
        ),
        (_, None) => bail!("{id} is not held; `heatshield status {id}` shows what it waits for"),
        (_, Some(hold)) => hold,
    };
    ensure!(
        hold.digest == deployment.digest(),
        "{id} has changed since it was held; look at it again once `heatshield status` shows it as held"
    );
    let held_by = hold.held_by;
    claim.approve(hold)?;
    Ok(held_by)
}

/// One that policy refuses anyway fails at once, or any stack could hold up the rest.
pub(super) fn is_needed(setup: &Setup, runner: &Runner<'_>, deployment: &Deployment) -> bool {
    let (policy, kind) = (&setup.policy, &deployment.kind);
    let stays_held = || !policy.waives_approval(kind) && setup.journal.is_held(deployment);
    (policy.needs_approval(kind) || stays_held()) && runner.admit(deployment).is_ok()
}

/// What a person is told of a held deployment.
pub(super) fn advice(id: &DeploymentId) -> String {
    format!(
        "held for approval; `heatshield plan {id}` shows what it would do, \
         `heatshield approve {id}` lets it run, and `cancel` refuses it"
    )
}

/// Removes the holds of deployments that have ended, or that the server's own `list` has lost.
/// Nothing is lost by a mistake here: a deployment that comes back is held again.
pub(super) fn remove_stale_holds(setup: &Setup, list: &[Entry]) {
    let (journal, held) = (&setup.journal, setup.journal.holds());
    if held.is_empty() {
        return;
    }
    let listed: HashSet<&DeploymentId> = list.iter().map(|entry| &entry.id).collect();
    let is_withdrawn = |id: &DeploymentId| {
        setup.held_by == HeldBy::Refresh
            && journal.hold(id).is_none_or(|hold| hold.held_by == HeldBy::Refresh)
            && setup.withdrawals().map_or(!listed.contains(id), |heat| heat.is_withdrawn(id))
    };
    let has_ended = |id| journal.state(id).has_ended() && journal.held_rerun(id).is_none();
    for id in held.iter().filter(|id| has_ended(id) || is_withdrawn(id)) {
        let _ = journal.try_claim(id).map(|claim| claim.remove_hold());
    }
}
