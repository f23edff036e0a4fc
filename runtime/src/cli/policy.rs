use std::process::ExitCode;

use anyhow::Result;

use super::table;
use crate::catalog::{Catalog, Survey};
use crate::deploy::Setup;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Accept, Grant, Limit, Policy};
use crate::say;
use crate::text::indented;

/// See what policy allows
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  heatshield policy explain")]
pub enum Command {
    /// Print, for each group, which hook runs, what it may touch, and whether that is root
    #[command(after_help = "Example:\n  heatshield policy explain script")]
    Explain {
        /// Only these groups
        groups: Vec<Group>,

        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
}

pub fn run(paths: &Paths, Command::Explain { mut groups, json }: Command) -> Result<ExitCode> {
    let setup = Setup::load(paths)?;
    let mut catalog = Catalog::new(paths, &setup.policy, &setup.client);
    let everything = groups.is_empty();
    if everything {
        groups.extend(catalog.groups()?);
    }
    let surveys: Vec<Survey> = groups.into_iter().map(|group| catalog.survey(group)).collect();
    if json {
        return table::print_json(&surveys).map(|()| ExitCode::SUCCESS);
    }
    show_general(paths, &setup.policy)?;
    let is_idle = |survey: &&Survey| everything && !survey.enabled && survey.error.is_none();
    for survey in surveys.iter().filter(|survey| !is_idle(survey)) {
        show_group(survey);
    }
    let idle: Vec<&str> =
        surveys.iter().filter(is_idle).map(|survey| survey.group.as_str()).collect();
    if !idle.is_empty() {
        say!("\nWith no grant, and so only their config dir: {}", idle.join(", "));
    }
    Ok(ExitCode::SUCCESS)
}

fn field(label: &str, value: &str) {
    say!("  {label:20}{}", indented(value, &" ".repeat(22)));
}

fn list(items: impl IntoIterator<Item = impl ToString>, if_none: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { if_none.into() } else { items.join(", ") }
}

fn show_general(paths: &Paths, policy: &Policy) -> Result<()> {
    let patterns =
        |set: &Option<Vec<String>>| set.as_ref().map_or("any".into(), |set| list(set, "none"));
    say!("Policy");
    field("files", &list(Policy::files(paths)?.iter().map(|file| file.display()), "none"));
    field("stacks", &patterns(&policy.stacks));
    field("signal hosts", &patterns(&policy.signal_hosts));
    field(
        "native hooks",
        if policy.native_fallback() {
            "run as root if installed"
        } else {
            "run only where a table says so"
        },
    );
    field(
        "merged configs",
        match policy.check_merging(paths) {
            Ok(()) => "reach the image's templates, which root renders",
            Err(_) => "refused",
        },
    );
    field(
        "metadata",
        match policy.trust_metadata {
            true => "may set the agent's command, which amounts to root",
            false => "may set connection settings only",
        },
    );
    Ok(())
}

fn show_group(survey: &Survey) {
    say!("\n{}", survey.group);
    field(
        "hook",
        match survey.accept {
            Some(Accept::Signed) => "any that a template brings, signed by a trusted key",
            Some(Accept::Any) => "any that a template brings",
            None if survey.group.is_wasm() => "none: components from templates are refused",
            None => survey.source.as_deref().unwrap_or("none"),
        },
    );
    if let Some(error) = &survey.error {
        field("unusable", error);
    }
    survey.grant.iter().for_each(show_grant);
    field(
        "amounts to root",
        &survey.root_because.as_ref().map_or("no".into(), |why| format!("YES: {why}")),
    );
}

fn show_grant(grant: &Grant) {
    let shown = |paths: &[std::path::PathBuf]| {
        Vec::from_iter(paths.iter().map(|path| path.display().to_string()))
    };
    field("reads", &list(["its config dir".into()].into_iter().chain(shown(&grant.read)), ""));
    field("writes", &list(["its config dir".into()].into_iter().chain(shown(&grant.write)), ""));
    field(
        "programs",
        match grant.exec {
            Exec::None => "none",
            Exec::Confined => "any, confined: another user, the same files, no network",
            Exec::Host => "any, unconfined, with all files and the network",
        },
    );
    field("http", &list(&grant.http, "none"));
    if let Some(user) = &grant.user {
        field("user", user);
    }
    if !grant.env.is_empty() {
        field("variables", &list(&grant.env, ""));
    }
    field("signal credentials", if grant.signal_credentials { "shown" } else { "withheld" });
    if grant.reboot {
        field("reboots", "yes");
    }
    let limit = |limit: &Limit| {
        let (key, _, value) = grant.limits.describe(*limit);
        Some(format!("{key} {}", value?.trim_matches('"')))
    };
    field("limits", &list(Limit::ALL[..6].iter().filter_map(limit), "none"));
}
