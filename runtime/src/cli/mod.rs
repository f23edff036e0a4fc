//! The command line: parse, call down, print. A file for each command.

mod agent;
mod apply;
mod apply_template;
mod approve;
mod author;
mod cancel;
mod clean;
mod console;
mod diff;
mod doctor;
mod find_deployment;
mod hook;
mod input;
mod internal;
mod links;
mod logs;
mod manual;
mod plan;
mod policy;
mod recover;
mod retry;
mod same_server;
mod secret_key;
mod sign;
mod status;
mod table;
mod undo;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::agent::status_socket;
use crate::deploy::{Handover, Setup};
use crate::paths::Paths;
use crate::{instance, legacy, log};
use find_deployment::find_deployment;

/// A command that could not do its job at all: bad input, policy or settings.
const UNUSABLE: u8 = 2;

/// Carries out OpenStack Heat's software deployments through sandboxed hooks.
#[derive(Parser)]
#[command(name = "heatshield", version, after_help = "Example:\n  heatshield apply metadata.json")]
pub struct Cli {
    /// Move every default location under DIR [env: HEATSHIELD_ROOT]
    #[arg(long, global = true, value_name = "DIR", display_order = 900)]
    root: Option<PathBuf>,

    /// Read this policy, and policy.d beside it [env: HEATSHIELD_POLICY]
    #[arg(long, global = true, value_name = "FILE", display_order = 901)]
    policy: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Agent(agent::Args),
    Apply(apply::Args),
    Plan(plan::Args),
    Status(status::Args),
    Logs(logs::Args),
    Approve(approve::Args),
    Cancel(cancel::Args),
    Retry(retry::Args),
    Diff(diff::Args),
    Undo(undo::Args),
    Recover(recover::Args),
    Doctor(doctor::Args),
    SameServer(same_server::Args),
    Clean(clean::Args),
    #[command(subcommand)]
    Hook(hook::Command),
    #[command(subcommand)]
    Policy(policy::Command),
    Sign(sign::Args),
    #[command(subcommand)]
    Workspace(workspace::Command),
    Links(links::Args),
}

pub fn main() -> ExitCode {
    let result = internal::dispatch()
        .or_else(|| legacy::dispatch().map(Ok))
        .unwrap_or_else(|| run(Cli::parse()));
    result.unwrap_or_else(|error| {
        log::report("heatshield", &error);
        UNUSABLE.into()
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    let paths = Paths::new(cli.root, cli.policy)?;
    match cli.command {
        Command::Agent(args) => agent::run(&paths, args),
        Command::Apply(args) => apply::run(&paths, args),
        Command::Plan(args) => plan::run(&paths, args),
        Command::Status(args) => status::run(&paths, args),
        Command::Logs(args) => logs::run(&paths, args),
        Command::Approve(args) => approve::run(&paths, args),
        Command::Cancel(args) => cancel::run(&paths, args),
        Command::Retry(args) => retry::run(&paths, args),
        Command::Diff(args) => diff::run(&paths, args),
        Command::Undo(args) => undo::run(&paths, args),
        Command::Recover(_) => Ok(recover::run(&paths)),
        Command::Policy(command) => policy::run(&paths, command),
        Command::Doctor(args) => doctor::run(&paths, args),
        Command::SameServer(_) => same_server::run(&paths),
        Command::Clean(args) => clean::run(&paths, args),
        Command::Hook(command) => hook::run(&paths, command),
        Command::Sign(args) => sign::run(args).map(|()| ExitCode::SUCCESS),
        Command::Workspace(command) => workspace::run(&paths, command),
        Command::Links(args) => links::run(&paths, args),
    }
}

/// For a command that signals in the agent's place, and so must ask Heat as the agent would.
fn setup_like_the_agent(paths: &Paths) -> Result<Setup> {
    let arguments = status_socket::ask(paths).arguments;
    let setup = Setup::under(paths, Some(Handover { arguments, ..Handover::default() }));
    setup.settings().map_or(Ok(()), |settings| instance::check(paths, settings))?;
    Ok(setup)
}
