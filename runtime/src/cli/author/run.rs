use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::allow::Allowed;
use super::interface::Interface;
use super::progress::{Progress, note};
use super::project::Project;
use super::subject::Subject;
use super::work::Work;
use crate::catalog::{Hook, builtin};
use crate::changes;
use crate::cli::console::{Console, Format};
use crate::cli::table;
use crate::deploy::{self, Execution, Observer, Report, Runner, Setup, Status};
use crate::model::Deployment;
use crate::paths::Paths;
use crate::policy::{Changes, Grant, Limit};
use crate::run::Stream;
use crate::sandbox::observe_machine;
use crate::{say, text};

/// Run a hook once in the production sandbox, with no Heat; it never signals
///
/// The hook gets its config dir, its table in policy, and what the --allow flags add. Exits 0,
/// 1 if the hook failed, or 2 for unusable input.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  heatshield hook run --input name=world\n  \
    heatshield hook run motd.wasm --deployment deployed/ID.json --allow-write /tmp/motd")]
pub struct Args {
    /// A component, a hook's directory, or builtin:NAME [default: .]
    component: Option<PathBuf>,

    /// Print a list of one {id, name, group, status, signal}, as `apply` does, with its `spec`
    #[arg(long)]
    json: bool,

    /// Call the hook's clean-up instead, as if Heat listed only the --deployment, or nothing
    #[arg(long, conflicts_with = "json")]
    prune: bool,

    #[command(flatten)]
    work: Work,

    #[command(flatten)]
    allowed: Allowed,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let setup = Setup::load(paths)?;
    let recorded = args.work.recorded()?;
    let listed = usize::from(recorded.is_some());
    let subject = Subject::find(&args.component.unwrap_or_else(|| implied(recorded.as_ref())))?;
    let (deployment, group) = args.work.deployment(recorded, &subject.name())?;
    let (manifest, machine) = (&subject.component.manifest, observe_machine(paths));
    let rules = args.allowed.table(&group, manifest, &setup.policy, &machine)?;
    let hook = Rc::new(subject.into_hook(&group, Some(&rules), paths));
    let limits = &hook.grant.limits;
    let fits = hook.component.bytes.len() as u64 <= limits.component_size;
    ensure!(fits, hook.grant.breach(Limit::ComponentSize));

    let mut runner = Runner::new(&setup);
    let prepared = runner.prepare(hook.clone(), &mut Progress::new())?;
    if prepared.spec.grant.changes == Changes::Commit {
        deploy::recover(&setup.journal, paths);
    }
    if args.prune {
        return prune(&mut runner, hook, &[deployment][..listed]);
    }

    let mut console = Console::new(Format::json_if(args.json));
    console.started(&deployment);
    let mut show = |stream: Stream, bytes: &[u8]| console.output(stream, bytes);
    let execution = runner.run(&prepared, &deployment, &mut show);
    let execution = execution.map(|execution| execution.settled(&deployment));
    let execution = execution.unwrap_or_else(|error| Execution::refused(&deployment, &error));
    let mut observed = observations(&execution, &prepared.spec.grant);
    if execution.outcome.failure_reason(&deployment).is_none()
        && changes::kept(paths)?.last() == Some(&deployment.id)
    {
        observed.push(format!(
            "its changes are real; see `heatshield diff {}`, and `undo`",
            deployment.id
        ));
    }
    let report = Report::of(&deployment, execution.outcome, &execution.message);
    console.finished(Report { spec: Some(prepared.spec.clone().into()), ..report });
    if args.json {
        console.print_summary()?;
        observed.iter().for_each(|line| note(line));
    } else {
        observed.iter().for_each(|line| say!("  {}", text::indented(line, "    ")));
        say!("\nIts sandbox:");
        table::print_spec(&prepared.spec);
    }
    Ok(u8::from(console.count(Status::Failed) > 0).into())
}

/// The project here or, away from one, the built-in that a recorded deployment names.
fn implied(recorded: Option<&Value>) -> PathBuf {
    let recorded = recorded.cloned().map(Deployment::new);
    let builtin = builtin::groups().find(|name| recorded.iter().any(|one| one.group() == *name));
    match builtin {
        Some(name) if !Project::is_at(Path::new(".")) => format!("builtin:{name}").into(),
        _ => ".".into(),
    }
}

fn prune(runner: &mut Runner<'_>, hook: Rc<Hook>, current: &[Deployment]) -> Result<ExitCode> {
    ensure!(
        hook.component.manifest.prune && Interface::of(&hook.component.bytes)?.prunes(),
        "this hook does not clean up: its manifest lacks prune = true"
    );
    crate::log::start(tracing::Level::WARN);
    let pruned = runner.prune(hook, current);
    match &pruned {
        Ok(()) => say!("pruned"),
        Err(error) => say!("failed: {}", text::indented(&format!("{error:#}"), "  ")),
    }
    Ok(u8::from(pruned.is_err()).into())
}

/// Each refusal, even one that the hook got over, then what the run cost.
fn observations(execution: &Execution, grant: &Grant) -> Vec<String> {
    let audit = &execution.audit;
    let mut lines = Vec::new();
    for refusal in &audit.activity.refusals {
        // A failure's message has told of the first few.
        let (refused, remedy) = (format!("refused: {refusal}"), grant.remedy(refusal));
        if !execution.message.contains(&refused) {
            let table = remedy.as_ref().map(|one| grant.table_with([one.line.clone()]));
            let policy = table.map(|table| format!(". In policy:\n{table}"));
            lines.push(refused + &policy.unwrap_or_default());
        }
        lines.extend(remedy.map(|remedy| {
            // The hook chose the value, and a person will paste it into a shell.
            let value = text::shell_quoted(&remedy.value);
            format!("to allow it for one run, add --allow-{} {value}", remedy.key)
        }));
    }
    lines.extend(audit.unrecorded.iter().cloned());
    let memory = text::rounded_size(audit.activity.peak_memory);
    lines.push(format!("time {} ms, peak memory {memory}", audit.duration_ms));
    lines
}
