//! `env`: which of the agent's environment variables a hook may see.

use serde::{Deserialize, Serialize};

use super::{Capability, listed, toml_line};
use crate::model::Group;
use crate::paths::Paths;

/// The names of the granted variables.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Variables(pub Vec<String>);

impl Variables {
    /// An operator's hook also sees the Python agent's settings, which hold no secrets.
    pub fn shows(&self, name: &str, group: &Group) -> bool {
        self.0.iter().any(|granted| granted == name) || !group.is_wasm() && is_setting(name)
    }
}

/// Whether a variable is one of the Python agent's settings.
pub fn is_setting(name: &str) -> bool {
    name.starts_with("HEAT_")
}

impl Capability for Variables {
    fn policy_lines(&self, _: &Paths) -> Vec<String> {
        Vec::from_iter((!self.0.is_empty()).then(|| toml_line("env", &self.0)))
    }

    fn explain(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((!self.0.is_empty()).then(|| ("variables", listed(&self.0, ""))))
    }
}
