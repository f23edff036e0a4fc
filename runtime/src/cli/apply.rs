use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::console::Console;
use crate::deploy::{Flow, Pass, Setup, Status};
use crate::journal::Journal;
use crate::model::{Deployment, Entry, Raw, document};
use crate::paths::Paths;
use crate::{log, refresh};

/// How long a person is kept waiting while Heat does not take a result.
const PATIENCE: Duration = Duration::from_secs(10);

/// Run the deployments in a file once, and signal those that ask for it
///
/// Exits 0, 1 if a deployment failed or Heat did not take a result, or 2 for unusable input.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield apply metadata.json --policy policy.toml")]
pub struct Args {
    /// A Heat metadata document, a list of deployments, or one; JSON or YAML
    file: PathBuf,

    /// Print a list of {id, name, group, status, signal}
    #[arg(long)]
    json: bool,

    /// Run them even if they have run before
    #[arg(long)]
    force: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let contents = document::contents(document::read(&args.file)?);
    let contents =
        contents.with_context(|| format!("{} holds no deployments", args.file.display()))?;
    let deployments = Vec::from_iter(Entry::list(&contents.list).iter().map(Entry::open));
    let setup = Setup::load(paths)?;
    run_now(&setup, &contents.metadata, &deployments, args.force, args.json)
}

pub fn run_now(
    setup: &Setup,
    document: &Raw,
    deployments: &[Deployment],
    force: bool,
    json: bool,
) -> Result<ExitCode> {
    let mut pass = Pass::begin(setup)?;
    if force {
        let journal = Journal::new(&setup.paths);
        deployments.iter().try_for_each(|deployment| journal.forget(&deployment.id))?;
    }
    let mut console = Console::new(json);
    let entries = Vec::from_iter(deployments.iter().map(Entry::from));
    let (decisions, rendered) = refresh::render_merged(setup, document, &entries);
    let flow = pass.deploy(deployments, &mut console);
    if flow == Flow::Finished {
        pass.settle_merged(deployments, &decisions, &rendered, &mut console);
    }
    let undelivered = pass.finish(PATIENCE);

    // Merged configs are settled last, but belong where the file has them.
    let places: std::collections::HashMap<_, _> =
        deployments.iter().map(|one| &one.id).zip(0_usize..).collect();
    console.reports.sort_by_key(|report| places.get(&report.id).copied());
    console.print_summary()?;
    for (id, cause) in &undelivered {
        let advice = format!("`heatshield retry {id}` sends it again");
        log::report(
            "heatshield",
            &anyhow!("Heat has not taken the result of {id}: {cause}\n{advice}"),
        );
    }
    for mistake in setup.policy.mistakes() {
        log::report("heatshield", &anyhow!("{mistake}"));
    }
    let failed = console.count(Status::Failed) > 0 || !undelivered.is_empty();
    let is_unusable =
        setup.policy.mistakes().next().is_some() && console.count(Status::Complete) == 0;
    Ok(if failed && is_unusable { super::UNUSABLE } else { failed.into() }.into())
}
