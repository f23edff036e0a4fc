use std::process::ExitCode;

use tracing::Level;

use crate::journal::Journal;
use crate::paths::Paths;
use crate::{deploy, log};

/// Finish or roll back the changes that a crash left halfway
///
/// Every pass does this first, and heatshield-recover.service does it early in boot. Exits 0, or
/// 1 if something could not be put back.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield recover")]
pub struct Args {}

pub fn run(paths: &Paths) -> ExitCode {
    log::start(Level::INFO);
    u8::from(!deploy::recover(&Journal::new(paths), paths)).into()
}
