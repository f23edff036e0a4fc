//! Lets a hook undo what is no longer listed, but only when that is beyond doubt.
//!
//! The hook is given the deployments that it must keep, and removes whatever else it has made. So a
//! list that is short for any reason but a withdrawal would destroy live services.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::catalog::Hook;
use crate::collect::{self, Source};
use crate::delivery::Lists;
use crate::deploy::{Runner, Setup};
use crate::files;
use crate::model::{Deployment, DeploymentId, Entry, Group, Kind};
use crate::paths::Paths;
use crate::render::metadata;

const DOUBT: &str = "nothing is removed without a fresh, whole list from Heat";

/// Who listed a deployment, for those that Heat did not. Only the same source can withdraw it.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum ListedBy {
    /// `heatshield apply`, which has no way to withdraw anything.
    Hand,
    Local,
}

/// The content of `/var/lib/heatshield/listed-by.json`, by id.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Origins(BTreeMap<String, ListedBy>);

/// `in_hand` is the list that this refresh is deploying.
pub fn clean_up(
    setup: &Setup,
    runner: &mut Runner<'_>,
    hook: Rc<Hook>,
    in_hand: &[Entry],
) -> Result<()> {
    let group = &hook.grant.group.clone();
    let listing = setup.withdrawals();
    let collected = match listing {
        Some(listing) => listing.lists(),
        None => {
            Lists::without_transport(collect::lists(&metadata::current_files(&setup.paths)?)).into()
        }
    };
    let origins = Origins::update(&setup.paths, |origins| origins.note(&collected, group))?;
    let lists = match listing {
        Some(listing) => listing.fresh_lists().context(DOUBT)?,
        // With no agent behind it, the list in hand is the caller's word, unless it is the first boot's.
        None if collected.is_whole()
            || collect::entries(&metadata::current_files(&setup.paths)?).is_none() =>
        {
            collected
        }
        None => bail!(DOUBT),
    };
    setup.check_policy()?;

    let others =
        origins.0.iter().filter(|(_, by)| **by == ListedBy::Hand || !lists.has(Source::Local));
    let others = others.filter_map(|(id, _)| id.parse().ok());
    let others = others.map(|id| name_only(&setup.journal.record(&id)));
    let listed = lists.all.iter().flat_map(|(_, list)| list);
    let listed =
        in_hand.iter().chain(listed).filter(|entry| may_be_of(entry, group)).map(|entry| {
            let deployment = entry.open();
            // A refusal is no withdrawal, but the hook must not act on what was refused either.
            let is_taken = matches!(entry.kind, Kind::Hook(_)) && runner.admit(&deployment).is_ok();
            if is_taken { deployment } else { name_only(&deployment) }
        });
    let mut seen: HashSet<DeploymentId> = HashSet::new();
    let kept = Vec::from_iter(listed.chain(others).filter(|one| seen.insert(one.id.clone())));
    runner.prune(hook, &kept)
}

/// Notes that these deployments came by hand, before any of them runs.
pub fn note_applied(setup: &Setup, runner: &mut Runner<'_>, list: &[Entry]) -> Result<()> {
    let groups = runner.pruning_groups();
    let cleaned_up =
        |entry: &&Entry| matches!(&entry.kind, Kind::Hook(group) if groups.contains(group));
    let applied =
        list.iter().filter(cleaned_up).map(|entry| (entry.id.to_string(), ListedBy::Hand));
    Origins::update(&setup.paths, |origins| origins.0.extend(applied)).map(drop)
}

/// The group of a malformed deployment is not to be relied on.
fn may_be_of(entry: &Entry, group: &Group) -> bool {
    matches!(&entry.kind, Kind::Malformed(_)) || entry.kind == Kind::Hook(group.clone())
}

/// A deployment with no config and no inputs, which only tells the hook what to leave alone.
fn name_only(deployment: &Deployment) -> Deployment {
    let document =
        json!({"id": deployment.id, "name": deployment.name(), "group": deployment.group()});
    Deployment { document, id: deployment.id.clone(), kind: deployment.kind.clone() }
}

impl Origins {
    fn update(paths: &Paths, change: impl FnOnce(&mut Self)) -> Result<Self> {
        let file = paths.state("listed-by.json");
        let mut old = Self::default();
        if file.exists() {
            let read = serde_json::from_str(&files::read_text(&file)?);
            old = read.with_context(|| format!("{} is damaged; remove it", file.display()))?;
        }
        let mut new = old.clone();
        change(&mut new);
        if new != old {
            files::create_dir(&paths.state(""), 0o755)?;
            files::write(&file, serde_json::to_vec(&new)?, 0o600)?;
        }
        Ok(new)
    }

    fn note(&mut self, lists: &Lists, group: &Group) {
        let from = |wanted: Source| lists.all.iter().filter(move |(source, _)| *source == wanted);
        if lists.has(Source::Local) {
            let local = from(Source::Local).flat_map(|(_, list)| list);
            let still_local: HashSet<&str> = local.clone().map(|entry| entry.id.as_str()).collect();
            self.0.retain(|id, by| *by != ListedBy::Local || still_local.contains(id.as_str()));
            let own = local.filter(|entry| may_be_of(entry, group));
            self.0.extend(own.map(|entry| (entry.id.to_string(), ListedBy::Local)));
        }
        for entry in from(Source::Heat).flat_map(|(_, list)| list) {
            self.0.remove(entry.id.as_str());
        }
    }
}
