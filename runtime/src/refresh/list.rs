//! The file in which a refresh hands Heat's list of deployments from part to part.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::files;
use crate::model::{Entry, Raw, document};
use crate::paths::Paths;

/// `list` is the metadata's `deployments`, which is null if there is none.
pub fn write(paths: &Paths, list: &Raw) -> Result<()> {
    let path = paths.deployment_list();
    files::create_dir(path.parent().unwrap_or(&path), 0o755)?;
    files::replace(&path, list.text(), 0o600)
}

/// `None` if the metadata had no list. That is not an empty one, which would undo everything.
pub fn read(paths: &Paths) -> Result<Option<Vec<Entry>>> {
    let path = paths.deployment_list();
    let bad = || format!("{} is not a JSON list of deployments", path.display());
    let list = match document::read_raw(&path) {
        Err(_) if fs::read(&path).is_ok_and(|bytes| bytes.trim_ascii().is_empty()) => {
            return Ok(None);
        }
        list => list.with_context(bad)?,
    };
    ensure!(list.is_array(), bad());
    Ok(Some(Entry::list(&list)))
}
