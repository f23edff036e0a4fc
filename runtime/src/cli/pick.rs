//! Finds the deployment that a person means.

use anyhow::{Result, bail};

use crate::agent::status;
use crate::model::Deployment;
use crate::paths::Paths;

/// By its id, the start of its id, or its name. Of several with one name, the latest.
pub fn deployment(paths: &Paths, word: &str) -> Result<Deployment> {
    let mut all = status::deployments(paths, true);
    let exact = all.iter().position(|one| one.id.as_str() == word);
    if let Some(index) = exact.or(all.iter().rposition(|one| one.name() == word)) {
        return Ok(all.swap_remove(index));
    }
    all.retain(|one| one.id.as_str().starts_with(word));
    match all.len() {
        1 => Ok(all.remove(0)),
        0 => bail!("there is no deployment {word:?}; `heatshield status --all` lists them"),
        count => bail!("{count} ids start with {word:?}; give more of it"),
    }
}
