//! What others wrote to a run's paths after a checkpoint. A rollback takes it off the machine with
//! the run's own files, but it may be the only copy, so it is kept.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{RenameFlags, renameat_with};
use rustix::io::Errno;

use super::batch::{Batch, Item, Stores};
use super::content;
use super::dir::Dir;
use super::named::named;
use super::node::{Entry, Shown};

const PREFIX: &str = "displaced-";
/// How much of a path's end goes into a name, which may have 255 bytes.
const PATH_BYTES: usize = 200;

/// Where the files and trees are kept. It is shown as lines that follow a message, or as nothing.
#[derive(Default)]
pub struct Displaced(pub(super) Vec<PathBuf>);

pub fn is_displaced(name: &OsStr) -> bool {
    name.as_bytes().starts_with(PREFIX.as_bytes())
}

/// Renames each slot of a reverted batch that holds more than the run's own work. Comparing the
/// slot and not the path misses no write that came just before the exchange, and a name outlasts a
/// crash without taking space.
pub fn set_aside(batch: &Batch, stores: &Stores) -> Result<()> {
    for (index, step) in batch.steps.iter().enumerate() {
        let Some(store) = step.store(stores) else { continue };
        let (slot, path) = (batch.slot(index), step.top.path.as_path());
        let items = step.items().map(|item| (item.path.as_path(), item)).collect();
        // What cannot be read may be someone else's.
        if differs(store, &slot, path, &items).unwrap_or(true) {
            rename(store, &slot, path)
                .with_context(|| format!("failed to keep what was at {}", Shown(path)))?;
        }
    }
    Ok(())
}

/// What is missing does not count, since there is nothing of it to keep.
fn differs(
    dir: &Dir,
    name: &OsStr,
    path: &Path,
    items: &HashMap<&Path, &Item>,
) -> io::Result<bool> {
    let Some(Entry { node, .. }) = Entry::read(dir, name)? else {
        return Ok(false);
    };
    let Some(item) = items.get(path).filter(|item| item.new.as_ref() == Some(&node)) else {
        return Ok(true);
    };
    if node.is_dir() {
        let inner = dir.dir(name)?;
        for name in inner.names()? {
            if differs(&inner, &name, &path.join(&name), items)? {
                return Ok(true);
            }
        }
    }
    Ok(node.is_file() && item.digest != Some(content::digest(&dir.file(name)?)?))
}

fn rename(store: &Dir, slot: &OsStr, path: &Path) -> io::Result<()> {
    let path = path.as_os_str().as_bytes();
    let end = path[path.len().saturating_sub(PATH_BYTES)..].iter();
    let end = Vec::from_iter(end.map(|byte| if *byte == b'/' { b'%' } else { *byte }));
    let mut name = OsString::from_vec([PREFIX.as_bytes(), slot.as_bytes(), b"-", &end].concat());
    loop {
        match renameat_with(store, slot, store, &name, RenameFlags::NOREPLACE) {
            // A rollback that is repeated after a crash can displace the same path again.
            Err(Errno::EXIST) => name.push("~"),
            renamed => break renamed?,
        }
    }
    store.sync()
}

impl Display for Displaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() {
            write!(f, "\nsomeone else had changed some of its paths; their versions are kept in:")?;
        }
        f.write_str(&named(self.0.iter().map(|path| Shown(path))))
    }
}
