//! `55-heat-config`: runs what is new in the list of deployments.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use tracing::Level;

use crate::deploy::{Logged, Pass, Setup};
use crate::paths::Paths;
use crate::{log, refresh};

/// What the hooks do is for Heat to hear. It does not fail the refresh.
pub fn main(paths: &Paths) -> Result<ExitCode> {
    log::start(Level::INFO);
    let list = paths.deployment_list();
    ensure!(list.exists(), "No config file {}; os-refresh-config writes it", list.display());
    if let Err(error) = fs::set_permissions(&list, Permissions::from_mode(0o600)) {
        tracing::warn!("failed to make {} private: {error}", list.display());
    }
    let deployments = refresh::list::read(paths).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        None
    });

    let setup = Setup::unattended(paths);
    let flow = Pass::begin(&setup)?.deploy(&deployments.unwrap_or_default(), &mut Logged);
    let flow = flow.and(setup.finish_parallel(&mut Logged));
    setup.finish_unattended();
    Ok(refresh::exit_status(flow).into())
}
