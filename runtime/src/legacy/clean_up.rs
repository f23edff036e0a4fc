//! `50-heat-config-<group>`: a built-in hook undoes what Heat no longer lists.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::Value;
use tracing::Level;

use crate::catalog::Hook;
use crate::deploy::{Runner, Setup};
use crate::model::{Deployment, Entry, Kind};
use crate::paths::Paths;
use crate::{log, refresh};

pub fn main(paths: &Paths, group: &str) -> Result<ExitCode> {
    log::start(Level::INFO);
    let hook = Hook::builtin_as_asked(group, paths)?;
    ensure!(hook.component.manifest.prune, "the hook {group} has nothing to clean up");
    let deployments = match refresh::list::read(paths) {
        // The two Python parts disagree on whether this fails the refresh.
        Err(error) if group == "docker-compose" => return Err(error),
        Ok(Some(list)) if group == "docker-compose" => {
            Ok(Some(list.into_iter().map(as_project).collect()))
        }
        deployments => deployments,
    };
    let setup = Setup::unattended(paths);
    let pruned = deployments.and_then(|list| match list {
        Some(list) => refresh::clean_up(&setup, &mut Runner::new(&setup), hook.into(), &list),
        None => Ok(()),
    });
    if let Err(error) = pruned {
        tracing::error!("failed to clean up after {group}: {error:#}");
    }
    Ok(ExitCode::SUCCESS)
}

/// The Python part reads only `name`, `group` and `config`, so a flaw elsewhere must not keep a
/// project's file from being written. Inputs stay if they can, since policy may ask for them.
fn as_project(entry: Entry) -> Entry {
    if !matches!(entry.kind, Kind::Malformed(_)) {
        return entry;
    }
    let Value::Object(mut document) = entry.open().document else { return entry };
    if document.get("group").is_none_or(|group| group != "docker-compose") {
        return entry;
    }
    document.insert("id".into(), entry.id.as_str().into());
    let with_id = Deployment::new(document.clone().into());
    if matches!(with_id.kind, Kind::Hook(_)) {
        return Entry::from(&with_id);
    }
    document.retain(|key, _| ["id", "name", "group", "config"].contains(&key.as_str()));
    Entry::from(&Deployment::new(document.into()))
}
