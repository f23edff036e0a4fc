//! What os-apply-config does: merges metadata, and fills a tree of templates from it.

mod control;
pub mod key;
pub mod metadata;
pub mod mustache;
mod output;
mod template;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use output::Output;
pub use tree::Tree;

use crate::files;
use control::Control;

/// Renders each template under `root` whose relative path is `wanted`. Writes nothing, so that
/// one bad template leaves every file as it was.
pub fn tree(root: &Path, metadata: &Tree, wanted: impl Fn(&Path) -> bool) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for source in templates(root)? {
        let relative = source.strip_prefix(root)?.to_owned();
        if wanted(&relative) {
            let failed = || format!("failed to render {}", source.display());
            let content = template::render(&source, metadata).with_context(failed)?;
            outputs.push(Output { relative, content, control: Control::of(&source)? });
        }
    }
    Ok(outputs)
}

/// Links to directories are not followed, so the walk cannot loop.
fn templates(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in files::list(dir)? {
        match path.is_dir() {
            true if path.is_symlink() => {}
            true => found.extend(templates(&path)?),
            false if path.as_os_str().as_encoded_bytes().ends_with(b".oac") => {}
            false => found.push(path),
        }
    }
    Ok(found)
}
