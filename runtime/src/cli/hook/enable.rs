use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::catalog::Catalog;
use crate::deploy::Setup;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Rules};
use crate::sandbox::observe_machine;
use crate::text::indented;
use crate::{files, say};

/// Show what a hook's manifest asks for, and grant it in policy.d
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook enable script --yes")]
pub struct Args {
    /// The group, as templates name it
    group: Group,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Grant exec = "confined" and nothing else, whatever the manifest asks for
    #[arg(long)]
    confined: bool,
}

pub fn run(paths: &Paths, Args { group, yes, confined }: Args) -> Result<ExitCode> {
    let setup = Setup::load(paths)?;
    let hook = Catalog::new(paths, &setup.policy, &setup.client).hook(&group)?;
    let rules = if confined {
        Rules { exec: Exec::Confined, ..Rules::default() }
    } else {
        Rules::asked_by(&group, &hook.component.manifest, &observe_machine(paths))?
    };
    let grant = Grant::new(&group, &rules, paths);
    let (table, file) = (grant.to_toml(paths), paths.policy_dir().join(format!("50-{group}.toml")));

    say!("{} gets:\n\n  {}\n", indented(&hook.provider.to_string(), ""), indented(&table, "  "));
    if let Some(why) = grant.amounts_to_root(paths) {
        say!("This amounts to root for whoever can deploy to this server: {}.", indented(&why, ""));
    }
    if setup.policy.table(&group)?.is_some() {
        say!(
            "Policy has a table for {group} already; `heatshield policy explain {group}` shows what they add up to."
        );
    }
    if !yes && !confirmed(&format!("Write {}?", file.display()))? {
        say!("Nothing was changed.");
        return Ok(ExitCode::FAILURE);
    }
    files::create_dir(&paths.policy_dir(), 0o755)?;
    files::write(&file, table + "\n", 0o644)?;
    say!("Wrote {}", file.display());
    Ok(ExitCode::SUCCESS)
}

fn confirmed(question: &str) -> Result<bool> {
    ensure!(
        io::stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was changed; add --yes"
    );
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
