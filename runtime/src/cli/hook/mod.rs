mod disable;
mod enable;
mod install;
mod list;
mod precompile;
mod sign;
mod uninstall;

use std::process::ExitCode;

use anyhow::Result;

use super::author;
use crate::paths::Paths;

/// Write, publish, install and enable hooks
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  heatshield hook enable script")]
pub enum Command {
    #[command(flatten)]
    Author(author::Command),
    Sign(sign::Args),
    List(list::Args),
    Enable(enable::Args),
    Disable(disable::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Precompile(precompile::Args),
}

pub fn run(paths: &Paths, command: Command) -> Result<ExitCode> {
    match command {
        Command::Author(command) => return author::run(paths, command),
        Command::Enable(args) => return enable::run(paths, args),
        Command::Sign(args) => sign::run(args)?,
        Command::List(args) => list::run(paths, args)?,
        Command::Disable(args) => disable::run(paths, args)?,
        Command::Install(args) => install::run(paths, args)?,
        Command::Uninstall(args) => uninstall::run(paths, args)?,
        Command::Precompile(args) => precompile::run(paths, args)?,
    }
    Ok(ExitCode::SUCCESS)
}
