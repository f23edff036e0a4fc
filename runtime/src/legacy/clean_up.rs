//! `50-heat-config-<group>`: a built-in hook undoes what Heat no longer lists.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use tracing::Level;

use crate::catalog::Hook;
use crate::deploy::{Runner, Setup};
use crate::paths::Paths;
use crate::{log, refresh};

pub fn main(paths: &Paths, group: &str) -> Result<ExitCode> {
    log::start(Level::INFO);
    let hook = Hook::builtin_as_asked(group, paths)?;
    ensure!(hook.component.manifest.prune, "the hook {group} has nothing to clean up");
    let deployments = match refresh::list::read(paths) {
        // The two Python parts disagree on whether this fails the refresh.
        Err(error) if group == "docker-compose" => return Err(error),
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
