//! Goes through a tree of any depth. It follows no link, and holds one directory open at a time.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use crate::changes::{Dir, Stat};

/// `visit` gets each entry below `top`, with the directory that holds it.
pub fn walk(
    top: &Path,
    mut visit: impl FnMut(&Dir, &OsStr, &Stat) -> io::Result<()>,
) -> io::Result<()> {
    // Gives the directory's identity, and the names of the directories in it.
    let mut enter = |dir: &Dir| -> io::Result<(_, Vec<OsString>)> {
        let mut inner = Vec::new();
        for name in dir.names().unwrap_or_default() {
            let Some(found) = dir.stat(&name)? else { continue };
            visit(dir, &name, &found)?;
            inner.extend(found.is_dir().then_some(name));
        }
        Ok((Stat::of(dir)?.identity(), inner))
    };
    let mut dir = Dir::open_trusted(top)?;
    let mut levels = vec![enter(&dir)?];
    while let Some((_, rest)) = levels.last_mut() {
        if let Some(name) = rest.pop() {
            let Ok(inner) = dir.dir(name) else { continue };
            levels.push(enter(&inner)?);
            dir = inner;
            continue;
        }
        levels.pop();
        if let Some((above, _)) = levels.last() {
            dir = dir.dir("..")?;
            if Stat::of(&dir)?.identity() != *above {
                return Err(io::Error::other("a directory has moved"));
            }
        }
    }
    Ok(())
}
