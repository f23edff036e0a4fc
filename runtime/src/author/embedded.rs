//! The SDKs and starters that this binary carries.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::files;

pub const WIT: &str = include_str!("../../wit/hook.wit");

/// Each file of `sdk/` and its text, listed by `build.rs`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The files below one directory, by their paths from there.
pub fn under(dir: &str) -> impl Iterator<Item = (&'static Path, &'static str)> {
    FILES
        .iter()
        .filter_map(move |(file, text)| Some((Path::new(*file).strip_prefix(dir).ok()?, *text)))
}

/// Makes `copy` a copy of a directory. One that is current stays untouched, and is not rebuilt.
pub fn mirror(dir: &str, copy: &Path) -> Result<()> {
    let is_current = |(file, text): (&Path, &str)| {
        fs::read(copy.join(file)).is_ok_and(|found| found == text.as_bytes())
    };
    if under(dir).all(is_current) {
        return Ok(());
    }
    if copy.exists() {
        fs::remove_dir_all(copy)
            .with_context(|| format!("failed to replace {}", copy.display()))?;
    }
    under(dir).try_for_each(|(file, text)| write(&copy.join(file), text))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    path.parent().map_or(Ok(()), |dir| files::create_dir(dir, 0o755))?;
    files::replace(path, text, 0o644)
}
