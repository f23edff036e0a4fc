//! The two names from metadata that become file names.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Digest;
use crate::text::clipped;

const LONGEST: usize = 128;

/// A deployment's id, checked to be one harmless part of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct DeploymentId(String);

impl DeploymentId {
    /// A stand-in for an unusable id, so that its failure too is recorded and signalled once.
    pub fn standing_in_for(text: &str) -> Self {
        Self(format!("invalid-{:.32}", Digest::of(text.as_bytes())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for DeploymentId {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // `X.notify.json` is the result of X, so it cannot be the record of another id.
        let plain = text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !text.ends_with(".notify");
        ensure!(
            plain && text.len() <= LONGEST,
            "the id {:?} is unusable: an id is a UUID, or up to {LONGEST} letters, digits, `-`, \
             `_` and `.`",
            clipped(text, LONGEST)
        );
        Ok(Self(text.into()))
    }
}

impl Display for DeploymentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The name under which policy and the hook path know a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Group(String);

fn belongs_in_group(character: char) -> bool {
    character.is_alphanumeric() || character == '-' || character == '_'
}

impl Group {
    /// Drops punctuation as the Python agent does, so `Acme::Tool` finds the hook `AcmeTool`.
    pub fn from_metadata(text: &str) -> Result<Self> {
        let path_like = text.contains(|c: char| c == '/' || c.is_control());
        match path_like {
            true => text.parse(),
            false => text.replace(|c| !belongs_in_group(c), "").parse(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is the group in which a template brings its own component.
    pub fn is_wasm(&self) -> bool {
        self.0 == "wasm"
    }

    /// The names of the tables for the configs that are merged, which have no hook.
    pub fn merged() -> [Self; 2] {
        ["os-apply-config", "HeatUngrouped"].map(|name| Self(name.into()))
    }

    /// One of the group's variables, such as `HEAT_DOCKER_COMPOSE_WORKING`.
    pub fn variable(&self, suffix: &str) -> String {
        format!("HEAT_{}_{suffix}", self.0.to_uppercase().replace('-', "_"))
    }
}

impl FromStr for Group {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            (1..=LONGEST).contains(&text.len()) && text.chars().all(belongs_in_group),
            "the group {:?} is unusable: a group is up to {LONGEST} letters, digits, `-` and `_`",
            clipped(text, LONGEST)
        );
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for Group {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
