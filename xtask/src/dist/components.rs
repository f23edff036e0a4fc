//! Packages embed hooks that were built from source just now, not the committed binaries.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use super::{list, name};
use crate::{hooks, workspace};

/// A file as it was before the rebuild.
struct Saved {
    path: PathBuf,
    bytes: Vec<u8>,
    modified: SystemTime,
}

pub fn names() -> Result<Vec<String>> {
    Ok(list(&workspace::root().join("hooks-wasm"))?.iter().map(|dir| name(dir)).collect())
}

/// Runs `build` with every built-in hook rebuilt. Then those that were current by their sources
/// are put back, since another build of Rust's wasm library gives other bytes.
pub fn while_rebuilt<T>(build: impl FnOnce() -> Result<T>) -> Result<T> {
    let saved = list(&workspace::root().join("runtime/builtin"))?.into_iter().map(Saved::of);
    let saved = saved.collect::<Result<Vec<Saved>>>()?;
    hooks::rebuild(&names()?)?;

    let is_digest = |file: &&Saved| file.path.extension().is_some_and(|end| end == "sources");
    let stale = saved.iter().filter(is_digest).filter(|file| !file.is_unchanged());
    let stale: Vec<PathBuf> = stale.map(|file| file.path.with_extension("wasm")).collect();
    for path in &stale {
        eprintln!("{} was older than its sources, and stays rebuilt; commit it", path.display());
    }

    // With their old times, unchanged files do not make cargo compile the runtime again.
    saved.iter().filter(|file| file.is_unchanged()).try_for_each(Saved::restore)?;
    let built = build();
    let current = saved.iter().filter(|file| !stale.contains(&file.path.with_extension("wasm")));
    current.filter(|file| !file.is_unchanged()).try_for_each(Saved::restore)?;
    built
}

impl Saved {
    fn of(path: PathBuf) -> Result<Self> {
        Ok(Self { bytes: fs::read(&path)?, modified: path.metadata()?.modified()?, path })
    }

    fn is_unchanged(&self) -> bool {
        fs::read(&self.path).is_ok_and(|bytes| bytes == self.bytes)
    }

    fn restore(&self) -> Result<()> {
        let mut file = File::create(&self.path)?;
        file.write_all(&self.bytes)?;
        Ok(file.set_modified(self.modified)?)
    }
}
