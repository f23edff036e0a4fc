//! Runs compose, which is either a program of its own or a command of docker's.

use std::env;
use std::path::Path;

use heatshield_hook::process::{Command, RunError};
use heatshield_hook::{Result, bail, tool};

const VARIABLE: &str = "HEAT_DOCKER_COMPOSE_CMD";

/// Returns its status. Its output goes to Heat.
pub fn run(project: &Path, args: &[&str]) -> Result<i32> {
    start(project, args, Command::run)
}

/// Returns what it prints. Its complaints are shown only if it fails.
pub fn quietly(project: &Path, verb: &str) -> Result<String> {
    let finished = start(project, &[verb], Command::capture)?;
    if finished.code != 0 {
        bail!("`{verb}` gave status {}: {}", finished.code, finished.stderr_text().trim());
    }
    Ok(finished.stdout_text())
}

fn start<T>(project: &Path, args: &[&str], how: fn(&Command) -> Result<T, RunError>) -> Result<T> {
    let in_project = |mut command: Command| how(command.args(args).current_dir(project));
    // A program that the operator has named is never replaced by another.
    let is_named = env::var(VARIABLE).is_ok_and(|program| !program.is_empty());
    match in_project(tool::command(VARIABLE, "docker-compose")) {
        Err(RunError::NotFound(_)) if !is_named => Ok(in_project(plugin()?)?),
        ran => Ok(ran?),
    }
}

/// A docker without the plugin would only complain of `up`'s flags, so it is asked first.
fn plugin() -> Result<Command> {
    let mut command = tool::command("HEAT_DOCKER_CMD", "docker");
    command.arg("compose");
    let why = match command.clone().arg("version").capture() {
        Ok(finished) if finished.code == 0 => return Ok(command),
        Ok(finished) => finished.stderr_text(),
        Err(error) => error.to_string(),
    };
    bail!(
        "docker-compose is not installed, and `docker compose` does not work. Install either, or \
         name the program in {VARIABLE}. `docker compose version` gave: {}",
        why.trim()
    )
}
