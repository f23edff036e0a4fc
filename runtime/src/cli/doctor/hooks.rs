//! Whether the hook of each enabled group can run.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Finding;
use crate::catalog::{Catalog, Hook, signature};
use crate::files;
use crate::http::Client;
use crate::model::{Exec, Group, Manifest};
use crate::paths::{self, Paths};
use crate::policy::{self, Grant, Policy, Provider, SpecRefusal};
use crate::sandbox::{observe_machine, try_copy};

/// What systemd gives the agent.
const SERVICE_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Built-in hook, the program that it runs, and the variable that names another.
const TOOLS: [(&str, &str, Option<&str>); 8] = [
    ("ansible", "ansible-playbook", Some("HEAT_ANSIBLE_CMD")),
    ("apply-config", "os-apply-config", Some("HEAT_APPLY_CONFIG_CMD")),
    ("cfn-init", "cfn-init", Some("HEAT_CFN_INIT_CMD")),
    ("chef", "chef-client", None),
    ("docker-cmd", "docker", Some("HEAT_DOCKER_CMD")),
    ("docker-compose", "docker-compose", Some("HEAT_DOCKER_COMPOSE_CMD")),
    ("puppet", "puppet", Some("HEAT_PUPPET_CMD")),
    ("salt", "salt-call", None),
];

/// How much of the machine a check may rely on.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only policy and the files that it names. An image may be built on another kernel, and a
    /// deployment may install a hook's tool.
    PolicyAlone,
    Offline,
    Online,
}

pub fn check(paths: &Paths, policy: &Policy, reach: Reach) -> Vec<Finding> {
    let mut catalog = Catalog::new(paths, policy, &Client::new(Vec::new()));
    let groups = match catalog.groups() {
        Ok(groups) => groups,
        Err(error) => {
            return vec![Finding::problem(
                format!("{error:#}"),
                "make it a directory that the agent can read",
            )];
        }
    };
    let mut findings = Vec::new();
    for group in &groups {
        let found = examine(&mut catalog, paths, group, reach).unwrap_or_else(|error| {
            let fix = format!("correct that, or remove the hook and its [hook.{group}] in policy");
            vec![Finding::problem(format!("{error:#}"), fix)]
        });
        let named = |one: Finding| Finding { message: format!("{group}: {}", one.message), ..one };
        findings.extend(found.into_iter().map(named));
    }
    if findings.is_empty() {
        findings.push(Finding::warning(
            "no group is enabled, so scripts and tools are refused",
            "`heatshield hook enable GROUP` for each group that your templates use",
        ));
    }
    findings
}

/// Finds nothing for a built-in that nobody has enabled.
fn examine(
    catalog: &mut Catalog<'_>,
    paths: &Paths,
    group: &Group,
    reach: Reach,
) -> Result<Vec<Finding>> {
    let (provider, table) = catalog.resolve(group)?;
    if table.is_none() && matches!(provider, Provider::Builtin(_)) {
        return Ok(Vec::new());
    }
    let keys = table.iter().flat_map(|rules| &rules.keys);
    signature::read_keys(keys.map(|key| key.resolve(paths)))?;
    let (hook, described) = match &provider {
        Provider::Template => (None, "each template brings its own".into()),
        Provider::Component(source) if reach != Reach::Online && source.is_remote() => {
            (None, format!("{provider}, not fetched"))
        }
        _ => (Some(catalog.hook(group)?), provider.to_string()),
    };
    if let Some(problem) = hook.as_deref().and_then(lacks_exec) {
        return Ok(vec![problem]);
    }

    let mut machine = observe_machine(paths);
    if reach == Reach::PolicyAlone {
        machine = machine.at_its_best();
    } else if reach == Reach::Online {
        machine.has_cgroup |= super::machine::agent_has_cgroup(paths);
    }
    let no_manifest = Manifest::default();
    let manifest = hook.as_ref().map_or(&no_manifest, |hook| &hook.component.manifest);
    let spec = policy::spec(group, table, &provider, manifest, &machine).and_then(|spec| {
        if reach == Reach::PolicyAlone { Ok(spec) } else { try_copy(&spec, paths).map(|()| spec) }
    });
    let spec = match spec {
        Ok(spec) => spec,
        Err(SpecRefusal { cause, fix }) => return Ok(vec![Finding::problem(cause, fix)]),
    };
    let fix = "run heatshield.service, outside a container, on Linux 6.12 or later with Landlock";
    let missing = spec.missing_walls.iter();
    let missing = Vec::from_iter(
        missing.map(|wall| Finding::warning(format!("a wall is missing: {wall}"), fix)),
    );
    let finding =
        hook.filter(|_| reach != Reach::PolicyAlone).and_then(|hook| lacks_tool(&hook, paths));
    let finding = finding.unwrap_or(Finding::ok(described));
    let spec = (reach != Reach::PolicyAlone).then_some(spec);
    Ok([Finding { spec, ..finding }].into_iter().chain(missing).collect())
}

fn lacks_exec(hook: &Hook) -> Option<Finding> {
    let Grant { group, exec, .. } = &hook.grant;
    (hook.component.manifest.exec != Exec::None && *exec == Exec::None).then(|| {
        let fix = format!(
            "put exec = \"isolated\", \"confined\" or, for root, exec = \"host\" in [hook.{group}]"
        );
        Finding::problem("it runs programs, which policy does not let it", fix)
    })
}

fn lacks_tool(hook: &Hook, paths: &Paths) -> Option<Finding> {
    let (_, default, variable) =
        TOOLS.iter().find(|(name, ..)| hook.provider == Provider::Builtin((*name).into()))?;
    let program = variable.and_then(paths::from_env).unwrap_or(default.into());
    let shown = program.display();
    if find(&program, env::split_paths(SERVICE_PATH)).is_some() {
        return None;
    }
    let ours = env::var_os("PATH").filter(|_| hook.grant.exec == Exec::Host).unwrap_or_default();
    match find(&program, env::split_paths(&ours)) {
        Some(found) => paths.is_system().then(|| {
            let message =
                format!("{} is on your PATH, but a service's PATH is shorter", found.display());
            Finding::warning(message, "link it into /usr/local/bin")
        }),
        None if *default == "os-apply-config" => Some(Finding::problem(
            format!("{shown} is not installed"),
            "install heatshield-compat, or run `heatshield links /usr/local/bin`",
        )),
        None => Some(Finding::problem(
            format!("{shown} is not installed"),
            format!("install {shown}, unless a deployment does that before this group is used"),
        )),
    }
}

fn find(program: &Path, dirs: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    dirs.map(|dir| dir.join(program)).find(|path| files::is_executable(path))
}
