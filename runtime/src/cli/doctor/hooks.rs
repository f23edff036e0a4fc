//! Whether the hook of each enabled group can run.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::signing::{signers, ways_round};
use super::{Finding, hardening};
use crate::catalog::{Catalog, EACH_ITS_OWN, Hook, signature};
use crate::files;
use crate::http::Client;
use crate::model::{Exec, Group, Manifest};
use crate::paths::{self, Paths, SERVICE_PATH};
use crate::policy::{self, Changes, Policy, Provider, SpecRefusal, TableName};
use crate::sandbox::{observe_machine, try_copy};
use crate::signing::Key;
use crate::workspace::try_hard_bound;

/// Where docker finds the program behind `docker compose`.
const DOCKER_PLUGINS: &str = "/root/.docker/cli-plugins:/usr/local/lib/docker/cli-plugins:\
    /usr/local/libexec/docker/cli-plugins:/usr/lib/docker/cli-plugins:/usr/libexec/docker/cli-plugins";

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
    let names = match catalog.names() {
        Ok(names) => names,
        Err(error) => {
            return vec![Finding::problem(
                format!("{error:#}"),
                "make it a directory that the agent can read",
            )];
        }
    };
    let mut findings = Vec::new();
    for name in &names {
        if name.pattern().is_none() && policy.is_disabled(name.example()) {
            findings.push(Finding::ok(format!("{name}: disabled")));
            continue;
        }
        let mut found = examine(&mut catalog, paths, name, reach).unwrap_or_else(|error| {
            let table = policy.table_for(name).ok().flatten();
            let header = table.map_or(name.header(), |rules| rules.table_line(name.example()));
            let fix = format!("correct that, or remove the hook and its {header} in policy");
            vec![Finding::problem(format!("{error:#}"), fix)]
        });
        found.extend(overlaps(name, &names));
        found.extend(Key::all_of(name, policy, paths).into_iter().flat_map(signers));
        let named = |one: Finding| Finding { message: format!("{name}: {}", one.message), ..one };
        findings.extend(found.into_iter().map(named));
    }
    findings.extend(ways_round(&mut catalog, &names, paths, policy));
    if findings.is_empty() {
        findings.push(Finding::warning(
            "no group is enabled, so scripts and tools are refused",
            "`heatshield hook enable GROUP` for each group that your templates use",
        ));
    }
    findings
}

/// A warning for each later pattern that can match one of this pattern's groups.
fn overlaps(name: &TableName, names: &[TableName]) -> Vec<Finding> {
    let Some(pattern) = name.pattern() else { return Vec::new() };
    let later = names.iter().filter(|other| *other > name).filter_map(TableName::pattern);
    let warning = |other| {
        let message = format!("a group that also matches {other} fails, unless a table names it");
        Finding::warning(message, "narrow one of the two patterns")
    };
    later.filter(|other| pattern.overlaps(other)).map(warning).collect()
}

/// Finds nothing for a built-in group that has no table of its own, or for one that has no hook.
fn examine(
    catalog: &mut Catalog<'_>,
    paths: &Paths,
    name: &TableName,
    reach: Reach,
) -> Result<Vec<Finding>> {
    if Group::merged().contains(name.example()) {
        return catalog.info(name).error.map_or(Ok(Vec::new()), |error| Err(anyhow!(error)));
    }
    let (provider, table) = catalog.resolve_name(name)?;
    let (group, table, is_pattern) = (name.example(), table.as_ref(), name.pattern().is_some());
    let has_own_table = table.is_some_and(|rules| rules.pattern.is_some() == is_pattern);
    if !has_own_table && matches!(provider, Some(Provider::Builtin(_))) {
        return Ok(Vec::new());
    }
    let with_fixed_keys = table.filter(|rules| !(is_pattern && rules.varies("keys")));
    let keys = with_fixed_keys.iter().flat_map(|rules| &rules.keys);
    signature::read_keys(keys.map(|key| key.resolve(paths)))?;
    let (hook, described) = match &provider {
        None => (None, EACH_ITS_OWN.into()),
        Some(Provider::Template) => (None, "each template brings its own".into()),
        Some(Provider::Component(source)) if reach != Reach::Online && source.is_remote() => {
            (None, format!("{source}, not fetched"))
        }
        Some(provider) => (catalog.hook_named(name)?, provider.to_string()),
    };
    let provider = provider.unwrap_or(Provider::Template);
    if let Some(problem) = hook.as_deref().and_then(lacks_exec) {
        return Ok(vec![problem]);
    }

    let mut machine = observe_machine(paths);
    if reach == Reach::PolicyAlone {
        machine = machine.at_its_best();
    } else if reach == Reach::Online {
        machine.has_cgroup |= super::machine::agent_has_cgroup(paths);
    }
    machine.imagine_user_of(name, table);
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
    let mut missing = Vec::from_iter(
        missing.map(|wall| Finding::warning(format!("a wall is missing: {wall}"), fix)),
    );
    if spec.grant.changes == Changes::Keep && reach != Reach::PolicyAlone {
        missing.extend(try_hard_bound(paths, group).err().map(|cause| {
            let message = format!("`disk` is polled, so a tenant can overshoot it: {cause}");
            Finding::warning(
                message,
                "install e2fsprogs and `modprobe loop`, then reset workspaces",
            )
        }));
    }
    if reach != Reach::PolicyAlone {
        missing.extend(hardening::stuck_native_hook(&spec));
        missing.extend(hardening::read_only_grants(&spec));
    }
    let prunes = is_pattern && hook.as_ref().is_some_and(|hook| hook.component.manifest.prune);
    let unpruned = prunes.then(|| {
        let message = "its hook cleans up after withdrawn deployments, but not for a pattern";
        Finding::warning(message, "give each group that needs a clean-up a table of its own")
    });
    let finding =
        hook.filter(|_| reach != Reach::PolicyAlone).and_then(|hook| lacks_tool(&hook, paths));
    let finding = finding.unwrap_or(Finding::ok(described));
    let spec = (reach != Reach::PolicyAlone).then_some(spec);
    Ok([Finding { spec, ..finding }].into_iter().chain(missing).chain(unpruned).collect())
}

fn lacks_exec(hook: &Hook) -> Option<Finding> {
    let table = hook.grant.table_line();
    (hook.component.manifest.exec != Exec::None && hook.grant.exec == Exec::None).then(|| {
        let fix = format!(
            "put exec = \"isolated\", \"confined\" or, for root, exec = \"host\" in {table}"
        );
        Finding::problem("it runs programs, which policy does not let it", fix)
    })
}

fn lacks_tool(hook: &Hook, paths: &Paths) -> Option<Finding> {
    let (_, default, variable) =
        TOOLS.iter().find(|(name, ..)| hook.provider == Provider::Builtin((*name).into()))?;
    let program = variable.and_then(paths::from_env).unwrap_or(default.into());
    let shown = program.display();
    let plugins = env::split_paths(DOCKER_PLUGINS).filter(|_| *default == "docker-compose");
    if find(&program, env::split_paths(SERVICE_PATH).chain(plugins)).is_some() {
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
            "install heatshield-compat, or run `heatshield links --install`",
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
