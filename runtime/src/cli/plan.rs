use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};

use super::console::{Console, Format};
use super::find_deployment::find_unfinished;
use super::input::{self, Input, Step};
use crate::capability::http::{Origin, Origins};
use crate::changes::Style;
use crate::deploy::{Observer, Setup, Status};
use crate::model::{Deployment, Entry, json};
use crate::paths::Paths;
use crate::plan::{Audience, Planner, Prediction, Workspace, suggest};
use crate::policy::{Changes, Policy, Purpose};
use crate::run::{ServiceCall, Stream, stop};
use crate::text::inert;
use crate::{log, say};

/// Show what deployments would do, by running them in a private copy of the machine
///
/// FILE is what `apply` takes, or the id or name of a deployment that Heat lists. Nothing is
/// changed, recorded or signalled. Needs root. Exits 0; 1 if a deployment would fail; or 2 for
/// unusable input.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield plan template.yaml --suggest-policy")]
pub struct Args {
    #[command(flatten)]
    input: input::Args,

    /// Print apply's list, each item also with {changes, services, network, unseen}
    #[arg(long)]
    json: bool,

    /// Print only the narrowest policy under which they do the same
    #[arg(long, conflicts_with = "json")]
    suggest_policy: bool,

    /// Let them reach this origin, such as https://deb.debian.org; may be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = |text: &str| Origin::try_from(text.to_owned()))]
    allow_http: Vec<Origin>,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (input, policy) = (load(paths, &args.input)?, Policy::load(paths)?);
    stop::on_signals()?;
    let workspace = Workspace::create(paths, Origins(args.allow_http.clone()))?;
    if !args.allow_http.is_empty() {
        warn(
            "warning: requests to these origins are real. The plan of a host script reads all \
             that root can, and can send it there",
        );
    }
    policy.mistakes().for_each(warn);
    if args.suggest_policy {
        let plan = |policy, purpose| plan_all(&input, &workspace, policy, purpose, &mut Silent);
        let suggestion = suggest(&policy, paths, plan)?;
        print(suggestion.toml.trim_end())?;
        return Ok(u8::from(suggestion.has_failure).into());
    }

    let mut terminal = Terminal {
        console: Console::new(Format::Text),
        ungranted: HashSet::new(),
        has_started_units: false,
    };
    let audience: &mut dyn Audience = if args.json { &mut Silent } else { &mut terminal };
    let predictions = plan_all(&input, &workspace, policy, Purpose::Predict, audience)?;
    let [complete, failed, skipped] = [Status::Complete, Status::Failed, Status::Skipped]
        .map(|status| predictions.iter().filter(|one| one.report.status == status).count());
    if args.json {
        print(&json::indented(&serde_json::to_value(&predictions)?, 2))?;
    } else {
        say!(
            "{complete} would complete, {failed} would fail, {skipped} skipped; nothing was changed"
        );
    }
    Ok(u8::from(failed > 0).into())
}

/// A word that names no file means a deployment.
fn load(paths: &Paths, args: &input::Args) -> Result<Input> {
    let is_no_file = |word: &&str| !word.contains('/') && args.file.symlink_metadata().is_err();
    let Some(word) = args.file.to_str().filter(is_no_file) else { return Input::load(args) };
    let found =
        find_unfinished(paths, word).with_context(|| format!("there is no file {word:?}"))?;
    ensure!(
        !args.has_template_flags(),
        "{word:?} is a deployment, and those flags are for a template"
    );
    Ok(vec![Entry::from(&found)].into())
}

fn plan_all(
    input: &Input,
    workspace: &Workspace,
    policy: Policy,
    purpose: Purpose,
    audience: &mut dyn Audience,
) -> Result<Vec<Prediction>> {
    let mut setup = Setup::load(&workspace.paths)?;
    setup.policy = policy;
    let mut planner = Planner::new(workspace, &setup, purpose)?;
    let (mut steps, mut predictions) = (input.steps(), Vec::new());
    while let Some(step) = steps.next_step() {
        match step {
            Step::Run(entries) => {
                let planned = planner.plan(&entries, &input.metadata, audience)?;
                planned.iter().for_each(|prediction| steps.record(&prediction.report));
                predictions.extend(planned);
            }
            Step::Blocked(report) => audience.predicted(predictions.push_mut(report.into())),
        }
    }
    Ok(predictions)
}

/// A policy that a full disk has cut short must not pass for a whole one.
fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("failed to write the plan"),
    }
}

fn warn(text: &str) {
    log::report("heatshield", &anyhow!("{text}"));
}

struct Silent;

impl Observer for Silent {}

impl Audience for Silent {}

/// Shows each deployment as `apply` does, and then what it would do.
struct Terminal {
    console: Console,
    /// The groups of which it has said that they have no grant.
    ungranted: HashSet<String>,
    has_started_units: bool,
}

impl Observer for Terminal {
    fn started(&mut self, deployment: &Deployment) {
        self.console.started(deployment);
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.console.output(stream, bytes);
    }
}

impl Audience for Terminal {
    fn style(&self) -> Option<Style> {
        Some(Style::of_stdout())
    }

    fn predicted(&mut self, prediction: &Prediction) {
        self.console.finished(prediction.report.clone());
        if prediction.real.as_ref().is_some_and(|real| real.is_as_asked)
            && self.ungranted.insert(prediction.report.group.clone())
        {
            say!(
                "  policy grants this group nothing, so it is planned with what its hook asks for"
            );
        }
        let changes = prediction.real.as_ref().map(|real| real.grant.changes);
        if changes == Some(Changes::Keep) && !prediction.changes.is_empty() {
            say!("  only its workspace changes; these paths would then differ from the machine's:");
        } else if !prediction.is_kept && !prediction.changes.is_empty() {
            say!("  none of these changes would be applied:");
        }
        let _ = io::stdout().write_all(prediction.diff.as_bytes());
        for call in &prediction.services {
            say!("{}", format!("systemctl {} {}", call.action, inert(&call.unit)).trim_end());
        }
        for destination in &prediction.network {
            let how = match destination {
                _ if !prediction.unreached.contains(destination) => "",
                origin if origin.contains("://") => {
                    " (not reached; that takes --allow-http, and `http` in a table)"
                }
                _ => " (not reached)",
            };
            say!("network {}{how}", inert(destination));
        }
        prediction.unseen.iter().for_each(|attempt| say!("unseen {}", inert(attempt)));
        self.has_started_units |= prediction.services.iter().any(ServiceCall::runs_unit);
        if self.has_started_units && prediction.report.status == Status::Failed {
            say!("  no unit really starts in a plan, so it may fail only because it needs one");
        }
        say!("");
    }
}
