//! What the operator allows. Decisions only: nothing here acts on them.

mod advice;
mod disabled;
mod limits;
mod load;
mod machine;
mod merging;
mod pattern;
mod rules;
mod signing;
mod source;
mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

pub use advice::FromPattern;
use limits::Count;
pub use limits::{Cpu, Limit, LimitedBy, Limits};
pub use machine::{Machine, User};
pub use merging::{STOCK_PARTS, STOCK_TEMPLATES};
pub use pattern::{NOBODY, Pattern, TableName};
pub use rules::{Accept, Changes, Grant, OnInterrupt, OnWithdraw, PolicyPath, Rules};
pub use source::{Provider, Source};
pub use spec::{GET_LANDLOCK, Identity, SandboxSpec, SpecRefusal, ViewKind, landlock_abi, spec};
pub use spec::{Planned, Planning, Purpose, planned_spec};

use crate::capability::list_line;
use crate::model::{Deployment, Group, Kind};
use crate::text::clipped;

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
    parallel: Option<Count<256>>,
    max_tenants: Option<Count<4000>>,
    /// Each table, or the mistake in it. A pattern's holds the rules for its example.
    #[serde(skip)]
    tables: BTreeMap<TableName, Result<Rules, String>>,
    #[serde(skip)]
    disabled: BTreeSet<Group>,
    /// A sentence for each key that a later file has replaced, with the table that it is in.
    #[serde(skip)]
    replaced: Vec<(Option<TableName>, String)>,
    /// The main file, for messages.
    #[serde(skip)]
    pub file: PathBuf,
    /// The users who may own its files, beside root and the agent's.
    #[serde(skip)]
    owners: Vec<u32>,
}

impl Policy {
    pub fn native_fallback(&self) -> bool {
        self.native_fallback.unwrap_or(true)
    }

    /// How many runs that cannot change the machine may be under way at once.
    pub fn parallel(&self) -> usize {
        self.parallel.map_or(1, |count| count.0)
    }

    /// How many tenants the server takes.
    pub fn max_tenants(&self) -> usize {
        self.max_tenants.map_or(256, |count| count.0)
    }

    /// A group's own table, or else that of the one pattern that matches it. A bad one is an error,
    /// so that no caller can take it for an absent one, which may mean wider rights. So is that of a
    /// disabled group.
    pub fn table(&self, group: &Group) -> Result<Option<Rules>> {
        self.check_enabled(group)?;
        if let Some(own) = self.named(&group.clone().into())? {
            let overrides_pattern = self.matching(group).next().is_some();
            return Ok(Some(Rules { overrides_pattern, ..own }));
        }
        match Vec::from_iter(self.matching(group))[..] {
            [] => Ok(None),
            [name] => self.named(name)?.map(|rules| rules.for_group(name, group)).transpose(),
            ref several => bail!(
                "the group {group} matches {}; in {} or policy.d, narrow the patterns until only \
                 one does, or give the group a table of its own",
                Vec::from_iter(several.iter().map(|name| name.header())).join(" and "),
                self.file.display()
            ),
        }
    }

    /// What [`table`](Self::table) gives for a group, and for a pattern the rules of its example.
    pub fn table_for(&self, name: &TableName) -> Result<Option<Rules>> {
        match name {
            TableName::Group(group) => self.table(group),
            TableName::Pattern(_) => {
                let absent = || format!("policy has no table {}", name.header());
                self.named(name)?.with_context(absent).map(Some)
            }
        }
    }

    fn named(&self, name: &TableName) -> Result<Option<Rules>> {
        self.tables.get(name).cloned().transpose().map_err(|mistake| anyhow!(mistake))
    }

    fn matching(&self, group: &Group) -> impl Iterator<Item = &TableName> {
        // Patterns sort after groups, and there may be many more of those.
        let patterns = self.tables.keys().rev().map_while(|name| Some((name, name.pattern()?)));
        let matching = patterns.filter(|(_, pattern)| pattern.matches(group));
        Vec::from_iter(matching.map(|(name, _)| name)).into_iter().rev()
    }

    /// Punctuation is dropped from a template's group, so `s-1.2` and `s-12` would be one tenant.
    pub fn check_spelling(&self, deployment: &Deployment) -> Result<()> {
        let Kind::Hook(group) = &deployment.kind else { return Ok(()) };
        // A table of its own lets a group keep its punctuation, unless it has a workspace to lose.
        let is_tenant = |rules: Rules| {
            self.matching(group).next().is_some()
                && (rules.pattern.is_some() || rules.changes == Some(Changes::Keep))
        };
        ensure!(
            deployment.group() == group.as_str() || !self.table(group)?.is_some_and(is_tenant),
            "the group {:?} would be taken for {group}, which may be another tenant; spell it \
             with letters, digits, `-` and `_` only",
            clipped(deployment.group(), 200)
        );
        Ok(())
    }

    /// Whether deployments of this kind wait for a person. Under a bad table they fail instead.
    pub fn needs_approval(&self, kind: &Kind) -> bool {
        let Kind::Hook(group) = kind else { return false };
        self.table(group).ok().flatten().is_some_and(|rules| rules.approval)
    }

    /// Whether deployments of this kind cannot change the machine, and so need not wait for others.
    pub fn runs_in_parallel(&self, kind: &Kind) -> bool {
        let Kind::Hook(group) = kind else { return false };
        let rules = self.table(group).ok().flatten();
        rules.is_some_and(|rules| !rules.changes().reach_machine() && !rules.reboot)
    }

    /// Whether a deployment that is held already may go. A missing table is not enough for that,
    /// since an editor may leave the file empty or absent for a moment.
    pub fn waives_approval(&self, kind: &Kind) -> bool {
        let Kind::Hook(group) = kind else { return true };
        self.table(group).ok().flatten().is_some_and(|rules| !rules.approval)
    }

    /// The table that serves a group, as it is written. It is empty if there is none.
    pub fn written(&self, group: &Group) -> toml::Table {
        self.table(group).ok().flatten().map(|rules| rules.written).unwrap_or_default()
    }

    /// This policy, with the tables of `other` in place of its own for those groups.
    pub fn with_tables_of(&self, other: Self) -> Self {
        let mut both = self.clone();
        both.tables.extend(other.tables);
        both
    }

    /// The name of each table, good or bad.
    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.tables.keys()
    }

    /// The groups that have a table of their own, good or bad.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.names().filter(|name| name.pattern().is_none()).map(TableName::example)
    }

    /// The mistake in each bad table.
    pub fn mistakes(&self) -> impl Iterator<Item = &str> {
        self.tables.values().filter_map(|table| table.as_ref().err().map(String::as_str))
    }

    /// Each key that two files set differently, as a sentence that names the file that wins.
    pub fn replaced_keys(&self) -> impl Iterator<Item = &str> {
        self.replaced.iter().map(|(_, sentence)| sentence.as_str())
    }

    /// Those of them that bear on a group: the server's, and those of the table that serves it.
    pub fn replaced_keys_for(&self, group: &Group) -> Vec<&str> {
        let own = TableName::from(group.clone());
        let table = self.tables.contains_key(&own).then_some(&own);
        let table = table.or_else(|| self.matching(group).next());
        let all = self.replaced.iter().filter(|(name, _)| name.is_none() || name.as_ref() == table);
        all.map(|(_, sentence)| sentence.as_str()).collect()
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
