//! Compares a workspace with the machine, which goes on changing below it.
//!
//! Only directories that both have are entered.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result};

use super::{Tenant, Tree};
use crate::changes::overlay::is_opaque;
use crate::changes::{Bytes, DEPTH_LIMIT, Dir, LOGS_AND_CACHES, Stat};
use crate::files;

const LIST: &str = "outdated.json";

#[derive(Default)]
pub struct Comparison {
    /// Kept directories whose counterparts not everyone may enter.
    pub closed: Vec<PathBuf>,
    /// Kept paths at which the machine has changed since the tenant did.
    pub outdated: BTreeSet<PathBuf>,
    /// Those that were found earlier. Tools replace a file to change it, which makes it look new.
    known: BTreeSet<PathBuf>,
    /// When the last run began, in nanoseconds since 1970.
    last_use: i128,
}

pub fn compare(tenant: &Tenant, tree: &Tree, unshown: &[PathBuf]) -> Result<Comparison> {
    let stored = fs::read(tenant.dir.join(LIST)).unwrap_or_default();
    let known: Vec<Bytes> = serde_json::from_slice(&stored).unwrap_or_default();
    let last_use = tenant.last_use().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
    let mut comparison = Comparison {
        known: known.iter().map(|path| path.as_path().into()).collect(),
        last_use: last_use.map_or(i128::MAX, |since| since.as_nanos() as i128),
        ..Comparison::default()
    };
    let root = Path::new("/");
    if let Some(kept) = tree.open(root)? {
        let compared = comparison.visit(root, &kept, &Dir::open(root)?, unshown);
        compared.context("failed to compare it with the machine")?;
    }
    Ok(comparison)
}

impl Comparison {
    fn visit(&mut self, at: &Path, kept: &Dir, real: &Dir, unshown: &[PathBuf]) -> io::Result<()> {
        for name in kept.names()? {
            let path = at.join(&name);
            if unshown.contains(&path) {
                continue;
            }
            let (Some(ours), Ok(Some(theirs))) = (kept.stat(&name)?, real.stat(&name)) else {
                continue;
            };
            let inner = (ours.is_dir() && theirs.is_dir()).then(|| kept.dir(&name)).transpose()?;
            if let Some(inner) = inner.filter(|inner| !is_opaque(inner)) {
                if theirs.mode & 0o001 == 0 {
                    self.closed.push(path);
                } else if let (Ok(real), true) =
                    (real.dir(&name), path.iter().count() < DEPTH_LIMIT)
                {
                    self.visit(&path, &inner, &real, unshown)?;
                }
            } else if self.known.contains(&path) || self.is_update(&path, &theirs, &ours) {
                self.outdated.insert(path);
            }
        }
        Ok(())
    }

    /// A file that the last run made may have replaced an earlier copy, from as early as its start.
    fn is_update(&self, path: &Path, theirs: &Stat, ours: &Stat) -> bool {
        let since = if ours.born == 0 { self.last_use } else { ours.born.min(self.last_use) };
        // Lock files are empty, and change whenever they are taken.
        theirs.changed > since
            && theirs.size > 0
            // The machine writes in these all the time, and none of that is an update.
            && !LOGS_AND_CACHES.iter().any(|dir| path.starts_with(dir))
    }

    pub fn store(&self, tenant: &Tenant) -> Result<()> {
        if self.outdated == self.known {
            return Ok(());
        }
        let paths = Vec::from_iter(self.outdated.iter().map(|path| Bytes::from(path.as_path())));
        files::write(&tenant.dir.join(LIST), serde_json::to_vec(&paths)?, 0o600)
    }
}
