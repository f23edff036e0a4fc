use std::process::ExitCode;

use anyhow::Result;
use tracing::Level;

use super::find_deployment::find_changes;
use crate::capability::listed;
use crate::changes::{self, LaterChanges, Undone};
use crate::journal::Journal;
use crate::paths::Paths;
use crate::{deploy, log, say};

/// Put back the files that a deployment changed, and return its units to their earlier state
///
/// Heat is not told, and the deployment does not run again. Exits 0, or 1 if it was refused or
/// failed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield undo d646489d")]
pub struct Args {
    /// An id, its start, or a name
    id: String,

    /// Also put back paths that have changed since, and lose those changes
    #[arg(long)]
    force: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    log::start(Level::WARN);
    let journal = Journal::new(paths);
    deploy::recover(&journal, paths);
    let id = find_changes(paths, &args.id)?;
    let later = if args.force { LaterChanges::Overwrite } else { LaterChanges::Refuse };
    match changes::undo(&id, later, paths) {
        Ok(Undone { paths, units }) => {
            journal.log(&id).note("its changes were undone");
            say!("undid {id}; paths put back: {paths}; units: {}", listed(units, "none"));
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            log::report("heatshield", &error);
            Ok(ExitCode::FAILURE)
        }
    }
}
