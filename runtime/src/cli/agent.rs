use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent::{Agent, Name};
use crate::log;
use crate::paths::Paths;
use crate::settings::{Arguments, Settings};

/// Poll Heat, and run the deployments that it lists
///
/// Reads etc/os-collect-config.conf and the data that cloud-init got from Heat.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield agent --once")]
pub struct Args {
    /// Do what is due now, then exit: 0, or 1 if the refresh itself failed
    #[arg(long)]
    once: bool,

    /// Read settings from this file instead; may be repeated
    #[arg(long, value_name = "FILE")]
    config_file: Vec<PathBuf>,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let arguments = Arguments::with_files(args.config_file);
    let settings = Settings::load(paths, &arguments)?;
    log::start_as_set(settings.debug, settings.log_file.clone());
    let mut agent = Agent::new(paths, Name::Heatshield, arguments, settings);
    if !args.once {
        return agent.serve().map(|()| ExitCode::SUCCESS);
    }
    let status = agent.settle()?.unwrap_or_default();
    agent.sign_off();
    Ok(u8::from(!status.success()).into())
}
