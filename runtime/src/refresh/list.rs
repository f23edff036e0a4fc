//! The file in which a refresh hands Heat's list of deployments from part to part.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::files;
use crate::model::{Deployment, json};
use crate::paths::Paths;

pub fn write(paths: &Paths, metadata: &Value) -> Result<()> {
    let path = paths.deployment_list();
    files::create_dir(path.parent().unwrap_or(&path), 0o755)?;
    files::replace(&path, json::text(&metadata["deployments"]), 0o600)
}

/// `None` if the metadata had no list. That is not an empty one, which would undo everything.
pub fn read(paths: &Paths) -> Result<Option<Vec<Deployment>>> {
    let path = paths.deployment_list();
    let text = files::read_text(&path)?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let bad = || format!("{} is not a JSON list of deployments", path.display());
    match serde_json::from_str(&text).with_context(bad)? {
        Value::Array(entries) => Ok(Some(Deployment::list(entries))),
        _ => anyhow::bail!(bad()),
    }
}
