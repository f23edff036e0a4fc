use std::process::ExitCode;

use anyhow::Result;

use crate::agent::status_socket;
use crate::paths::Paths;
use crate::settings::Settings;
use crate::{instance, say};

/// Say that this is the same server, though its instance id has changed
///
/// The agent then goes on with the settings and the state on the disk. Never run it on a copy of a
/// server that still exists: both would run and answer the same deployments.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield same-server")]
pub struct Args {}

pub fn run(paths: &Paths) -> Result<ExitCode> {
    let settings = Settings::load(paths, &status_socket::ask(paths).arguments)?;
    if instance::confirm(paths, &settings)? {
        status_socket::wake(paths);
        say!("the state on this disk now counts as this server's");
    } else {
        say!("there was no doubt of it");
    }
    Ok(ExitCode::SUCCESS)
}
