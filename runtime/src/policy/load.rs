//! Reads `policy.toml`, then `policy.d/*.toml` in name order. A later key replaces an earlier one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use toml::{Table, Value};

use super::Policy;
use crate::files;
use crate::paths::Paths;

impl Policy {
    pub fn load(paths: &Paths) -> Result<Self> {
        let mut merged = Table::new();
        for file in Self::files(paths)? {
            let text = files::read_text(&file)?;
            check_owner(&file, paths)?;
            // Alone first, while an error still has a file and a line.
            Self::parse(&text, &file)?;
            merge(&mut merged, text.parse()?);
        }
        let mut policy: Self = merged.try_into()?;
        policy.file = paths.policy();
        for (group, rules) in &policy.hook {
            let place = || format!("bad [hook.{group}] in {} or policy.d", policy.file.display());
            rules.check(group).with_context(place)?;
        }
        Ok(policy)
    }

    pub fn files(paths: &Paths) -> Result<Vec<PathBuf>> {
        let mut files = files::list(&paths.policy_dir())?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
        if paths.named_policy().is_some() || paths.policy().try_exists().unwrap_or(true) {
            files.insert(0, paths.policy());
        }
        Ok(files)
    }

    /// One file's policy.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let before = text.as_bytes().iter().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|byte| **byte == b'\n').count();
            anyhow!("bad policy in {}, line {line}: {}", file.display(), error.message())
        })
    }
}

/// Whoever can write policy is root. A hook that is granted the directory must not become so.
fn check_owner(file: &Path, paths: &Paths) -> Result<()> {
    let (found, name) = (file.metadata()?, file.display());
    ensure!(
        found.mode() & 0o002 == 0,
        "anyone can write {name}, so it cannot be policy; run: chmod o-w {name}"
    );
    // The caller chose these two, and so trusts their owners.
    let chosen = [Some(paths.root()), paths.named_policy()].into_iter().flatten();
    let mut trusted = chosen
        .flat_map(Path::metadata)
        .map(|found| found.uid())
        .chain([0, rustix::process::geteuid().as_raw()]);
    ensure!(
        trusted.any(|uid| uid == found.uid()),
        "{name} belongs to another user, so it cannot be policy; remove it, or give it to root"
    );
    Ok(())
}

fn merge(base: &mut Table, later: Table) {
    for (key, value) in later {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(later)) => merge(base, later),
            (_, value) => _ = base.insert(key, value),
        }
    }
}
