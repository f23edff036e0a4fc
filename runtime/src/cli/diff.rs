use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::find_deployment::find_changes;
use crate::changes::{self, Style};
use crate::paths::Paths;

/// Show the files and units that a deployment changed from its private copy
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield diff d646489d")]
pub struct Args {
    /// An id, its start, or a name
    id: String,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let id = find_changes(paths, &args.id)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let printed =
        changes::diff(&id, paths, Style::of_stdout(), &mut out).and_then(|()| Ok(out.flush()?));
    match printed {
        // A pager that is closed early is no failure.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {}
        printed => printed?,
    }
    Ok(ExitCode::SUCCESS)
}
