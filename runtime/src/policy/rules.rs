//! One `[hook.GROUP]` table: as it is written, and as the grant that it amounts to.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::limits::{Cpu, Size, Time};
use super::pattern::{self, header};
use super::{FromPattern, Limits, Source, TableName};
use crate::capability::environment::Variables;
use crate::capability::files::{Files, telling_names};
use crate::capability::http::{self, Origins};
use crate::capability::services::Services;
use crate::capability::tcp::{ADDRESS_LIMIT, Addresses};
use crate::capability::{Capability, Refusal, Remedy};
use crate::model::{Digest, Exec, Group};
use crate::paths::{self, Paths};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub source: Option<Source>,
    pub sha256: Option<Digest>,
    pub keys: Vec<PolicyPath>,
    pub accept: Option<Accept>,
    pub sources: Vec<Source>,
    pub signed_by: Option<Vec<PolicyPath>>,

    pub read: Vec<PolicyPath>,
    pub write: Vec<PolicyPath>,
    pub exec: Exec,
    pub changes: Option<Changes>,
    pub privileged_files: bool,
    pub http: Origins,
    pub tcp: Addresses,
    pub services: Services,
    pub env: Variables,
    pub user: Option<String>,
    pub signal_credentials: Option<bool>,
    pub reboot: bool,
    pub approval: bool,
    pub on_interrupt: OnInterrupt,
    pub on_withdraw: Option<OnWithdraw>,

    pub timeout: Option<Time>,
    pub memory: Option<Size>,
    pub disk: Option<Size>,
    pub output: Option<Size>,
    pub files: Option<u64>,
    pub processes: Option<u64>,
    pub cpu: Option<Cpu>,
    pub handles: Option<u64>,
    pub component_size: Option<Size>,
    pub compile_timeout: Option<Time>,
    pub compile_memory: Option<Size>,

    /// The pattern of the table that these came from, unless that names the group.
    #[serde(skip)]
    pub pattern: Option<String>,
    /// That table as it is written.
    #[serde(skip)]
    pub written: toml::Table,
    /// Whether a pattern matches the group too.
    #[serde(skip)]
    pub overrides_pattern: bool,
}

/// All that one hook may do, beyond using its config dir, with paths resolved and defaults filled in.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Grant {
    pub group: Group,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<FromPattern>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overrides_pattern: bool,
    #[serde(flatten)]
    pub files: Files,
    pub exec: Exec,
    #[serde(default)]
    pub changes: Changes,
    /// Whether a commit may bring setuid and setgid files, and file capabilities.
    #[serde(default)]
    pub privileged_files: bool,
    pub http: Origins,
    #[serde(default)]
    pub tcp: Addresses,
    #[serde(default)]
    pub services: Services,
    pub env: Variables,
    pub user: Option<String>,
    pub signal_credentials: bool,
    pub reboot: bool,
    pub limits: Limits,
    #[serde(default)]
    pub cpu: Option<Cpu>,
}

/// What becomes of a run's writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Changes {
    /// There is no copy, and they are real at once.
    #[default]
    Direct,
    /// They go to a private copy. If the run succeeds, those inside `write` are applied.
    Commit,
    /// They go to a private copy, which is thrown away.
    Discard,
    /// They go to the group's own copy, its workspace, and stay there for its next run.
    Keep,
}

/// Which components a template may bring.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Accept {
    Signed,
    Any,
}

/// What becomes of a deployment that started and never finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnInterrupt {
    #[default]
    Fail,
    Rerun,
    Ignore,
}

/// What becomes of a running deployment that Heat stops listing.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnWithdraw {
    Cancel,
    Finish,
}

impl Rules {
    /// What the table `name` means for one group.
    pub(super) fn new(name: &TableName, written: toml::Table, group: &Group) -> Result<Self> {
        let rules = Self::deserialize(pattern::expand(written.clone(), group)?)?;
        rules.check(group)?;
        Ok(Self { pattern: name.pattern().map(ToString::to_string), written, ..rules })
    }

    /// The same table's rules for another group. A unit's name may be unusable with that one in it.
    pub(super) fn for_group(self, name: &TableName, group: &Group) -> Result<Self> {
        Self::new(name, self.written, group)
            .with_context(|| format!("{} cannot serve the group {group}", name.header()))
    }

    /// Whether the value of this key depends on the group.
    pub fn varies(&self, key: &str) -> bool {
        self.written.get(key).is_some_and(pattern::has_placeholder)
    }

    /// Why a pattern's table is root for some group, as `/etc/{group}` is for `systemd`.
    pub fn root_for_some_group(&self, name: &TableName, paths: &Paths) -> Option<String> {
        let pattern = name.pattern()?;
        let groups = telling_names().flat_map(str::parse).filter(|group| pattern.matches(group));
        groups.into_iter().find_map(|group: Group| {
            let rules = self.clone().for_group(name, &group).ok()?;
            let why = Grant::new(&group, &rules, paths).amounts_to_root(paths)?;
            Some(format!("for the group {group}, {why}"))
        })
    }

    /// The first line of the table that these came from.
    pub fn table_line(&self, group: &Group) -> String {
        header(self.pattern.as_deref().unwrap_or(group.as_str()))
    }

    /// Refuses keys that contradict each other, or that would silently do nothing.
    fn check(&self, group: &Group) -> Result<()> {
        if group.is_wasm() {
            let unpinned = self.source.is_none() && self.sha256.is_none();
            ensure!(unpinned, "templates bring this group's hooks; remove `source` and `sha256`");
            ensure!(
                self.exec != Exec::Host,
                "exec = \"host\" would make every template root; use \"confined\""
            );
            ensure!(
                self.accept != Some(Accept::Signed) || !self.keys.is_empty(),
                "accept = \"signed\" needs `keys`, a list of minisign public key files"
            );
            ensure!(self.sources.iter().all(Source::is_remote), "`sources` must be URLs");
        } else {
            let misplaced = self.accept.is_some() || !self.sources.is_empty();
            ensure!(!misplaced, "`accept` and `sources` belong in [hook.wasm] only");
            ensure!(
                self.sha256.is_some() || !self.source.as_ref().is_some_and(Source::is_remote),
                "a `source` that is a URL needs `sha256`"
            );
        }
        ensure!(
            self.user.is_none() || self.exec != Exec::Host,
            "exec = \"host\" runs as the agent's user; remove `user`, or use \"confined\""
        );
        ensure!(
            self.signed_by.as_ref().is_none_or(|files| !files.is_empty()),
            "`signed_by` needs a minisign public key file; to take unsigned deployments, remove it"
        );
        self.check_copy()
    }

    /// Refuses keys that need a private copy where there is none, and the other way round.
    pub(super) fn check_copy(&self) -> Result<()> {
        let (is_isolated, changes) = (self.exec == Exec::Isolated, self.changes());
        ensure!(
            self.exec != Exec::Host || changes == Changes::Direct,
            "exec = \"host\" has no private copy; remove `changes`, or use \"isolated\""
        );
        ensure!(
            !is_isolated || changes != Changes::Direct,
            "exec = \"isolated\" always has a private copy; use changes = \"commit\", \"discard\" or \"keep\""
        );
        ensure!(
            !is_isolated || self.user.is_none(),
            "exec = \"isolated\" runs as root of its copy; remove `user`, or use \"confined\""
        );
        ensure!(
            !self.privileged_files || changes == Changes::Commit,
            "`privileged_files` needs changes = \"commit\"; remove it"
        );
        ensure!(
            self.services.0.is_empty() || changes != Changes::Discard,
            "`services` would change the machine, and changes = \"discard\" must not; remove one"
        );
        ensure!(
            self.services.0.is_empty() || changes != Changes::Keep,
            "`services` would change the machine, and changes = \"keep\" must not; remove one"
        );
        ensure!(is_isolated || self.tcp.0.is_empty(), "`tcp` needs exec = \"isolated\"");
        ensure!(self.tcp.0.len() <= ADDRESS_LIMIT, "`tcp` takes at most {ADDRESS_LIMIT} addresses");
        ensure!(
            self.exec != Exec::Host || self.cpu.is_none(),
            "`cpu` would also slow the services that a host script starts; remove it, or use \"isolated\""
        );
        Ok(())
    }

    pub fn changes(&self) -> Changes {
        self.changes.unwrap_or(Changes::default_for(self.exec))
    }

    /// Adds the capabilities of `more`. Its `exec` wins, unless that is none.
    pub fn extend(&mut self, more: Self) {
        self.read.extend(more.read);
        self.write.extend(more.write);
        self.http.0.extend(more.http.0);
        self.tcp.0.extend(more.tcp.0);
        self.services.0.extend(more.services.0);
        self.env.0.extend(more.env.0);
        if more.exec != Exec::None {
            self.exec = more.exec;
        }
    }
}

impl Changes {
    fn default_for(exec: Exec) -> Self {
        if exec == Exec::Isolated { Self::Commit } else { Self::Direct }
    }

    pub fn reach_machine(self) -> bool {
        matches!(self, Self::Direct | Self::Commit)
    }
}

impl Grant {
    pub fn new(group: &Group, rules: &Rules, paths: &Paths) -> Self {
        let resolve = |list: &[PolicyPath]| {
            let mut resolved: Vec<PathBuf> = Vec::new();
            for path in list.iter().map(|path| path.resolve(paths)) {
                if !resolved.contains(&path) {
                    resolved.push(path);
                }
            }
            resolved
        };
        Self {
            group: group.clone(),
            pattern: FromPattern::of(rules, paths),
            overrides_pattern: rules.overrides_pattern,
            files: Files { read: resolve(&rules.read), write: resolve(&rules.write) },
            exec: rules.exec,
            changes: rules.changes(),
            privileged_files: rules.privileged_files,
            http: rules.http.clone(),
            tcp: rules.tcp.clone(),
            services: rules.services.clone(),
            env: rules.env.clone(),
            user: rules.user.clone(),
            signal_credentials: rules.signal_credentials.unwrap_or(rules.exec == Exec::Host),
            reboot: rules.reboot,
            limits: Limits::new(rules),
            cpu: rules.cpu,
        }
    }

    /// Whether its group is a tenant, which has a range of ids to itself.
    pub fn has_own_ids(&self) -> bool {
        // A tenant stays one under a table of its own. But `"*"` matches the operator's groups too,
        // and `max_tenants` must not refuse those.
        let is_for_a_tenant = self.exec == Exec::Confined || self.changes == Changes::Discard;
        self.pattern.is_some()
            || self.changes == Changes::Keep
            || self.overrides_pattern && is_for_a_tenant
    }

    pub(super) fn capabilities(&self) -> [&dyn Capability; 6] {
        [&self.exec, &self.files, &self.http, &self.tcp, &self.services, &self.env]
    }

    /// Whether this grant would refuse what a plan did, which reaches fewer origins.
    pub fn refuses(&self, refusal: &Refusal) -> bool {
        let Refusal::Http(http::Refusal::Http(origin)) = refusal else { return true };
        let asked = Origins(Vec::from_iter(origin.clone().try_into().ok()));
        self.exec != Exec::Host && self.http.common_with(&asked).0.is_empty()
    }

    /// What would allow something that this grant refused, if anything can.
    pub fn remedy(&self, refusal: &Refusal) -> Option<Remedy> {
        match refusal {
            Refusal::Files(refusal) => refusal.remedy(&self.files),
            Refusal::Programs(refusal) => Some(refusal.remedy(&self.group)),
            Refusal::Http(refusal) => Some(refusal.remedy(&self.http)),
            Refusal::Services(_) if matches!(self.changes, Changes::Discard | Changes::Keep) => {
                None
            }
            Refusal::Services(refusal) => refusal.remedy(&self.services),
        }
    }

    /// Adds a remedy's value to its list, as its line would.
    pub fn widen(&mut self, Remedy { key, value, .. }: Remedy) {
        let path = value.clone().into();
        match key {
            "read" if !self.files.read.contains(&path) => self.files.read.push(path),
            "write" if !self.files.write.contains(&path) => self.files.write.push(path),
            "http" => self.http.0.extend(value.try_into().ok()),
            _ => {}
        }
    }

    /// Why whoever can deploy to this group is in effect root, if they are.
    pub fn amounts_to_root(&self, paths: &Paths) -> Option<String> {
        // Nothing that it writes becomes real, so the most that it can do is read.
        let only_read =
            Files { read: [&self.files.read[..], &self.files.write].concat(), write: Vec::new() };
        match self.changes {
            Changes::Discard | Changes::Keep => only_read.amounts_to_root(paths),
            Changes::Commit if self.files.writes_whole_system() => Some(
                "it writes /etc, /usr and /var, which is root with a preview and rollback".into(),
            ),
            Changes::Commit if self.privileged_files && !self.files.write.is_empty() => {
                Some("it may install setuid programs".into())
            }
            _ => {
                self.capabilities().iter().find_map(|capability| capability.amounts_to_root(paths))
            }
        }
    }

    /// The table that grants these capabilities.
    pub fn to_toml(&self, paths: &Paths) -> String {
        let lines = self.capabilities().map(|capability| capability.policy_lines(paths));
        self.table_with(lines.concat())
    }
}

/// An absolute path, or one that starts with `{root}` and moves with `--root`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PolicyPath(String);

impl PolicyPath {
    pub fn resolve(&self, paths: &Paths) -> PathBuf {
        match self.0.strip_prefix("{root}") {
            Some(rest) => paths.at(rest),
            None => paths::normalized(Path::new(&self.0)),
        }
    }
}

impl TryFrom<String> for PolicyPath {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let absolute = text.starts_with('/') || text.starts_with("{root}/");
        ensure!(absolute && !text.contains('\0'), "{text:?} must be an absolute path");
        Ok(Self(text))
    }
}

impl TryFrom<&Path> for PolicyPath {
    type Error = anyhow::Error;

    fn try_from(path: &Path) -> Result<Self> {
        path.to_string_lossy().into_owned().try_into()
    }
}

impl Display for PolicyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
