//! What a hook can be granted. Each capability has one file, which holds its type in policy, the
//! request that a worker makes, the check, the refusal, and the explanation for people.

pub mod environment;
pub mod files;
pub mod host_name;
pub mod http;
pub mod links;
pub mod owners;
pub mod programs;
pub mod services;
pub mod tcp;

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::paths::Paths;

/// How the granted part of a capability is shown to people.
pub trait Capability {
    /// The lines of a `[hook.GROUP]` table that grant this.
    fn policy_lines(&self, paths: &Paths) -> Vec<String>;

    /// Labelled lines for `policy explain`.
    fn explain(&self) -> Vec<(&'static str, String)>;

    /// Why whoever holds this is in effect root, if they are.
    fn amounts_to_root(&self, _paths: &Paths) -> Option<String> {
        None
    }
}

/// Something that a worker may not do itself, and asks the pass to do.
#[derive(Debug, Deserialize, Serialize)]
pub enum Request {
    /// Answered with `Result<programs::Finished, programs::Error>`.
    Run(programs::Command),
    /// Answered with `Result<(), String>`.
    SetMode(files::SetMode),
    /// Answered with `Result<http::Reply, http::Error>`.
    Http(http::Request),
    /// Answered with `programs::Finished`.
    Services(services::Request),
    /// Answered with `Result<(), String>`.
    SetOwner(owners::SetOwner),
    /// Answered with `Result<(), String>`.
    Link(links::Link),
    /// Answered with `Result<String, String>`.
    HostName,
}

/// Something that a hook tried and was not granted. Audit records hold it as `{"write": PATH}`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Refusal {
    Files(files::Refusal),
    Programs(programs::Refusal),
    Http(http::Refusal),
    Services(services::Refusal),
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attempt: &dyn Display = match self {
            Self::Files(refusal) => refusal,
            Self::Programs(refusal) => refusal,
            Self::Http(refusal) => refusal,
            Self::Services(refusal) => refusal,
        };
        write!(f, "policy does not let the hook {attempt}")
    }
}

/// What would allow something that was refused.
#[derive(Debug, PartialEq)]
pub struct Remedy {
    /// The key in policy. `hook run` takes it as `--allow-KEY VALUE`.
    pub key: &'static str,
    pub value: String,
    /// The line for the group's table.
    pub line: String,
}

impl Remedy {
    fn adding(key: &'static str, granted: &[impl ToString], value: &str) -> Self {
        Self { key, value: value.into(), line: list_line(key, granted, value) }
    }
}

/// A line of TOML for a list with one more item. It is whole, since a later list replaces an earlier.
pub fn list_line(key: &str, items: &[impl ToString], extra: &str) -> String {
    let others = items.iter().map(ToString::to_string).filter(|item| item != extra);
    toml_line(key, others.chain([extra.to_owned()]))
}

pub fn toml_line(key: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    // JSON's strings are valid in TOML, and they stay on one line.
    let quoted = items.into_iter().map(|item| serde_json::Value::from(item.to_string()));
    format!("{key} = [{}]", listed(quoted, ""))
}

/// The items with commas between them, or `if_none`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>, if_none: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { if_none.into() } else { items.join(", ") }
}
