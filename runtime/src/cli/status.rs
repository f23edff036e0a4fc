use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::find_deployment;
use super::table::{self, word};
use crate::agent::cloud_init;
use crate::agent::status::{self, Extent, Item, Overall, Status};
use crate::journal::Audit;
use crate::model::Entry;
use crate::paths::Paths;
use crate::policy::SandboxSpec;
use crate::say;
use crate::text::{indented, inert};

/// How long `--wait` gives an agent that is being started to show itself.
const START_GRACE: Duration = Duration::from_secs(2);

/// Show each source of metadata and each deployment
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield status --wait")]
pub struct Args {
    /// Show only this deployment, with its audit record; an id, its start, or a name
    id: Option<String>,

    /// Print one JSON object, audit records included
    #[arg(long)]
    json: bool,

    /// Wait until nothing is running, then exit 0, 1 if a deployment failed, or 2 if degraded
    #[arg(long)]
    wait: bool,

    /// Include deployments that Heat no longer lists
    #[arg(long)]
    all: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let started = Instant::now();
    if args.wait {
        cloud_init::let_agent_go_first(paths);
    }
    let status = loop {
        let deployments = match &args.id {
            Some(id) => vec![Entry::from(&find_deployment(paths, id)?)],
            None => {
                status::deployments(paths, if args.all { Extent::All } else { Extent::Current })
            }
        };
        let status = Status::gather(paths, &deployments);
        let may_be_starting = status.agent_pid.is_none() && started.elapsed() < START_GRACE;
        if !args.wait || status.status != Overall::Running && !may_be_starting {
            break status;
        }
        std::thread::sleep(Duration::from_millis(200));
    };
    if args.json {
        table::print_json(&status)?;
    } else {
        show(paths, &status, args.id.is_some());
    }
    Ok(match status.status {
        Overall::Error if args.wait => 1.into(),
        Overall::Degraded if args.wait => 2.into(),
        _ => ExitCode::SUCCESS,
    })
}

fn show(paths: &Paths, status: &Status, in_detail: bool) {
    say!("status: {}", word(&status.status));
    match status.agent_pid {
        Some(pid) => say!("agent: running as pid {pid}"),
        None => say!("agent: not running"),
    }
    for (label, lines) in [("problem", &status.problems), ("warning", &status.warnings)] {
        lines.iter().for_each(|line| say!("{label}: {}", indented(line, "    ")));
    }
    if !status.sources.is_empty() {
        say!("");
        let rows = status.sources.iter().map(|source| {
            let state = source
                .error
                .as_ref()
                .map_or("ok".into(), |error| format!("{} error", word(&error.kind)));
            let last = source.last_success.clone().unwrap_or("never".into());
            ([source.name.clone(), state, last], source.error.as_ref().map(ToString::to_string))
        });
        table::print(["SOURCE", "STATE", "LAST SUCCESS"], rows.collect());
    }
    say!("");
    if status.deployments.is_empty() {
        return say!("no deployments");
    }
    let row = |item: &Item| {
        (
            [item.id.to_string(), word(&item.status), item.group.clone(), item.name.clone()],
            item.reason.clone(),
        )
    };
    table::print(["ID", "STATUS", "GROUP", "NAME"], status.deployments.iter().map(row).collect());
    let audits = status.deployments.iter().filter_map(|item| item.audit.as_ref());
    audits.filter(|_| in_detail).for_each(|audit| show_audit(paths, audit));
}

fn show_audit(paths: &Paths, audit: &Audit) {
    let activity = &audit.activity;
    let refusals: Vec<String> = activity.refusals.iter().map(ToString::to_string).collect();
    let lines =
        |items: &[String]| Some(Vec::from_iter(items.iter().map(|item| inert(item))).join("\n"));
    // An empty list is not the same as none, if some were not recorded.
    let unknown = (!audit.unrecorded.is_empty()).then(|| "see the note".into());
    say!("");
    for (label, value) in [
        ("started", Some(format!("{}, for {} ms", audit.started, audit.duration_ms))),
        ("hook", audit.source.clone()),
        ("sha256", audit.digest.map(String::from)),
        ("signer", audit.signer.clone()),
        ("signed by", audit.signed_by.clone()),
        ("grant", audit.grant.as_ref().map(|grant| grant.to_toml(paths))),
        ("used", activity.used.map(|used| used.to_string())),
        ("programs", lines(&activity.programs)),
        ("hosts", lines(&activity.hosts)),
        ("refusals", lines(&refusals).filter(|all| !all.is_empty()).or(unknown)),
    ] {
        let value = value.filter(|value| !value.is_empty()).unwrap_or("none".into());
        say!("{label:10}{}", indented(&value, "          "));
    }
    audit.unrecorded.iter().for_each(|note| say!("{:10}{}", "note", inert(note)));
    if let Some(spec) = &audit.spec {
        say!("sandbox");
        table::print_spec(&SandboxSpec {
            missing_walls: audit.missing_walls.clone(),
            ..spec.clone()
        });
    }
}
