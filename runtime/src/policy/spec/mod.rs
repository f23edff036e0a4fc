//! From a table, a hook and the machine's facts to the sandbox that a run gets.
//!
//! This is the one place that works out what a grant means, and it touches nothing. Both walls are
//! built from the result, and `policy explain`, `doctor`, `hook run` and the audit record print it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Grant, Limit, Machine, OnWithdraw, PolicyPath, Provider, Rules, User};
use crate::capability::environment::{Variables, is_setting};
use crate::capability::http::{Origin, Origins};
use crate::capability::listed;
use crate::model::{Exec, Group, Manifest};

pub const GET_LANDLOCK: &str = "boot Linux 5.13 or later with `landlock` in the `lsm=` option";

/// All that is enforced on one run. It names environment variables, but never holds their values.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct SandboxSpec {
    pub grant: Grant,
    /// Whether the code is a template author's, which never runs behind a weaker wall.
    pub tenant: bool,
    pub identity: Identity,
    pub view: View,
    pub environment: Environment,
    /// The Landlock ABI to use; 0 is none.
    pub landlock_abi: i32,
    /// What this machine cannot enforce, each as a sentence.
    pub missing_walls: Vec<String>,
    pub on_withdraw: OnWithdraw,
}

/// Who the worker and its confined programs are.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Identity {
    User(User),
    /// The agent's own uid, with no capabilities.
    Agent,
    /// The same, but able to write other users' files. Only `write = ["/"]` gives this, since such
    /// a grant is root already and must be able to replace a service's own files.
    AgentOverridingModes,
}

/// A run's own places on the machine. The granted ones are in [`Grant::files`].
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct View {
    /// `None` is a fresh directory, which is removed after the run.
    pub config_dir: Option<PathBuf>,
    /// `None` is the config dir.
    pub outputs_dir: Option<PathBuf>,
    /// The executable that the shim is to run.
    pub native_hook: Option<PathBuf>,
    /// Whether confined programs see every other place on a read-only mount. Landlock does not
    /// guard a file's mode, times or extended attributes, and this does.
    pub read_only_outside: bool,
}

/// What the hook finds in its environment.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Environment {
    /// The names of the agent's variables that are passed on.
    pub inherited: Vec<String>,
    /// The manifest's `[paths]`.
    pub locations: BTreeMap<String, PathBuf>,
}

/// Why a hook cannot run on this machine under this policy.
#[derive(Debug, PartialEq)]
pub struct SpecRefusal {
    pub cause: String,
    pub fix: String,
}

/// `table` is `None` for a group that policy does not mention.
pub fn spec(
    group: &Group,
    table: Option<&Rules>,
    provider: &Provider,
    manifest: &Manifest,
    machine: &Machine,
) -> Result<SandboxSpec, SpecRefusal> {
    let mut rules = provider.rules(table);
    let on_host = rules.exec == Exec::Host;
    if on_host && matches!(provider, Provider::Builtin(_)) {
        // It is root already, so making the operator list its directories would guard nothing.
        let asked = Rules::asked_by(group, manifest, machine).map_err(|error| SpecRefusal {
            cause: format!("{error:#}"),
            fix: "correct the hook's manifest".into(),
        })?;
        rules.extend(Rules { read: asked.read, write: asked.write, ..Rules::default() });
    }
    let grant = Grant::new(group, &rules, &machine.paths);
    let tenant = is_tenant(&grant);
    let identity = identity(&grant, machine)?;
    let landlock_abi = landlock_abi(&grant, machine)?;

    let own_dir = |variable: &str, parent: &str| {
        machine.location(&group.variable(variable), format!("{parent}/heat-config-{group}"))
    };
    let view = View {
        config_dir: (!tenant).then(|| own_dir("WORKING", "/var/lib/heat-config")),
        outputs_dir: on_host.then(|| own_dir("OUTPUTS", "/var/run/heat-config")),
        native_hook: provider.native_hook().map(PathBuf::from),
        read_only_outside: grant.exec == Exec::Confined && (machine.can_mount)(),
    };
    let shown = manifest.env.iter().chain(&grant.env.0).filter(|name| grant.env.shows(name, group));
    let environment = Environment {
        inherited: shown.cloned().collect(),
        locations: locations(group, &grant.env, manifest, machine),
    };
    // Killing an upgrade halfway is worse than waiting for it.
    let by_default = if on_host { OnWithdraw::Finish } else { OnWithdraw::Cancel };
    Ok(SandboxSpec {
        missing_walls: missing_walls(&grant, identity, &view, landlock_abi),
        on_withdraw: rules.on_withdraw.unwrap_or(by_default),
        grant,
        tenant,
        identity,
        view,
        environment,
        landlock_abi,
    })
}

fn is_tenant(grant: &Grant) -> bool {
    grant.group.is_wasm() || grant.exec == Exec::Confined
}

/// The Landlock ABI for running or compiling a hook. Tenant code is refused rather than run
/// behind one wall.
pub fn landlock_abi(grant: &Grant, machine: &Machine) -> Result<i32, SpecRefusal> {
    if machine.landlock_abi == 0 && is_tenant(grant) {
        let cause = "it never runs without Landlock, and this kernel has no Landlock".into();
        return Err(SpecRefusal { cause, fix: GET_LANDLOCK.into() });
    }
    Ok(machine.landlock_abi)
}

fn identity(grant: &Grant, machine: &Machine) -> Result<Identity, SpecRefusal> {
    if let Some(name) = &grant.user {
        return machine.named_user(name).map(Identity::User);
    }
    let files = &grant.files;
    let uses_roots_files = grant.exec == Exec::Host || files.read.len() + files.write.len() > 0;
    match machine.dedicated_user() {
        Some(user) if is_tenant(grant) || !uses_roots_files => Ok(Identity::User(user)),
        None if is_tenant(grant) && machine.is_root => Err(SpecRefusal {
            cause: "it never runs as root, and this user namespace has no other user".into(),
            fix: "map more ids into the namespace".into(),
        }),
        _ if files.write.contains(&"/".into()) => Ok(Identity::AgentOverridingModes),
        _ => Ok(Identity::Agent),
    }
}

fn missing_walls(grant: &Grant, identity: Identity, view: &View, landlock_abi: i32) -> Vec<String> {
    let is_confined = grant.exec == Exec::Confined;
    let walls = [
        (landlock_abi == 0, "there is no Landlock, so only wasmtime keeps the hook to its files"),
        (
            is_confined && !view.read_only_outside,
            "this agent cannot make mounts, so programs can change the mode and times of their \
             user's files outside the grant",
        ),
        (
            is_confined && identity.user().is_none(),
            "this agent has no second user, so programs run as its own",
        ),
        (
            is_confined && landlock_abi < 6 && (identity.user().is_none() || grant.user.is_some()),
            "Landlock is older than ABI 6, so programs can signal their user's other processes",
        ),
    ];
    walls.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, wall)| wall.into()).collect()
}

/// Each of the manifest's `[paths]`: its variable if the hook may see that, else its default.
fn locations(
    group: &Group,
    granted: &Variables,
    manifest: &Manifest,
    machine: &Machine,
) -> BTreeMap<String, PathBuf> {
    let locate = |(name, default): (&String, &PathBuf)| {
        let is_shown = granted.shows(name, group);
        let path =
            if is_shown { machine.location(name, default) } else { machine.paths.at(default) };
        (name.clone(), path)
    };
    manifest.paths.iter().map(locate).collect()
}

impl Rules {
    /// The table that grants all that a manifest asks for.
    pub fn asked_by(group: &Group, manifest: &Manifest, machine: &Machine) -> Result<Self> {
        let env = Variables(manifest.env.iter().filter(|one| !is_setting(one)).cloned().collect());
        let locations = locations(group, &env, manifest, machine);
        let directories = |asked: &[String]| -> Result<Vec<PolicyPath>> {
            asked.iter().map(|entry| directory(entry, &locations)).collect()
        };
        Ok(Self {
            exec: manifest.exec,
            read: directories(&manifest.read)?,
            write: directories(&manifest.write)?,
            http: Origins(
                manifest.http.iter().cloned().map(Origin::try_from).collect::<Result<_>>()?,
            ),
            env,
            ..Self::default()
        })
    }
}

fn directory(entry: &str, locations: &BTreeMap<String, PathBuf>) -> Result<PolicyPath> {
    let path = match entry.strip_prefix('$') {
        Some(relative) => {
            let (name, rest) = relative.split_once('/').unwrap_or((relative, ""));
            locations.get(name).map(|location| location.join(rest))
        }
        None => Some(Path::new(entry).to_owned()).filter(|path| path.is_absolute()),
    };
    let path = path.with_context(|| {
        format!("the manifest asks for {entry:?}, which is neither absolute nor one of its [paths]")
    })?;
    path.as_path().try_into()
}

impl Identity {
    /// `None` if the run keeps the agent's uid.
    pub fn user(self) -> Option<User> {
        match self {
            Self::User(user) => Some(user),
            Self::Agent | Self::AgentOverridingModes => None,
        }
    }
}

impl SandboxSpec {
    /// The spec for people, as labelled lines.
    pub fn explain(&self) -> Vec<(&'static str, String)> {
        let grant = &self.grant;
        let user = match (self.identity, &grant.user) {
            (Identity::User(_), Some(name)) => name.clone(),
            (Identity::User(user), None) => format!("uid {}", user.uid),
            (Identity::Agent, _) => "the agent's, without capabilities".into(),
            (Identity::AgentOverridingModes, _) => "the agent's, able to write any file".into(),
        };
        let config_dir = self.view.config_dir.as_ref().map(|dir| dir.display().to_string());
        let limit = |limit: &Limit| {
            let (key, _, value) = grant.limits.describe(*limit);
            Some(format!("{key} {}", value?.trim_matches('"')))
        };
        let either = |flag: bool, yes: &str, no: &str| String::from(if flag { yes } else { no });

        let mut lines = grant.capabilities().map(|capability| capability.explain()).concat();
        lines.extend([
            ("user", user),
            ("config dir", config_dir.unwrap_or("a fresh one for each run".into())),
            ("signal credentials", either(grant.signal_credentials, "shown", "withheld")),
            ("if withdrawn", either(self.on_withdraw == OnWithdraw::Cancel, "cancel", "finish")),
            ("limits", listed(Limit::ON_A_RUN.iter().filter_map(limit), "none")),
        ]);
        lines.extend(grant.reboot.then(|| ("reboots", "yes".into())));
        lines.extend(self.missing_walls.iter().map(|wall| ("missing wall", wall.clone())));
        lines
    }
}

impl Display for SpecRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.fix)
    }
}

impl std::error::Error for SpecRefusal {}

#[cfg(test)]
mod tests;
