use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::declared::{Inputs, Output};

/// What a hook says of itself and asks for. A manifest asks; only policy grants.
///
/// Unknown keys are ignored, so that a hook built for a later host still loads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub exec: Exec,
    /// Directories. One that starts with `$NAME` is relative to that entry of `paths`.
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub http: Vec<String>,
    /// Patterns of systemd's units.
    pub services: Vec<String>,
    /// The agent's environment variables that the hook reads.
    pub env: Vec<String>,
    /// Variables that name a location, each with its default, which moves with the root.
    pub paths: BTreeMap<String, PathBuf>,
    /// Whether the hook exports `pruner`.
    pub prune: bool,
    pub inputs: Inputs,
    pub outputs: BTreeMap<String, Output>,
}

/// How a hook's native programs run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Exec {
    #[default]
    None,
    Confined,
    /// As root of a private copy of the machine.
    Isolated,
    /// As the agent's own user, with nothing in the way.
    Host,
}

impl Manifest {
    /// The custom section that holds the manifest as TOML.
    pub const SECTION: &str = "heatshield-manifest";
    const LIMIT: usize = 64 << 10;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.len() <= Self::LIMIT, "the manifest is over the limit of 64 KiB");
        toml::from_slice(bytes).context("the manifest is not valid")
    }
}
