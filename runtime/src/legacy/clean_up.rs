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
    let pruned = deployments.and_then(|deployments| match (deployments, &setup.policy_error) {
        // Bad policy admits no deployment, so everything would look left over.
        (_, Some(error)) => anyhow::bail!("{error}"),
        (Some(deployments), None) => Runner::new(&setup)
            .prune(hook.into(), &Vec::from_iter(deployments.iter().map(|one| one.open()))),
        (None, None) => Ok(()),
    });
    if let Err(error) = pruned {
        tracing::error!("failed to clean up after {group}: {error:#}");
    }
    Ok(ExitCode::SUCCESS)
}
