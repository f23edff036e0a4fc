//! One `[hook.GROUP]` table, as written.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::limits::{Size, Time};
use super::{Origin, Source};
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

    pub read: Vec<PolicyPath>,
    pub write: Vec<PolicyPath>,
    pub exec: Exec,
    pub http: Vec<Origin>,
    pub env: Vec<String>,
    pub user: Option<String>,
    pub signal_credentials: Option<bool>,
    pub reboot: bool,
    pub on_interrupt: OnInterrupt,

    pub timeout: Option<Time>,
    pub memory: Option<Size>,
    pub disk: Option<Size>,
    pub output: Option<Size>,
    pub files: Option<u64>,
    pub processes: Option<u64>,
    pub handles: Option<u64>,
    pub component_size: Option<Size>,
    pub compile_timeout: Option<Time>,
    pub compile_memory: Option<Size>,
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

impl Rules {
    /// Refuses keys that contradict each other, or that would silently do nothing.
    pub(super) fn check(&self, group: &Group) -> Result<()> {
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
        Ok(())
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

impl std::fmt::Display for PolicyPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
