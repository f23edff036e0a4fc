//! The commands for those who write hooks.

mod allow;
mod build;
mod inspect;
mod interface;
mod new;
mod progress;
mod project;
mod push;
mod run;
mod subject;
mod work;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::paths::{self, Paths};

#[derive(clap::Subcommand)]
pub enum Command {
    New(new::Args),
    Build(build::Args),
    Run(Box<run::Args>),
    Inspect(inspect::Args),
    Push(push::Args),
}

pub fn run(paths: &Paths, command: Command) -> Result<ExitCode> {
    match command {
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(&desk(paths)?, args),
        Command::Run(args) => run::run(&desk(paths)?, *args),
        Command::Inspect(args) => inspect::run(args),
        Command::Push(args) => push::run(paths, args),
    }
}

/// Trying a hook is no act of the machine's agent, so root too gets a user's own root.
fn desk(paths: &Paths) -> Result<Paths> {
    if !paths.is_system() {
        return Ok(paths.clone());
    }
    ensure!(
        !paths.is_root_named(),
        "the root cannot be / here, since a trial would share its state with the machine's agent; \
         leave out --root and HEATSHIELD_ROOT. --policy names the machine's policy, --allow-write \
         grants its real directories, and `heatshield apply` deploys to it"
    );
    Paths::new(Some(paths::user_root()?), paths.named_policy().map(Into::into))
}

#[cfg(not(feature = "author"))]
fn left_out(command: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this heatshield was built for servers, without `hook {command}`; in a checkout of \
         heatshield, `cargo install --locked --path runtime` builds one that has it"
    )
}
