//! The public keys that `signed_by` names.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use minisign::PublicKey;
use serde::Serialize;

use crate::catalog::signature;
use crate::files;
use crate::paths::Paths;
use crate::policy::{Policy, TableName};

/// One key file, as `policy explain` and `doctor` show it.
#[derive(Serialize)]
pub struct Key {
    pub file: PathBuf,
    pub id: Option<String>,
    /// Why it cannot be used.
    pub error: Option<String>,
}

impl Key {
    /// The keys of a group. For a pattern, those of each group that has a file of its own. `None`
    /// if its table asks for no signature.
    pub fn all_of(name: &TableName, policy: &Policy, paths: &Paths) -> Option<Vec<Self>> {
        let describe = |file: PathBuf| match read(&file, policy) {
            Ok(key) => Self { id: Some(signature::key_id(key.keynum())), error: None, file },
            Err(error) => Self { id: None, error: Some(format!("{error:#}")), file },
        };
        Some(policy.key_files(name, paths)?.into_iter().map(describe).collect())
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.id, &self.error) {
            (Some(id), _) => write!(f, "{id} ({})", self.file.display()),
            (None, error) => write!(f, "unusable: {}", error.as_deref().unwrap_or_default()),
        }
    }
}

/// The key with this id. An unusable file matters only if no other has that key, so that removing
/// one key leaves the others in force.
pub(super) fn find(id: &str, files: &[PathBuf], policy: &Policy) -> Result<(PathBuf, PublicKey)> {
    let mut others = Vec::new();
    for file in files {
        let shown = file.display();
        others.push(match read(file, policy) {
            Ok(key) if signature::key_id(key.keynum()) == id => return Ok((file.clone(), key)),
            Ok(key) => format!("{shown} holds the key {}", signature::key_id(key.keynum())),
            Err(error) => format!("{error:#}"),
        });
    }
    bail!(
        "it is signed by the key {id}, which is not among the usable keys of `signed_by`. Sign it \
         with one of those, or have the operator install this one. The server has:\n{}",
        others.join("\n")
    )
}

/// Whoever can write the directory could give one tenant's key the name of another's.
fn read(file: &Path, policy: &Policy) -> Result<PublicKey> {
    let opened = policy.open_trusted(file)?;
    policy.open_trusted(file.parent().context("a key file has a directory")?)?;
    signature::parse_key(&files::text_of(opened, file)?, file)
}
