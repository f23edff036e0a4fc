//! What the operator allows. Decisions only: nothing here acts on them.

mod limits;
mod load;
mod machine;
mod merging;
mod rules;
mod source;
mod spec;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

pub use limits::{Cpu, Limit, LimitedBy, Limits};
pub use machine::{Machine, User};
pub use merging::STOCK_TEMPLATES;
pub use rules::{Accept, Changes, Grant, OnInterrupt, OnWithdraw, PolicyPath, Rules};
pub use source::{Provider, Source};
pub use spec::{GET_LANDLOCK, Identity, SandboxSpec, SpecRefusal, ViewKind, landlock_abi, spec};
pub use spec::{Planned, Planning, Purpose, planned_spec};

use crate::capability::list_line;
use crate::model::{Deployment, Group, Kind};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    native_fallback: Option<bool>,
    pub stacks: Option<Vec<String>>,
    pub signal_hosts: Option<Vec<String>>,
    /// Whether metadata may set `command` and `cachedir`.
    pub trust_metadata: bool,
    /// Whether `os-apply-config` and `Heat::Ungrouped` configs reach root's templates.
    pub merge_config: Option<bool>,
    pub reboot_command: Option<String>,
    /// Each group's table, or the mistake in it.
    #[serde(skip)]
    tables: BTreeMap<Group, Result<Rules, String>>,
    /// The same as they are written.
    #[serde(skip)]
    written: BTreeMap<Group, toml::Table>,
    /// The main file, for messages.
    #[serde(skip)]
    pub file: PathBuf,
}

impl Policy {
    pub fn native_fallback(&self) -> bool {
        self.native_fallback.unwrap_or(true)
    }

    /// A group's table. A bad one is an error, so that no caller can take it for an absent one,
    /// which may mean wider rights.
    pub fn table(&self, group: &Group) -> Result<Option<&Rules>> {
        let table = self.tables.get(group).map(Result::as_ref).transpose();
        table.map_err(|mistake| anyhow!("{mistake}"))
    }

    /// Whether deployments of this kind wait for a person. Under a bad table they fail instead.
    pub fn needs_approval(&self, kind: &Kind) -> bool {
        let Kind::Hook(group) = kind else { return false };
        self.table(group).ok().flatten().is_some_and(|rules| rules.approval)
    }

    /// Whether a deployment that is held already may go. A missing table is not enough for that,
    /// since an editor may leave the file empty or absent for a moment.
    pub fn waives_approval(&self, kind: &Kind) -> bool {
        let Kind::Hook(group) = kind else { return true };
        self.table(group).ok().flatten().is_some_and(|rules| !rules.approval)
    }

    /// A group's table as it is written. It is empty if there is none.
    pub fn written(&self, group: &Group) -> toml::Table {
        self.written.get(group).cloned().unwrap_or_default()
    }

    /// This policy, with the tables of `other` in place of its own for those groups.
    pub fn with_tables_of(&self, other: Self) -> Self {
        let mut both = self.clone();
        both.tables.extend(other.tables);
        both.written.extend(other.written);
        both
    }

    /// The groups that have a table, good or bad.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.tables.keys()
    }

    /// The mistake in each bad table.
    pub fn mistakes(&self) -> impl Iterator<Item = &str> {
        self.tables.values().filter_map(|table| table.as_ref().err().map(String::as_str))
    }

    /// A refusal's last lines: what to write, and where.
    pub fn advice(&self, lines: &str) -> String {
        format!("To allow it, put this in {}:\n{lines}", self.file.display())
    }

    pub fn check_stack(&self, deployment: &Deployment) -> Result<()> {
        let stack = deployment.input("deploy_stack_id").unwrap_or_default();
        match &self.stacks {
            Some(patterns) if !patterns.iter().any(|one| WildMatch::new(one).matches(stack)) => {
                let pattern = format!("{}/*", stack.split('/').next().unwrap_or_default());
                let advice = self.advice(&list_line("stacks", patterns, &pattern));
                bail!("policy does not accept deployments from the stack {stack:?}. {advice}")
            }
            _ => Ok(()),
        }
    }

    pub fn check_signal_host(&self, url: &Url) -> Result<()> {
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let allows = |pattern: &String| {
            let pattern = WildMatch::new(&pattern.to_lowercase());
            pattern.matches(host) || pattern.matches(&with_port)
        };
        match &self.signal_hosts {
            Some(patterns) if !patterns.iter().any(allows) => {
                let advice = self.advice(&list_line("signal_hosts", patterns, host));
                bail!("policy does not let results go to {with_port}. {advice}")
            }
            _ => Ok(()),
        }
    }
}

/// The header of a group's table.
pub fn table_line(group: &Group) -> String {
    if group.as_str().is_ascii() {
        format!("[hook.{group}]")
    } else {
        format!("[hook.\"{group}\"]")
    }
}
