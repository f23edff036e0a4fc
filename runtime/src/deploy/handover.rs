//! What an agent tells the passes that it starts.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::settings::Arguments;

/// What an agent tells the passes that it starts, in the variable [`Handover::VARIABLE`].
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Handover {
    pub arguments: Arguments,
    pub always_merge: bool,
    pub files: Vec<PathBuf>,
    pub reached_heat: Option<SystemTime>,
    /// The merged deployments whose configs are among `files`. The cache may list more by now.
    pub merged: Option<Vec<String>>,
    /// Whether the agent will send what the pass leaves undelivered.
    pub resends: bool,
}

impl Handover {
    pub const VARIABLE: &str = "HEATSHIELD_AGENT";

    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&std::env::var(Self::VARIABLE).ok()?).ok()
    }
}
