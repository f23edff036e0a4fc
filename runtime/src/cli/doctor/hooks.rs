//! Whether the hook of each enabled group can run.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Finding, machine};
use crate::catalog::{Catalog, Hook, Provider, signature};
use crate::confine::{self, User};
use crate::files;
use crate::http::Client;
use crate::model::{Exec, Group};
use crate::paths::{self, Paths};
use crate::policy::{Grant, Policy};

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

pub fn check(paths: &Paths, policy: &Policy, offline: bool) -> Vec<Finding> {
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
        let finding =
            examine(&mut catalog, paths, policy, group, offline).unwrap_or_else(|error| {
                let fix =
                    format!("correct that, or remove the hook and its [hook.{group}] in policy");
                Some(Finding::problem(format!("{error:#}"), fix))
            });
        findings.extend(
            finding
                .map(|found| Finding { message: format!("{group}: {}", found.message), ..found }),
        );
    }
    if findings.is_empty() {
        findings.push(Finding::warning(
            "no group is enabled, so scripts and tools are refused",
            "`heatshield hook enable GROUP` for each group that your templates use",
        ));
    }
    findings
}

/// `None` for a built-in that nobody has enabled.
fn examine(
    catalog: &mut Catalog<'_>,
    paths: &Paths,
    policy: &Policy,
    group: &Group,
    offline: bool,
) -> Result<Option<Finding>> {
    let (provider, grant) = catalog.resolve(group)?;
    let rules = policy.hook.get(group);
    if rules.is_none() && matches!(provider, Provider::Builtin(_)) {
        return Ok(None);
    }
    if grant.is_tenant() && confine::landlock_abi() == 0 {
        return Ok(Some(Finding::problem("it never runs without Landlock", machine::GET_LANDLOCK)));
    }
    grant.user.as_deref().map(User::named).transpose()?;
    let keys = rules.iter().flat_map(|rules| &rules.keys);
    signature::read_keys(keys.map(|key| key.resolve(paths)))?;

    Ok(Some(match &provider {
        Provider::Template => Finding::ok("each template brings its own"),
        Provider::Component { source, .. } if offline && source.url().is_some() => {
            Finding::ok(format!("{provider}, not fetched"))
        }
        _ => {
            let hook = catalog.hook(group)?;
            lacks_exec(&hook)
                .or_else(|| lacks_tool(&hook, paths))
                .unwrap_or(Finding::ok(provider.to_string()))
        }
    }))
}

fn lacks_exec(hook: &Hook) -> Option<Finding> {
    let Grant { group, exec, .. } = &hook.grant;
    (hook.component.manifest.exec != Exec::None && *exec == Exec::None).then(|| {
        let fix =
            format!("put exec = \"confined\" or, for root, exec = \"host\" in [hook.{group}]");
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
