use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::catalog::Catalog;
use crate::deploy::Setup;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Policy, Rules, ViewKind};
use crate::sandbox::observe_machine;
use crate::text::indented;
use crate::{files, say};

/// Show what a hook's manifest asks for, and grant it in policy.d
///
/// A disabled group that has a grant gets that one back, and no other.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook enable script --isolated --yes")]
pub struct Args {
    /// The group, as templates name it
    group: Group,

    /// Do not ask, and grant what the manifest asks for
    #[arg(short, long)]
    yes: bool,

    /// Grant exec = "confined" and nothing else, whatever the manifest asks for
    #[arg(long)]
    confined: bool,

    /// Grant exec = "isolated" in place of the `exec` that the manifest asks for
    #[arg(long, conflicts_with = "confined")]
    isolated: bool,
}

const ABOUT_ISOLATED: &str = "Programs are root of a private copy of the machine. Add `write`, \
    `services` and `http` for what they may really change and reach; a refusal prints the lines. \
    Kernel settings, devices and container engines are out of their reach.";

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (mut setup, group, machine) = (Setup::load(paths)?, &args.group, observe_machine(paths));
    if setup.policy.suppose_enabled(group) && !args.confined && !args.isolated {
        let info = Catalog::new(paths, &setup.policy, &setup.client).info(&group.clone().into());
        if let Some(grant) = info.grant.filter(|_| info.enabled || group.is_wasm()) {
            return restore(paths, &info.source.unwrap_or_default(), grant, args.yes);
        }
    }
    if let Some(rules) = setup.policy.table(group)?.filter(|rules| rules.pattern.is_some()) {
        bail!(
            "{} serves {group}, and a table for that group alone would replace it, with all its \
             restrictions; edit the pattern's table, or write a whole one for {group} in {}",
            rules.table_line(group),
            setup.policy.file.display()
        );
    }
    let hook = Catalog::new(paths, &setup.policy, &setup.client).hook(group)?;
    let asked = || Rules::asked_by(group, &hook.component.manifest, &machine);
    let isolated = || asked().map(|rules| Rules { exec: Exec::Isolated, ..rules });
    let offers = if args.confined {
        vec![Rules { exec: Exec::Confined, ..Rules::default() }]
    } else if args.isolated {
        vec![isolated()?]
    } else if hook.component.manifest.exec == Exec::Host && !args.yes {
        vec![isolated()?, asked()?]
    } else {
        vec![asked()?]
    };
    let offers = Vec::from_iter(offers.iter().map(|rules| Grant::new(group, rules, paths)));

    for (index, grant) in offers.iter().enumerate() {
        if index == 0 {
            say!("{} gets:", indented(&hook.provider.to_string(), ""));
        } else {
            say!("\nOr, as it asks and as --yes grants:");
        }
        show(grant, paths);
    }
    if setup.policy.table(group)?.is_some() {
        say!(
            "Policy has a table for {group} already; `heatshield policy explain {group}` shows what they add up to."
        );
    }
    let file = grant_file(paths, group);
    let question = format!("Write {}?", file.display());
    let chosen = if args.yes { offers.first() } else { choose(&offers, &question)? };
    let Some(grant) = chosen else {
        say!("Nothing was changed.");
        return Ok(ExitCode::FAILURE);
    };
    files::create_dir(&paths.policy_dir(), 0o755)?;
    files::write(&file, grant.to_toml(paths) + "\n", 0o644)?;
    files::remove(&Policy::disabling_file(paths, group))?;
    say!("Wrote {}", file.display());
    Ok(ExitCode::SUCCESS)
}

pub(super) fn grant_file(paths: &Paths, group: &Group) -> PathBuf {
    paths.policy_dir().join(format!("50-{group}.toml"))
}

/// Undoes `hook disable`. The manifest may ask for more than the group had, so it is not heard.
fn restore(paths: &Paths, source: &str, grant: Grant, is_agreed: bool) -> Result<ExitCode> {
    let file = Policy::disabling_file(paths, &grant.group);
    say!("The group {} is disabled. Once enabled, {} gets:", grant.group, indented(source, ""));
    show(&grant, paths);
    if !is_agreed && choose(&[grant], &format!("Remove {}?", file.display()))?.is_none() {
        say!("Nothing was changed.");
        return Ok(ExitCode::FAILURE);
    }
    files::remove(&file)?;
    say!("Removed {}", file.display());
    Ok(ExitCode::SUCCESS)
}

fn show(grant: &Grant, paths: &Paths) {
    say!("\n  {}\n", indented(&grant.to_toml(paths), "  "));
    if grant.exec == Exec::Isolated {
        say!("{ABOUT_ISOLATED}");
        if let Err(cause) = observe_machine(paths).view(ViewKind::RootCopy) {
            say!("Here and now it would be refused: {}.", indented(&cause, ""));
        }
    }
    if let Some(why) = grant.amounts_to_root(paths) {
        say!("This amounts to root for whoever can deploy to this server: {}.", indented(&why, ""));
    }
}

fn choose<'a>(offers: &'a [Grant], question: &str) -> Result<Option<&'a Grant>> {
    let (flags, answers) = match offers {
        [_] => ("--yes", "y/N"),
        _ => (
            "--isolated --yes for the first, or --yes for the second",
            "y for the first, 2 for the second, N",
        ),
    };
    ensure!(
        io::stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was changed; add {flags}"
    );
    write!(io::stderr(), "{question} [{answers}] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(match answer.trim().to_lowercase().as_str() {
        "y" | "yes" | "1" => offers.first(),
        "2" => offers.get(1),
        _ => None,
    })
}
