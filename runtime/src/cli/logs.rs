use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use super::find_deployment;
use crate::journal::log::MARGINS;
use crate::journal::{Journal, State};
use crate::model::{DeploymentId, Outcome};
use crate::paths::Paths;
use crate::text::Gutter;

/// Show what a deployment printed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield logs -f d646489d")]
pub struct Args {
    /// An id, its start, or a name
    id: String,

    /// Keep showing new output until the deployment ends
    #[arg(short, long)]
    follow: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let id = find_deployment(paths, &args.id)?.id;
    let shown = show(&Journal::new(paths), &id, args.follow);
    let reader_left = |error: &anyhow::Error| {
        error
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    shown.or_else(|error| if reader_left(&error) { Ok(()) } else { Err(error) })?;
    Ok(ExitCode::SUCCESS)
}

fn show(journal: &Journal, id: &DeploymentId, follow: bool) -> Result<()> {
    let [older, current] = journal.log_paths(id);
    if let Ok(mut file) = File::open(older) {
        copy(&mut file)?;
    }
    let mut open: Option<File> = None;
    let mut ended = !follow;
    loop {
        // The file in hand is read to its end before its successor is.
        let rotated = open.as_ref().is_none_or(|file| is_replaced(file, &current));
        open.as_mut().map(copy).transpose()?;
        if let Some(mut next) = rotated.then(|| File::open(&current).ok()).flatten() {
            copy(&mut next)?;
            open = Some(next);
        }
        if ended {
            return if open.is_some() { Ok(()) } else { show_result(journal, id) };
        }
        ended = !matches!(journal.state(id), State::New | State::Running);
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn is_replaced(file: &File, path: &Path) -> bool {
    file.metadata().ok().map(|found| found.ino()) != path.metadata().ok().map(|found| found.ino())
}

fn copy(file: &mut File) -> io::Result<()> {
    io::copy(file, &mut io::stdout()).and_then(|_| io::stdout().flush())
}

/// For a deployment that the Python agent ran, or whose log has made way for newer ones.
fn show_result(journal: &Journal, id: &DeploymentId) -> Result<()> {
    let result = journal
        .result(id)
        .ok()
        .flatten()
        .with_context(|| format!("{id} has no log: it has not run here"))?;
    let mut gutter = Gutter::new(MARGINS);
    let streams = [Outcome::STDOUT, Outcome::STDERR].into_iter().enumerate();
    let text: String =
        streams.map(|(stream, name)| gutter.push(stream, result.text(name).as_bytes())).collect();
    Ok(io::stdout().write_all((text + gutter.end_line()).as_bytes())?)
}
