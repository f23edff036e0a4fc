//! Looks for whatever would stop deployments on this node. A file for each kind of check.

mod hardening;
mod heat;
mod hooks;
mod machine;
mod migration;
mod permissions;
mod signing;

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::paths::Paths;
use crate::policy::{Policy, SandboxSpec};
use crate::settings::{Arguments, Settings};
use crate::{say, text};
use hooks::Reach;

/// Check settings, policy, permissions, the kernel, hooks' tools and whether Heat answers
///
/// Each finding comes with its fix. Exits 0, or 1 if it found a problem.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield doctor")]
pub struct Args {
    /// Leave out the network and the running agent, as when building an image
    #[arg(long)]
    offline: bool,

    /// Print a list of {check, level, message, fix}
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    message: String,
    fix: Option<String>,
    /// The sandbox of the group that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<SandboxSpec>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Deployments run, but less safely or less surely than they could.
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Line {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (settings, policy) = (Settings::load(paths, &Arguments::default()), Policy::load(paths));
    let mut checks = vec![
        ("settings", vec![check_settings(&settings)]),
        ("policy", policy_findings(&policy)),
        ("permissions", permissions::check(paths, settings.as_ref().ok())),
        ("kernel", machine::kernel()),
        ("sandbox", machine::sandbox(paths, args.offline)),
        ("hardening", hardening::check()),
    ];
    if let Ok(policy) = &policy {
        let reach = if args.offline { Reach::Offline } else { Reach::Online };
        checks.push(("hooks", hooks::check(paths, policy, reach)));
        checks.push(("migration", migration::check(paths, policy)));
    }
    checks.push(("agent", machine::agent(paths, args.offline)));
    if let (Ok(settings), false) = (&settings, args.offline) {
        checks.push(("heat", heat::check(paths, settings)));
    }
    report(checks, args.json)
}

/// `policy check`: the two checks that depend on nothing but policy and the files that it names.
pub fn check_policy_alone(paths: &Paths) -> Result<ExitCode> {
    let policy = Policy::load(paths);
    let mut checks = vec![("policy", policy_findings(&policy))];
    checks.extend(policy.map(|policy| ("hooks", hooks::check(paths, &policy, Reach::PolicyAlone))));
    report(checks, false)
}

fn report(checks: Vec<(&'static str, Vec<Finding>)>, json: bool) -> Result<ExitCode> {
    let lines = checks.into_iter().flat_map(|(check, findings)| {
        findings.into_iter().map(move |finding| Line { check, finding })
    });
    let lines: Vec<Line> = lines.collect();
    if json {
        say!("{}", serde_json::to_string_pretty(&lines)?);
    } else {
        lines.iter().for_each(Line::print);
    }
    Ok(u8::from(lines.iter().any(|line| line.finding.level == Level::Problem)).into())
}

fn check_settings(settings: &Result<Settings>) -> Finding {
    let settings = match settings {
        Ok(settings) => settings,
        Err(error) => {
            return Finding::problem(
                format!("{error:#}"),
                "correct that setting; the agent does not start with it",
            );
        }
    };
    match settings.command.as_deref().filter(|_| settings.refresh_command().is_none()) {
        None => Finding::ok(format!("collectors: {}", settings.collectors.join(" "))),
        Some(command) => Finding::warning(
            format!("on a change the agent runs {command:?}, which need not obey policy"),
            "remove `command` from os-collect-config.conf",
        ),
    }
}

fn policy_findings(policy: &Result<Policy>) -> Vec<Finding> {
    let fix = "unless that is meant, remove the key from the file that wins";
    let replaced = policy.iter().flat_map(Policy::replaced_keys);
    [check_policy(policy)].into_iter().chain(replaced.map(|it| Finding::warning(it, fix))).collect()
}

fn check_policy(policy: &Result<Policy>) -> Finding {
    match policy {
        Ok(policy) if policy.mistakes().next().is_some() => Finding::problem(
            Vec::from_iter(policy.mistakes()).join("\n"),
            "correct each table; until then every new deployment of its group fails",
        ),
        Ok(policy) => {
            Finding::ok(format!("{} and policy.d hold no mistake", policy.file.display()))
        }
        Err(error) => Finding::problem(
            format!("{error:#}"),
            "correct that file; until then every new deployment fails",
        ),
    }
}

impl Finding {
    fn ok(message: impl Into<String>) -> Self {
        Self { level: Level::Ok, message: message.into(), fix: None, spec: None }
    }

    fn warning(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Warning, message: message.into(), fix: Some(fix.into()), spec: None }
    }

    fn problem(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::warning(message, fix) }
    }
}

impl Line {
    fn print(&self) {
        let level = match self.finding.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        let margin = " ".repeat(21);
        say!("{level:7}  {:11} {}", self.check, text::indented(&self.finding.message, &margin));
        if let Some(fix) = &self.finding.fix {
            say!("{margin}fix: {}", text::indented(fix, &margin));
        }
        for (label, value) in self.finding.spec.iter().flat_map(SandboxSpec::explain) {
            say!("{margin}  {label}: {}", text::indented(&value, &margin));
        }
    }
}
