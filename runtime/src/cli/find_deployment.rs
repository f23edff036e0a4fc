//! Finds the deployment that a person means.

use anyhow::{Result, bail, ensure};

use crate::agent::status::{self, Extent};
use crate::changes;
use crate::journal::{Journal, State};
use crate::model::{Deployment, DeploymentId, Entry};
use crate::paths::Paths;
use crate::policy::{Changes, Grant};

/// By its id, its name, or the start of its id. Of several with one name, the latest is meant.
pub fn find_deployment(paths: &Paths, word: &str) -> Result<Deployment> {
    // An unset shell variable would otherwise match whichever deployment has no name.
    ensure!(!word.is_empty(), "the id is empty; `heatshield status --all` lists the deployments");
    let mut all = status::deployments(paths, Extent::All);
    let exact = all.iter().find(|one| one.id.as_str() == word);
    if let Some(found) = exact.or_else(|| all.iter().rfind(|one| one.open().name() == word)) {
        return Ok(found.open());
    }
    all.retain(|one| one.id.as_str().starts_with(word));
    match &all[..] {
        [only] => Ok(only.open()),
        [] => bail!("there is no deployment {word:?}; `heatshield status --all` lists them"),
        _ => bail!("{} ids start with {word:?}; give more of it", all.len()),
    }
}

/// Like [`find_deployment`], but it also finds the runs that no journal knows, such as `hook run`'s.
pub fn find_changes(paths: &Paths, word: &str) -> Result<DeploymentId> {
    let mut kept = changes::kept(paths)?;
    kept.retain(|id| !word.is_empty() && id.as_str().starts_with(word));
    kept.sort();
    kept.dedup();
    if let Some(exact) = kept.iter().find(|id| id.as_str() == word) {
        return Ok(exact.clone());
    }
    match (find_deployment(paths, word), kept.as_slice()) {
        (Err(_), [only]) if !Journal::new(paths).record_path(only).exists() => Ok(only.clone()),
        (Ok(found), _) if !kept.contains(&found.id) => {
            let grant = Journal::new(paths).audit(&found.id).and_then(|audit| audit.grant);
            match grant.filter(|grant| grant.changes == Changes::Keep) {
                Some(Grant { group, .. }) => bail!(
                    "{} changed only the workspace of {group}, which keeps no history; use \
                     `heatshield workspace diff {group}` or `heatshield workspace reset {group}`",
                    found.id
                ),
                None => Ok(found.id),
            }
        }
        (found, _) => Ok(found?.id),
    }
}

/// The same, but a name means the one deployment of that name that has not ended. An update keeps
/// the name, so the latest may be the cure for the one that hangs. If another run of it is held,
/// this gives what that would run.
pub fn find_unfinished(paths: &Paths, word: &str) -> Result<Deployment> {
    let found = find_among_unfinished(paths, word)?;
    let rerun = Journal::new(paths).held_rerun(&found.id);
    Ok(rerun.map(|hold| hold.deployment(&found.id)).unwrap_or(found))
}

fn find_among_unfinished(paths: &Paths, word: &str) -> Result<Deployment> {
    let found = find_deployment(paths, word)?;
    if found.id.as_str() == word || found.name() != word {
        return Ok(found);
    }
    let journal = Journal::new(paths);
    let all = status::deployments(paths, Extent::All);
    let is_unfinished = |id| !journal.state(id).has_ended() || journal.held_rerun(id).is_some();
    let unfinished = all.iter().filter(|one| is_unfinished(&one.id));
    let mut named = Vec::from_iter(unfinished.map(Entry::open).filter(|one| one.name() == word));
    let describe = |one: &Deployment| {
        let has_begun = journal.state(&one.id) != State::New;
        format!("{} ({})", one.id, if has_begun { "begun" } else { "queued" })
    };
    ensure!(
        named.len() <= 1,
        "several deployments are named {word:?}; give one of their ids: {}",
        Vec::from_iter(named.iter().map(describe)).join(", ")
    );
    Ok(named.pop().unwrap_or(found))
}
