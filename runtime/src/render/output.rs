//! A rendered template, and putting it in place.

use std::fs::{DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::control::Control;
use crate::files;

pub struct Output {
    pub relative: PathBuf,
    pub(super) content: String,
    pub(super) control: Control,
}

impl Output {
    /// For a file that holds credentials, unless its control file says otherwise.
    pub fn keep_private(&mut self) {
        self.control.mode.get_or_insert(0o600);
    }

    /// Returns a line for the log.
    pub fn write(&self, root: &Path) -> Result<String> {
        let path = root.join(&self.relative);
        let old = path.metadata().ok();
        if self.control.omit_empty && self.content.is_empty() {
            files::remove(&path)?;
            let deed = if old.is_some() { "deleting" } else { "not creating empty" };
            return Ok(format!("{deed} {}", path.display()));
        }

        let old = old.as_ref();
        let mode = self.control.mode.or(old.map(MetadataExt::mode)).unwrap_or(0o644);
        let owner = self.control.owner.or(old.map(MetadataExt::uid));
        let group = self.control.group.or(old.map(MetadataExt::gid));
        // As under the Python agent, the umask decides who may look into new directories.
        let dir = path.parent().unwrap_or(root);
        let made = DirBuilder::new().recursive(true).mode(0o755).create(dir);
        made.with_context(|| format!("failed to create {}", dir.display()))?;
        let mut draft = files::draft(&path, 0o600)?;
        // The mode comes last, because writing and chown both clear the setuid bit.
        (draft.write_all(self.content.as_bytes()))
            .and_then(|()| fchown(&draft, owner, group))
            .and_then(|()| draft.as_file().set_permissions(Permissions::from_mode(mode)))
            .with_context(|| format!("failed to write {}", path.display()))?;
        files::publish(draft, &path)?;
        Ok(format!("writing {}", path.display()))
    }
}
