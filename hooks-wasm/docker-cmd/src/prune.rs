//! Removes the containers of deployments that are gone, and gives their names to their successors.

use std::collections::BTreeSet;
use std::path::Path;

use heatshield_hook::{Deployment, Result, bail, tool};

use crate::{MANAGED, docker};

/// Never fails: the deployment that installs or starts docker may be the next to run.
pub fn prune(_: &Path, current: &[Deployment]) -> Result<()> {
    warn(remove_stale(current).and_then(|()| restore_names()));
    Ok(())
}

fn remove_stale(current: &[Deployment]) -> Result<()> {
    let managed = format!("label={MANAGED}");
    let ids = with_label(&["--filter", &managed], "", "config_id")?;
    let mut stale = BTreeSet::from_iter(ids.split_whitespace());
    for deployment in current {
        stale.remove(deployment.id.as_str());
    }
    for id in stale {
        let own = format!("label=config_id={id}");
        let containers = ask(&["ps", "-q", "-a", "--filter", &managed, "--filter", &own])?;
        for container in containers.split_whitespace() {
            warn(ask(&["rm", "-f", container]));
        }
    }
    Ok(())
}

fn restore_names() -> Result<()> {
    let listing = with_label(&[], "{{.Names}} ", "container_name")?;
    let containers = listing.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let containers = BTreeSet::from_iter(containers);
    let mut taken = BTreeSet::from_iter(containers.iter().map(|(name, _)| *name));
    for (name, wanted) in containers {
        // Any image can carry this label, so it may hold anything.
        if tool::argument("label", wanted).is_ok() && taken.insert(wanted) {
            warn(ask(&["rename", name, wanted]));
        }
    }
    Ok(())
}

/// A line for each container: the template `before`, and then the value of a label.
fn with_label(filters: &[&str], before: &str, label: &str) -> Result<String> {
    let list = |lookup: &str| {
        let format = [before, "{{", lookup, " \"", label, "\"}}"].concat();
        ask(&[&["ps", "-a"], filters, &["--format", &format]].concat())
    };
    // Podman 4 has no `.Label`. Its `.Labels` is a map, where docker's is text.
    list(".Label").or_else(|error| list("index .Labels").map_err(|_| error))
}

/// What a docker command prints, if it succeeds.
fn ask(args: &[&str]) -> Result<String> {
    let finished = docker().args(args).capture()?;
    if finished.code != 0 {
        bail!("`docker {}` failed: {}", args.join(" "), finished.stderr_text().trim());
    }
    Ok(finished.stdout_text())
}

fn warn<T>(result: Result<T>) {
    if let Err(error) = result {
        eprintln!("{error}");
    }
}
