//! From a table, a hook and the machine's facts to the sandbox that a run gets.
//!
//! This is the one place that works out what a grant means, and it touches nothing. Both walls are
//! built from the result, and `policy explain`, `doctor`, `hook run` and the audit record print it.

mod explain;
mod planned;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use planned::{Planned, Planning, Purpose, planned_spec};

use super::{Changes, Grant, LimitedBy, Machine, OnWithdraw, PolicyPath, Provider, Rules, User};
use crate::capability::environment::{Variables, is_setting};
use crate::capability::files::hidden_places;
use crate::capability::http::{Origin, Origins};
use crate::capability::services::{Pattern, Services};
use crate::model::{Exec, Group, Manifest};

pub const GET_LANDLOCK: &str = "boot Linux 5.13 or later with `landlock` in the `lsm=` option";

/// The kernel makes these afresh for a private view, so the machine's cannot be granted in one.
const KERNEL_DIRS: [&str; 2] = ["/proc", "/sys"];

/// All that is enforced on one run. It names environment variables, but never holds their values.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct SandboxSpec {
    pub grant: Grant,
    /// Whether the code is a template author's, which never runs behind a weaker wall.
    pub tenant: bool,
    /// Whether the component is someone's own, and not one inside this binary. Only such a one gets
    /// a temporary directory and the time zones, and is asked where it was at its timeout.
    #[serde(default)]
    pub authored: bool,
    pub identity: Identity,
    /// The first of a tenant's own ids, once it has been admitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_id: Option<u32>,
    pub view: View,
    pub environment: Environment,
    /// The Landlock ABI to use; 0 is none.
    pub landlock_abi: i32,
    /// What this machine cannot enforce, each as a sentence.
    pub missing_walls: Vec<String>,
    pub on_withdraw: OnWithdraw,
    /// Whether a person must approve each deployment first.
    #[serde(default)]
    pub approval: bool,
    #[serde(default)]
    pub limited_by: LimitedBy,
    /// `None` unless the run is part of a plan.
    #[serde(skip)]
    pub planned: Option<Planned>,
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
    /// Root in a user namespace, who owns the files of a private copy and nothing on the machine.
    RootOfCopy,
}

/// What a run sees of the machine's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ViewKind {
    /// The machine itself, as far as Landlock lets it.
    #[default]
    Machine,
    /// The system as any local user sees it, read-only, and the real files of its grants. It reads
    /// /usr and the like with its own permissions.
    Private,
    /// The system as any local user sees it and its grants, with every write kept apart.
    Copy,
    /// The same, with each owner mapped for [`Identity::RootOfCopy`].
    RootCopy,
}

/// A run's own places on the machine. The granted ones are in [`Grant::files`].
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct View {
    #[serde(default)]
    pub kind: ViewKind,
    /// `None` is a fresh directory, which is removed after the run. Any view but the machine's
    /// shows such a directory at this path.
    pub config_dir: Option<PathBuf>,
    /// `None` is the config dir.
    pub outputs_dir: Option<PathBuf>,
    /// The executable that the shim is to run.
    pub native_hook: Option<PathBuf>,
    /// What the view lacks even inside a wider grant.
    #[serde(default)]
    pub hidden: Vec<PathBuf>,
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
    // Policy was checked as it loaded, but the flags of `hook run` may have added to it.
    rules.check_copy().map_err(|error| SpecRefusal {
        cause: "its grant contradicts itself".into(),
        fix: error.to_string(),
    })?;
    let on_host = rules.exec == Exec::Host;
    if on_host && matches!(provider, Provider::Builtin(_)) {
        // It is root already, so making the operator list its directories would guard nothing.
        let asked = Rules::asked_by(group, manifest, machine).map_err(SpecRefusal::manifest)?;
        rules.extend(Rules { read: asked.read, write: asked.write, ..Rules::default() });
    }
    let grant = Grant::new(group, &rules, &machine.paths);
    let tenant = is_tenant_code(&grant);
    let identity = identity(&grant, machine)?;
    let landlock_abi = landlock_abi(&grant, machine)?;

    let (kind, why_not_private) = view_kind(&grant, machine)?;
    let is_private = kind != ViewKind::Machine;
    let has_outputs_dir = on_host || is_private && grant.exec != Exec::None;
    let view = View {
        kind,
        config_dir: (!tenant || is_private).then(|| config_dir(group, machine)),
        outputs_dir: has_outputs_dir.then(|| outputs_dir(group, machine)),
        native_hook: provider.native_hook().map(PathBuf::from),
        hidden: if is_private { hidden_places(&machine.paths) } else { Vec::new() },
    };
    let shown = manifest.env.iter().chain(&grant.env.0).filter(|name| grant.env.shows(name, group));
    let environment = Environment {
        inherited: shown.cloned().collect(),
        locations: locations(group, &grant.env, manifest, machine),
    };
    // Killing an upgrade halfway is worse than waiting for it.
    let by_default = if on_host { OnWithdraw::Finish } else { OnWithdraw::Cancel };
    // A host script's daemons would stay in its cgroup, and under its limits, for good.
    let has_cgroup =
        machine.has_cgroup && !on_host && (grant.exec != Exec::None || grant.cpu.is_some());
    let limited_by = if has_cgroup { LimitedBy::Cgroup } else { LimitedBy::Polling };
    Ok(SandboxSpec {
        missing_walls: missing_walls(&grant, identity, why_not_private, landlock_abi, limited_by),
        limited_by,
        on_withdraw: rules.on_withdraw.unwrap_or(by_default),
        approval: rules.approval,
        grant,
        tenant,
        authored: provider.is_authored(),
        identity,
        first_id: None,
        view,
        environment,
        landlock_abi,
        planned: None,
    })
}

fn config_dir(group: &Group, machine: &Machine) -> PathBuf {
    let default = format!("/var/lib/heat-config/heat-config-{group}");
    machine.location(&group.variable("WORKING"), default)
}

fn outputs_dir(group: &Group, machine: &Machine) -> PathBuf {
    let default = format!("/var/run/heat-config/heat-config-{group}");
    machine.location(&group.variable("OUTPUTS"), default)
}

/// Also gives the cause if confined programs have to do without a private view. A run whose
/// changes are to be kept apart is refused instead.
fn view_kind(grant: &Grant, machine: &Machine) -> Result<(ViewKind, Option<String>), SpecRefusal> {
    let kind = match (grant.exec, grant.changes) {
        (Exec::Isolated, _) => ViewKind::RootCopy,
        (_, Changes::Commit | Changes::Discard | Changes::Keep) => ViewKind::Copy,
        (Exec::Confined, Changes::Direct) => ViewKind::Private,
        (Exec::None | Exec::Host, Changes::Direct) => return Ok((ViewKind::Machine, None)),
    };
    let devices = grant.files.any_inside(&["/dev"]);
    let devices = devices.filter(|path| kind != ViewKind::Private && !path.starts_with("/dev/shm"));
    // Confined programs get the machine's /proc and /sys with a wider grant too, or by a link. A
    // copy cannot fall back, so there such a grant means all but those.
    let overlaps_the_kernels = |path: &&PathBuf| {
        let place = (machine.resolve)(path);
        KERNEL_DIRS.iter().any(|dir| place.starts_with(dir) || Path::new(dir).starts_with(&place))
    };
    let granted = grant.files.read.iter().chain(&grant.files.write);
    let around = granted.filter(|_| kind == ViewKind::Private).find(overlaps_the_kernels);
    let of_the_kernel = grant.files.any_inside(&KERNEL_DIRS).or(devices).or(around);
    let tried = match of_the_kernel {
        Some(path) if kind == ViewKind::Private => Err(format!("{} is granted", path.display())),
        Some(path) => {
            return Err(SpecRefusal {
                cause: format!("{} is granted, and a private copy has its own", path.display()),
                fix: "remove that grant, or use exec = \"host\"".into(),
            });
        }
        None => machine.view(kind),
    };
    match tried {
        Ok(()) => Ok((kind, None)),
        Err(cause) if kind == ViewKind::Private => Ok((ViewKind::Machine, Some(cause))),
        Err(cause) => Err(SpecRefusal::no_copy(&cause)),
    }
}

fn is_tenant_code(grant: &Grant) -> bool {
    grant.group.is_wasm() || grant.exec == Exec::Confined
}

/// The Landlock ABI for running or compiling a hook. Tenant code is refused rather than run
/// behind one wall.
pub fn landlock_abi(grant: &Grant, machine: &Machine) -> Result<i32, SpecRefusal> {
    if machine.landlock_abi == 0 && is_tenant_code(grant) {
        let cause = "it never runs without Landlock, and this kernel has no Landlock that works";
        return Err(SpecRefusal { cause: cause.into(), fix: GET_LANDLOCK.into() });
    }
    Ok(machine.landlock_abi)
}

fn identity(grant: &Grant, machine: &Machine) -> Result<Identity, SpecRefusal> {
    if grant.exec == Exec::Isolated {
        return Ok(Identity::RootOfCopy);
    } else if let Some(name) = &grant.user {
        return machine.named_user(name).map(Identity::User);
    }
    let files = &grant.files;
    let uses_roots_files = grant.exec == Exec::Host || files.read.len() + files.write.len() > 0;
    match machine.dedicated_user() {
        Some(user) if is_tenant_code(grant) || !uses_roots_files => {
            if grant.has_own_ids() && !machine.has_every_id() {
                return Err(SpecRefusal {
                    cause: "a tenant needs ids of its own, which this user namespace lacks".into(),
                    fix: "run the agent outside a container, or name a `user` in policy".into(),
                });
            }
            Ok(Identity::User(user))
        }
        None if is_tenant_code(grant) && machine.is_root => Err(SpecRefusal {
            cause: "it never runs as root, and this user namespace has no other user".into(),
            fix: "map more ids into the namespace".into(),
        }),
        _ if files.write.contains(&"/".into()) => Ok(Identity::AgentOverridingModes),
        _ => Ok(Identity::Agent),
    }
}

fn missing_walls(
    grant: &Grant,
    identity: Identity,
    why_not_private: Option<String>,
    landlock_abi: i32,
    limited_by: LimitedBy,
) -> Vec<String> {
    let is_confined = grant.exec == Exec::Confined;
    let shares_a_user = identity.user().is_none() || grant.user.is_some();
    let no_view = format!(
        "there is no private view ({}), so programs have no /tmp or loopback, and can change the \
         mode and times of their user's files outside the grant",
        why_not_private.as_deref().unwrap_or_default()
    );
    let walls = [
        (landlock_abi == 0, "there is no Landlock, so only wasmtime keeps the hook to its files"),
        (why_not_private.is_some(), &no_view),
        (
            is_confined && identity.user().is_none(),
            "this agent has no second user, so programs run as its own",
        ),
        (
            why_not_private.is_some() && landlock_abi < 6 && shares_a_user,
            "Landlock is older than ABI 6, so programs can signal their user's other processes",
        ),
        (
            grant.cpu.is_some() && limited_by == LimitedBy::Polling,
            "no cgroup is delegated to this process, so `cpu` is not enforced",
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
            services: Services(
                manifest.services.iter().cloned().map(Pattern::try_from).collect::<Result<_>>()?,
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

impl SandboxSpec {
    /// Gives the run of a tenant its own ids. The first takes the place of the user `heatshield`.
    pub fn give_ids(&mut self, first: u32) {
        self.first_id = Some(first);
        if self.identity.user().is_some() && self.grant.user.is_none() {
            self.identity = Identity::User(User { uid: first, gid: first });
        }
    }
}

impl Identity {
    /// `None` if the run is no ordinary user of the machine.
    pub fn user(self) -> Option<User> {
        match self {
            Self::User(user) => Some(user),
            Self::Agent | Self::AgentOverridingModes | Self::RootOfCopy => None,
        }
    }
}

impl SpecRefusal {
    fn manifest(error: anyhow::Error) -> Self {
        Self { cause: format!("{error:#}"), fix: "correct the hook's manifest".into() }
    }

    pub fn no_copy(cause: &str) -> Self {
        Self {
            cause: format!("this machine cannot give it a private copy: {cause}"),
            fix: "run the agent as root, outside a container, on Linux 5.19 or later with ext4, \
                  XFS or Btrfs; or use exec = \"confined\" or \"host\" without `changes`"
                .into(),
        }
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
