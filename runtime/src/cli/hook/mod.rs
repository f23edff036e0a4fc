use std::process::ExitCode;

use anyhow::Result;

use super::author;
use crate::paths::Paths;

/// Write, install and enable hooks
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  heatshield hook enable script")]
pub enum Command {
    #[command(flatten)]
    Author(author::Command),
}

pub fn run(paths: &Paths, command: Command) -> Result<ExitCode> {
    match command {
        Command::Author(command) => author::run(paths, command),
    }
}
