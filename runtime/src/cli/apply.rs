use std::collections::{HashMap, HashSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::apply_template::{Applying, withdraw_holds};
use super::console::Console;
pub use super::console::Format;
use super::input::{self, Input, Step, Steps};
use crate::agent::status;
use crate::delivery::Verdict;
use crate::deploy::{Again, Flow, Observer, Pass, Report, Setup, Status};
use crate::model::{Entry, Raw};
use crate::paths::Paths;
use crate::template::resource_part;
use crate::{log, refresh};

/// How long a person is kept waiting while Heat does not take a result.
const PATIENCE: Duration = Duration::from_secs(10);

/// Run the deployments in a file once, and signal those that ask for it
///
/// Exits 0; 1 if a deployment failed or was left unfinished, or Heat did not take a result; or 2
/// for unusable input.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield apply metadata.json --policy policy.toml\n  \
    heatshield apply stack.yaml --parameter port=8080 --server web")]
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

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (input, setup) = (Input::load(&args.input)?, Setup::load(paths)?);
    let mut pass = Pass::begin(&setup)?;
    let again = if args.force { Again::Yes } else { Again::No };
    let mut console = Console::new(Format::json_if(args.json));
    let (mut steps, mut flow) = (input.steps(), Flow::Finished);
    let mut template = input.template().map(|_| Applying::new(&setup, again));
    let (mut wanted, mut announced, mut places) = (HashSet::new(), None, HashMap::new());
    while let Some(step) = steps.next_step() {
        let list = match step {
            Step::Run(list) => list,
            Step::Blocked(report) => {
                places.insert(report.id.clone(), places.len());
                console.finished(report);
                continue;
            }
        };
        for entry in &list {
            wanted.insert(entry.id.clone());
            places.insert(entry.id.clone(), places.len());
        }
        if flow == Flow::Suspended {
            list.iter().for_each(|one| not_reached(one, &mut console));
            continue;
        }
        refresh::note_applied(&setup, &mut pass.runner, &list)?;
        // Without this the deployments still run, but those that are queued cannot be seen.
        announced = (list.len() > 1).then(|| status::announce_applying(paths, &list));
        let reported = console.reports.len();
        let ended = match &mut template {
            Some(template) => template.deploy(&mut pass, &list, &mut steps, &mut console)?,
            None if pass.prepare_reruns(&list, again, &mut console)? == Flow::Held => {
                let told =
                    HashSet::<_>::from_iter(console.reports[reported..].iter().map(|one| &one.id));
                let others = Vec::from_iter(list.iter().filter(|one| !told.contains(&one.id)));
                others.into_iter().for_each(|one| not_reached(one, &mut console));
                Flow::Held
            }
            None => deploy(&setup, &mut pass, &input.metadata, &list, &mut console),
        };
        flow = flow.and(ended);
    }
    if let Some(template) = input.template() {
        withdraw_holds(&setup.journal, &template.stack_id(), &wanted)?;
    }
    // The agent's passes need not wait for the parallel deployments either.
    drop(pass);
    let flow = flow.and(setup.finish_parallel(&mut console));
    drop(announced);
    // Merged configs and parallel deployments end last, but belong where the file has them.
    console.reports.sort_by_key(|report| places.get(&report.id).copied());
    finish(&setup, flow, &console)
}

/// Runs one deployment that the journal or Heat's list holds.
pub fn run_now(setup: &Setup, entry: Entry, again: Again) -> Result<ExitCode> {
    let (mut pass, list) = (Pass::begin(setup)?, [entry]);
    let mut console = Console::new(Format::Text);
    let flow = if resource_part(&list[0].id).is_some() {
        Applying::new(setup, again).deploy(&mut pass, &list, &mut Steps::default(), &mut console)?
    } else {
        match pass.prepare_reruns(&list, again, &mut console)? {
            Flow::Finished => deploy(setup, &mut pass, &Raw::default(), &list, &mut console),
            held => held,
        }
    };
    drop(pass);
    let flow = flow.and(setup.finish_parallel(&mut console));
    finish(setup, flow, &console)
}

fn not_reached(entry: &Entry, console: &mut Console) {
    console.finished(Report::unfinished(&entry.open(), "not reached; the next `apply` runs it"));
}

fn deploy(
    setup: &Setup,
    pass: &mut Pass<'_>,
    document: &Raw,
    list: &[Entry],
    console: &mut Console,
) -> Flow {
    let (decisions, rendered) = refresh::render_merged(setup, document, list);
    match pass.deploy(list, console) {
        Flow::Finished => pass.answer_merged(list, &decisions, &rendered, console),
        cut_short => cut_short,
    }
}

/// Waits for the signals, sums up, and gives the exit status.
fn finish(setup: &Setup, flow: Flow, console: &Console) -> Result<ExitCode> {
    let mut undelivered = setup.finish_delivery(PATIENCE);
    undelivered.retain(|(_, verdict)| *verdict != Verdict::Stale);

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
