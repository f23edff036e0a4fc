//! Finds the deployment that a person means.

use anyhow::{Result, bail, ensure};

use crate::agent::status::{self, Extent};
use crate::model::Deployment;
use crate::paths::Paths;

/// By its id, its name, or the start of its id. Of several with one name, the latest is meant.
pub fn find_deployment(paths: &Paths, word: &str) -> Result<Deployment> {
    // An unset shell variable would otherwise match whichever deployment has no name.
    ensure!(!word.is_empty(), "the id is empty; `heatshield status --all` lists the deployments");
    let mut all = status::deployments(paths, Extent::All);
    let exact = all.iter().find(|one| one.id.as_str() == word);
    if let Some(found) = exact.or_else(|| all.iter().rfind(|one| one.open().name() == word)) {
        return Ok(found.open());
    }
    all.retain(|one| one.id.as_str().starts_with(word));
    match &all[..] {
        [only] => Ok(only.open()),
        [] => bail!("there is no deployment {word:?}; `heatshield status --all` lists them"),
        _ => bail!("{} ids start with {word:?}; give more of it", all.len()),
    }
}
