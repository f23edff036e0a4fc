//! `exec`: native programs. The pass checks the grant, and the sandbox starts them.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{Capability, Remedy};
use crate::model::{Exec, Group};
use crate::paths::Paths;

#[derive(Debug, Deserialize, Serialize)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Relative to the config dir.
    pub cwd: Option<String>,
    pub stdin: Vec<u8>,
    pub timeout_ms: Option<u64>,
    pub output: Output,
}

/// Where a program's output goes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Output {
    /// To the log and to Heat.
    Shown,
    /// To the hook alone.
    Captured,
    Both,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Finished {
    /// The exit status, or the negative of the signal that killed it.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Error {
    Denied,
    NotFound(String),
    TimedOut,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    Exec(String),
}

/// There is no list of programs to check against, since any interpreter runs anything.
pub fn check(granted: Exec, program: &str) -> Result<(), Refusal> {
    if granted == Exec::None { Err(Refusal::Exec(program.into())) } else { Ok(()) }
}

impl Capability for Exec {
    fn policy_lines(&self, _: &Paths) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::Confined => vec!["exec = \"confined\"".into()],
            Self::Isolated => vec!["exec = \"isolated\"".into()],
            Self::Host => vec!["exec = \"host\"".into()],
        }
    }

    fn explain(&self) -> Vec<(&'static str, String)> {
        let how = match self {
            Self::None => "none",
            Self::Confined => "any, confined: the hook's user, the same files, no network",
            Self::Isolated => "any, as root of a private copy of the machine",
            Self::Host => "any, unconfined, with all files and the network",
        };
        vec![("programs", how.into())]
    }

    fn amounts_to_root(&self, _: &Paths) -> Option<String> {
        (*self == Self::Host).then(|| "it runs any program as the agent's user, unconfined".into())
    }
}

impl Refusal {
    pub fn remedy(&self, group: &Group) -> Remedy {
        // A template's own component may never have `exec = "host"`.
        let line = if group.is_wasm() {
            "exec = \"confined\""
        } else {
            "exec = \"host\"  # as root; safer are \"isolated\" and \"confined\""
        };
        Remedy { key: "exec", value: "confined".into(), line: line.into() }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Exec(program) = self;
        write!(f, "run programs, such as {program:?}")
    }
}
