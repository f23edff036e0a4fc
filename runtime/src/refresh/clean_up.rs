//! Lets a hook undo what is no longer listed, but only when that is beyond doubt.
//!
//! The hook is given the deployments that it must keep, and removes whatever else it has made. So a
//! list that is short for any reason but a withdrawal would destroy live services.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::origins::Origins;
use crate::catalog::Hook;
use crate::collect::{self, Source};
use crate::delivery::Lists;
use crate::deploy::{Runner, Setup};
use crate::model::{Deployment, DeploymentId, Entry, Group, Kind};
use crate::render::metadata;

const DOUBT: &str = "nothing is removed without a fresh, whole list from Heat";

/// `in_hand` is the list that this refresh is deploying.
pub fn clean_up(
    setup: &Setup,
    runner: &mut Runner<'_>,
    hook: Rc<Hook>,
    in_hand: &[Entry],
) -> Result<()> {
    let (group, files) = (&hook.grant.group.clone(), metadata::current_files(&setup.paths)?);
    let lists = fresh_lists(setup, &files);
    // The hook may not tell what it made for this group from what it made for another.
    let is_relevant = |entry: &Entry| {
        may_be_of(entry, group)
            || matches!(&entry.kind, Kind::Hook(other) if runner.catalog.share_a_hook(group, other))
    };
    // A local deployment runs even while Heat is down, so its source is noted in any case.
    let origins = Origins::update(setup, |origins| {
        for file in files.iter().filter(|file| Source::of(file) == Some(Source::Local)) {
            if let Some(list) = collect::entries(std::slice::from_ref(file)) {
                origins.note_local(file.clone(), &list, is_relevant);
            }
        }
        let all = lists.iter().flat_map(|lists| &lists.all);
        for (_, list) in all.filter(|(source, _)| *source == Source::Heat) {
            origins.note_heat(setup, list);
        }
    })?;
    let lists = lists?;
    setup.check_policy()?;
    if is_about_to_hold(setup, group, in_hand) {
        return Ok(());
    }

    let others = origins.ids().map(|id| name_only(&setup.journal.record(&id), group));
    let listed = lists.all.iter().flat_map(|(_, list)| list);
    let listed = in_hand.iter().chain(listed).filter(|entry| is_relevant(entry)).map(|entry| {
        let deployment = entry.open();
        // A refusal is no withdrawal, but the hook must not act on what was refused either.
        let is_taken = matches!(&entry.kind, Kind::Hook(own) if own == group)
            && runner.admit(&deployment).is_ok()
            && !lacks_approval(setup, &deployment);
        if is_taken { deployment } else { name_only(&deployment, group) }
    });
    let mut seen: HashSet<DeploymentId> = HashSet::new();
    let kept = Vec::from_iter(listed.chain(others).filter(|one| seen.insert(one.id.clone())));
    runner.prune(hook, &kept)
}

/// What an update replaces must stay up for as long as the update waits for a person.
fn is_about_to_hold(setup: &Setup, group: &Group, list: &[Entry]) -> bool {
    let (journal, kind) = (&setup.journal, Kind::Hook(group.clone()));
    let is_due = |entry: &&Entry| {
        entry.kind == kind
            && !journal.state(&entry.id).has_ended()
            && !setup.withdrawals().is_some_and(|heat| heat.is_withdrawn(&entry.id))
    };
    setup.policy.needs_approval(&kind)
        && list.iter().find(is_due).is_some_and(|next| !journal.is_approved(&next.open()))
}

/// A config that is held, or that a person has cancelled, must not decide what is removed.
fn lacks_approval(setup: &Setup, deployment: &Deployment) -> bool {
    let (journal, id) = (&setup.journal, &deployment.id);
    let has_succeeded = || {
        let result = journal.result(id).ok().flatten();
        result.is_some_and(|result| result.failure_reason(deployment).is_none())
            && journal.record(id).digest() == deployment.digest()
    };
    setup.policy.needs_approval(&deployment.kind)
        && !journal.is_approved(deployment)
        && !has_succeeded()
}

/// An error if the lists are in doubt.
fn fresh_lists(setup: &Setup, files: &[PathBuf]) -> Result<Arc<Lists>> {
    if let Some(listing) = setup.withdrawals() {
        return listing.fresh_lists().context(DOUBT);
    }
    let found = collect::lists(files);
    if setup.settings().is_some_and(collect::has_transport) {
        // A collector names the files that it has just fetched. The cache alone may be of any age.
        let lists = Lists::with_transport(found);
        ensure!(lists.is_whole() && std::env::var_os("OS_CONFIG_FILES").is_some(), DOUBT);
        return Ok(lists.into());
    }
    // With no Heat to ask, the list in hand is the caller's word, unless it is the first boot's.
    let (is_callers, lists) = (found.is_empty(), Lists::without_transport(found));
    ensure!(is_callers || lists.is_whole(), DOUBT);
    Ok(lists.into())
}

/// Notes that these deployments came by hand, before any of them runs.
pub fn note_applied(setup: &Setup, runner: &mut Runner<'_>, list: &[Entry]) -> Result<()> {
    let groups = runner.pruning_groups();
    let cleaned_up = |entry: &&Entry| {
        let Kind::Hook(own) = &entry.kind else { return false };
        groups.iter().any(|group| runner.catalog.share_a_hook(group, own))
    };
    Origins::update(setup, |origins| origins.note_by_hand(list.iter().filter(cleaned_up))).map(drop)
}

fn may_be_of(entry: &Entry, group: &Group) -> bool {
    match &entry.kind {
        Kind::Hook(own) => own == group,
        Kind::Merged => false,
        // The group of a malformed deployment is not to be relied on.
        Kind::Malformed(_) => true,
        // A component with no config for this action still has what an earlier action made.
        Kind::NothingToDo => entry.open().action() != "DELETE",
    }
}

/// A deployment with no config, which only tells the hook what to leave alone. Its only inputs are
/// those that its key is made of.
fn name_only(deployment: &Deployment, group: &Group) -> Deployment {
    let input = |name: &str| Some(json!({"name": name, "value": deployment.input(name)?}));
    let inputs =
        Vec::from_iter(["deploy_stack_id", "deploy_resource_name"].into_iter().filter_map(input));
    let document =
        json!({"id": deployment.id, "name": deployment.name(), "group": group, "inputs": inputs});
    Deployment { document, id: deployment.id.clone(), kind: deployment.kind.clone() }
}
