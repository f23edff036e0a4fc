//! What the operator allows. Decisions only: nothing here acts on them.

mod authority;
mod grant;
mod limits;
mod load;
mod merging;
mod origin;
mod refusal;
mod rules;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

pub use grant::{Grant, locations};
pub use limits::{Limit, Limits, size_text};
pub use merging::STOCK_TEMPLATES;
pub use origin::{Origin, is_loopback, is_public};
pub use refusal::Refusal;
pub use rules::{Accept, OnInterrupt, PolicyPath, Rules};
pub use source::Source;

use crate::model::{Deployment, Group};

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
    pub hook: BTreeMap<Group, Rules>,
    /// The main file, for messages.
    #[serde(skip)]
    pub file: PathBuf,
}

impl Policy {
    pub fn native_fallback(&self) -> bool {
        self.native_fallback.unwrap_or(true)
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

/// A line of TOML for a list with one more item. It is whole, since a later list replaces an earlier.
pub fn list_line(key: &str, items: &[impl ToString], extra: &str) -> String {
    let items = items.iter().map(ToString::to_string).chain([extra.to_owned()]);
    toml_line(key, items)
}

pub fn toml_line(key: &str, items: impl IntoIterator<Item = String>) -> String {
    // JSON's strings are TOML's, and stay on one line.
    let quoted = items.into_iter().map(|item| serde_json::Value::from(item).to_string());
    format!("{key} = [{}]", quoted.collect::<Vec<String>>().join(", "))
}

/// The header of a group's table.
pub fn table_line(group: &Group) -> String {
    match group.as_str().is_ascii() {
        true => format!("[hook.{group}]"),
        false => format!("[hook.\"{group}\"]"),
    }
}
