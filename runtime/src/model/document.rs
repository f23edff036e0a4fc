//! Files of JSON or YAML, with errors that name the file and the line but quote nothing.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::files;

pub fn read_json(path: &Path) -> Result<Value> {
    json(&files::read_text(path)?, path)
}

/// Reads JSON or YAML. The extension decides; without one, the first character does.
pub fn read(path: &Path) -> Result<Value> {
    let text = files::read_text(path)?;
    let is_json = match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => true,
        Some("yaml" | "yml") => false,
        _ => text.trim_start().starts_with(['{', '[']),
    };
    if is_json {
        return json(&text, path);
    }
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    serde_saphyr::from_str_with_options(&text, options)
        .with_context(|| format!("{} is not valid YAML", path.display()))
}

fn json(text: &str, path: &Path) -> Result<Value> {
    serde_json::from_str(text).with_context(|| format!("{} is not valid JSON", path.display()))
}

/// The entries of a Heat metadata document, of a list, or a single deployment.
pub fn entries(document: Value) -> Result<Vec<Value>> {
    match document {
        Value::Array(entries) => Ok(entries),
        Value::Object(mut members) => match members.remove("deployments") {
            Some(Value::Array(entries)) => Ok(entries),
            Some(Value::Null) => Ok(Vec::new()),
            Some(_) => bail!("`deployments` must be a list"),
            None if ["id", "group", "config"].iter().any(|key| members.contains_key(*key)) => {
                Ok(vec![Value::Object(members)])
            }
            None if members.contains_key("os-collect-config") => Ok(Vec::new()),
            None if members.contains_key("heat_template_version") => {
                bail!("this is a Heat template; give it to Heat, and its server's metadata to us")
            }
            // As Heat's API wraps it.
            None => entries(members.remove("metadata").unwrap_or_default()),
        },
        _ => bail!("expected Heat metadata with `deployments`, a list of deployments, or one"),
    }
}
