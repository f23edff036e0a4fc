//! The input `env_files`: the contents of files that the compose file names.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use heatshield_hook::{Context, Deployment, Result, Value, bail, json, serde_json};

use crate::services::{self, parse};
use crate::{COMPOSE_FILE, python};

const SHAPE: &str =
    "the input `env_files` must be a list of objects with `file_name` and `content`";

/// Each file of the input that a service uses, with its path inside the project.
pub fn wanted(deployment: &Deployment) -> Result<Vec<(PathBuf, String)>> {
    let offered = match deployment.input("env_files")? {
        Value::Null => return Ok(Vec::new()),
        Value::String(text) if text.trim().is_empty() => return Ok(Vec::new()),
        // Heat hands an undeclared list over as Python prints it. The parser's error could quote
        // a secret.
        Value::String(text) => serde_json::from_str(&text)
            .or_else(|_| parse(&python::as_yaml(&text)))
            .ok()
            .context(SHAPE)?,
        data => data,
    };
    let config = match &deployment.config {
        Value::String(text) => parse(text).context("the config is not valid YAML")?,
        data => data.clone(),
    };
    let used = used_by_services(&config);

    let mut wanted = Vec::new();
    for file in offered.as_array().context(SHAPE)? {
        let name = file["file_name"].as_str().context(SHAPE)?;
        let content = json::text(file.get("content").context(SHAPE)?);
        let path = without_dots(name);
        if !used.contains(&path) {
            continue;
        }
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_inside || path.file_name().is_none() || path == Path::new(COMPOSE_FILE) {
            bail!(
                "the env file {name:?} must be a relative path without `..`, other than {COMPOSE_FILE}"
            );
        }
        wanted.push((path, content));
    }
    Ok(wanted)
}

fn used_by_services(config: &Value) -> HashSet<PathBuf> {
    let entries = services::of(config).flat_map(|service| match &service["env_file"] {
        Value::Array(entries) => entries.as_slice(),
        entry => std::slice::from_ref(entry),
    });
    entries
        .filter_map(|entry| entry.as_str().or(entry["path"].as_str()))
        .map(without_dots)
        .collect()
}

fn without_dots(name: &str) -> PathBuf {
    Path::new(name).components().filter(|part| *part != Component::CurDir).collect()
}
