use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::console::Console;
pub use super::console::Format;
use super::input::{self, Input, Step};
use crate::agent::status;
use crate::delivery::Verdict;
use crate::deploy::{Flow, Pass, Setup, Status};
use crate::model::{Entry, Raw};
use crate::paths::Paths;
use crate::{log, refresh};

/// How long a person is kept waiting while Heat does not take a result.
const PATIENCE: Duration = Duration::from_secs(10);

/// Run the deployments in a file once, and signal those that ask for it
///
/// Exits 0; 1 if a deployment failed or was left unfinished, or Heat did not take a result; or 2
/// for unusable input.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield apply metadata.json --policy policy.toml")]
pub struct Args {
    #[command(flatten)]
    input: input::Args,

    /// Print a list of {id, name, group, status, signal}
    #[arg(long)]
    json: bool,

    /// Run them even if they have run before
    #[arg(long)]
    force: bool,
}

/// Whether deployments that have run before run again.
#[derive(PartialEq)]
pub enum Again {
    Yes,
    No,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (input, setup) = (Input::load(&args.input)?, Setup::load(paths)?);
    let Some(Step::Run(list)) = input.steps().next_step() else { return Ok(ExitCode::SUCCESS) };
    let mut pass = Pass::begin(&setup)?;
    refresh::note_applied(&setup, &mut pass.runner, &list)?;
    // Without this the deployments still run, but those that are queued cannot be seen.
    let _announced = (list.len() > 1).then(|| status::announce_applying(paths, &list));
    let again = if args.force { Again::Yes } else { Again::No };
    run_now(&setup, pass, &input.metadata, &list, again, Format::json_if(args.json))
}

pub fn run_now(
    setup: &Setup,
    mut pass: Pass<'_>,
    document: &Raw,
    list: &[Entry],
    again: Again,
    format: Format,
) -> Result<ExitCode> {
    if again == Again::Yes {
        list.iter().try_for_each(|entry| pass.forget(entry))?;
    }
    let mut console = Console::new(format);
    let (decisions, rendered) = refresh::render_merged(setup, document, list);
    let mut flow = pass.deploy(list, &mut console);
    if flow == Flow::Finished {
        flow = pass.answer_merged(list, &decisions, &rendered, &mut console);
    }
    drop(pass);
    let mut undelivered = setup.finish_delivery(PATIENCE);
    undelivered.retain(|(_, verdict)| *verdict != Verdict::Stale);

    // Merged configs are answered last, but belong where the file has them.
    let places: HashMap<_, _> = list.iter().map(|one| &one.id).zip(0_usize..).collect();
    console.reports.sort_by_key(|report| places.get(&report.id).copied());
    console.print_summary()?;
    let complain = |text: String| log::report("heatshield", &anyhow!(text));
    for (id, cause) in undelivered.iter().filter_map(|(id, verdict)| Some((id, verdict.cause()?))) {
        complain(format!(
            "Heat has not taken the result of {id}: {cause}\n`heatshield retry {id}` sends it again"
        ));
    }
    setup.policy.mistakes().for_each(|mistake| complain(mistake.into()));
    let unfinished = Vec::from_iter(console.reports.iter().filter(|report| report.is_unfinished));
    if let Some(first) = unfinished.first() {
        complain(format!("{} left unfinished; {}: {}", unfinished.len(), first.id, first.reason));
    }

    if flow == Flow::Held {
        complain("once it is approved, repeat this command to go on, without any `--force`".into());
    }

    let is_cut_short = flow != Flow::Finished || !unfinished.is_empty();
    let failed = console.count(Status::Failed) > 0 || !undelivered.is_empty() || is_cut_short;
    let is_unusable =
        setup.policy.mistakes().next().is_some() && console.count(Status::Complete) == 0;
    Ok(if failed && is_unusable { super::UNUSABLE } else { failed.into() }.into())
}
