use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{doctor, table};
use crate::capability::listed;
use crate::catalog::{Catalog, HookInfo};
use crate::deploy::Setup;
use crate::paths::Paths;
use crate::policy::{Accept, Policy, TableName};
use crate::say;
use crate::signing::Key;

/// See what policy allows
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  heatshield policy explain")]
pub enum Command {
    /// Print, for each group, which hook runs, what it may touch, and whether that is root
    #[command(after_help = "Example:\n  heatshield policy explain script")]
    Explain {
        /// Only these groups, or patterns as policy spells them
        groups: Vec<TableName>,

        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Check that policy loads and that each of its tables can be used; exit 1 if not
    ///
    /// It needs no network and no running agent, so it belongs in an image's build.
    #[command(after_help = "Example:\n  heatshield policy check image/policy.toml")]
    Check {
        /// Check this file, and policy.d beside it [default: the server's policy]
        file: Option<PathBuf>,
    },
}

pub fn run(paths: &Paths, command: Command) -> Result<ExitCode> {
    match command {
        Command::Explain { groups, json } => explain(paths, groups, json),
        Command::Check { file: None } => doctor::check_policy_alone(paths),
        Command::Check { file } => {
            doctor::check_policy_alone(&Paths::new(Some(paths.root().into()), file)?)
        }
    }
}

/// One item of `policy explain --json`.
#[derive(Serialize)]
struct Explained {
    #[serde(flatten)]
    info: HookInfo,
    /// `None` if its deployments need no signature.
    signed_by: Option<Vec<Key>>,
}

fn explain(paths: &Paths, mut groups: Vec<TableName>, json: bool) -> Result<ExitCode> {
    let setup = Setup::load(paths)?;
    let mut catalog = Catalog::new(paths, &setup.policy, &setup.client);
    let everything = groups.is_empty();
    if everything {
        groups.extend(catalog.names()?);
    }
    let infos = Vec::from_iter(groups.iter().map(|name| Explained {
        info: catalog.info(name),
        signed_by: Key::all_of(name, &setup.policy, paths),
    }));
    if json {
        return table::print_json(&infos).map(|()| ExitCode::SUCCESS);
    }
    show_general(paths, &setup.policy)?;
    let is_idle = |it: &&Explained| everything && !it.info.enabled && it.info.error.is_none();
    for (name, info) in groups.iter().zip(&infos).filter(|(_, info)| !is_idle(info)) {
        show_group(name, info);
    }
    let idle: Vec<&str> = infos.iter().filter(is_idle).map(|it| it.info.group.as_str()).collect();
    if !idle.is_empty() {
        say!("\nWith no grant, and so only their config dir: {}", idle.join(", "));
    }
    Ok(ExitCode::SUCCESS)
}

fn show_general(paths: &Paths, policy: &Policy) -> Result<()> {
    let patterns =
        |set: &Option<Vec<String>>| set.as_ref().map_or("any".into(), |set| listed(set, "none"));
    say!("Policy");
    table::field("files", &listed(Policy::files(paths)?.iter().map(|file| file.display()), "none"));
    table::field("stacks", &patterns(&policy.stacks));
    table::field("signal hosts", &patterns(&policy.signal_hosts));
    table::field("parallel", &policy.parallel().to_string());
    table::field("max tenants", &policy.max_tenants().to_string());
    table::field(
        "native hooks",
        if policy.native_fallback() {
            "run as root if installed"
        } else {
            "run only where a table says so"
        },
    );
    table::field(
        "merged configs",
        match policy.check_merging(paths) {
            Ok(()) => "reach the image's templates, which root renders",
            Err(_) => "refused",
        },
    );
    table::field(
        "metadata",
        if policy.trust_metadata {
            "may set the agent's command, which amounts to root"
        } else {
            "may set connection settings only"
        },
    );
    Ok(())
}

fn show_group(name: &TableName, Explained { info, signed_by }: &Explained) {
    say!("\n{name}");
    if name.pattern().is_some() {
        table::field("serves", &format!("each group that matches, such as {}", name.example()));
    } else if let Some(pattern) = &info.pattern {
        table::field("table", &format!("[hook.\"{pattern}\"]"));
    }
    table::field(
        "hook",
        match info.accept {
            Some(Accept::Signed) => "any that a template brings, signed by a trusted key",
            Some(Accept::Any) => "any that a template brings",
            None if name.example().is_wasm() => "none: components from templates are refused",
            None => info.source.as_deref().unwrap_or("none"),
        },
    );
    if let Some(error) = &info.error {
        table::field("unusable", error);
    }
    if let Some(keys) = signed_by {
        let keys = Vec::from_iter(keys.iter().map(Key::to_string)).join("\n");
        table::field("signed by", if keys.is_empty() { "nobody yet: no key file" } else { &keys });
    }
    info.spec.iter().for_each(table::print_spec);
    table::field(
        "amounts to root",
        &info.root_because.as_ref().map_or("no".into(), |why| format!("YES: {why}")),
    );
}
