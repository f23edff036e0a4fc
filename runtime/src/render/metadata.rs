//! Which files hold the metadata, and how they become one document.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::model::document;
use crate::paths::Paths;

/// What cloud-init and cfn-init leave. It lies beneath all that the collectors found.
pub fn fallbacks(paths: &Paths) -> Vec<PathBuf> {
    let files = [
        "/var/cache/heat-cfntools/last_metadata",
        "/var/lib/heat-cfntools/cfn-init-data",
        "/var/lib/cloud/data/cfn-init-data",
    ];
    files.map(|file| paths.at(file)).into()
}

/// The collectors' files: those of this round, or else those in an index of the last one.
pub fn collected(paths: &Paths, index: Option<&Path>) -> Result<Vec<PathBuf>> {
    if let Some(list) = env::var_os("OS_CONFIG_FILES") {
        return Ok(env::split_paths(&list).collect());
    }
    let usual = "/var/lib/os-collect-config/os_config_files.json";
    let usual = paths.env_or("OS_CONFIG_FILES_PATH", usual);
    let index = index.unwrap_or(&usual);
    match read_index(index)? {
        files if files.is_empty() && index == usual => {
            read_index(&paths.at("/var/run/os-collect-config/os_config_files.json"))
        }
        files => Ok(files),
    }
}

fn read_index(index: &Path) -> Result<Vec<PathBuf>> {
    if !index.exists() {
        return Ok(Vec::new());
    }
    serde_json::from_value(document::read_json(index)?)
        .with_context(|| format!("{} must hold a list of file names", index.display()))
}

/// The server's metadata, from the usual places.
pub fn current(paths: &Paths) -> Result<Value> {
    read(&[fallbacks(paths), collected(paths, None)?].concat())
}

/// Like [`current`], without the files that cannot be read.
pub fn salvaged(paths: &Paths) -> Value {
    let files = [fallbacks(paths), collected(paths, None).unwrap_or_default()].concat();
    merged(files.iter().flat_map(|file| document::read_json(file)))
}

/// Merges those of `files` that exist.
pub fn read(files: &[PathBuf]) -> Result<Value> {
    let documents = files.iter().filter(|file| file.exists()).map(|file| document::read_json(file));
    Ok(merged(documents.collect::<Result<Vec<Value>>>()?))
}

/// Later documents win. Those that are not objects are ignored.
pub fn merged(documents: impl IntoIterator<Item = Value>) -> Value {
    let mut all = json!({});
    documents.into_iter().filter(Value::is_object).for_each(|document| merge(&mut all, document));
    all
}

fn merge(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                merge(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}
