//! Which files hold the metadata, and how they become one document.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Tree;
use crate::model::{Raw, document};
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

/// The files of the server's metadata, in the order of merging.
pub fn current_files(paths: &Paths) -> Result<Vec<PathBuf>> {
    Ok([fallbacks(paths), collected(paths, None)?].concat())
}

/// Reads those of `files` that exist.
pub fn documents(files: Vec<PathBuf>) -> impl Iterator<Item = Result<(PathBuf, Raw)>> {
    let existing = files.into_iter().filter(|file| file.exists());
    existing.map(|file| document::read_raw(&file).map(|data| (file, data)))
}

/// A collector's file that is not empty.
pub struct Collected {
    pub file: PathBuf,
    /// Whether it has a list of deployments, even an empty one.
    pub has_list: bool,
}

/// The collectors' files among `documents`, less those that are empty.
pub fn with_data(paths: &Paths, documents: &[(PathBuf, Raw)]) -> Vec<Collected> {
    let fallbacks = fallbacks(paths);
    let found =
        documents.iter().filter(|(file, data)| data.is_truthy() && !fallbacks.contains(file));
    let has_list = |data: &Raw| data.get(document::DEPLOYMENTS).is_some_and(|list| list.is_array());
    found.map(|(file, data)| Collected { file: file.clone(), has_list: has_list(data) }).collect()
}

/// Merges those of `files` that exist.
pub fn read(files: Vec<PathBuf>) -> Result<Tree> {
    let documents = documents(files).map(|read| read.map(|(_, data)| data));
    Ok(Tree::merged(documents.collect::<Result<Vec<Raw>>>()?))
}
