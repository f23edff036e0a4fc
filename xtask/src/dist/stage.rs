//! Lays out the files of a package as they will be installed.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Arch, list, name, output};
use crate::workspace;

const RECOVERY: &str = "heatshield-recover.service";

pub struct Contents {
    pub binary: PathBuf,
    pub arch: Arch,
    /// The licences of all that is linked into it.
    pub notices: String,
}

impl Contents {
    /// The package `heatshield`. `dir` will be at `prefix` once it is installed.
    pub fn agent(&self, dir: &Path, prefix: &str) -> Result<()> {
        let binary = dir.join("bin/heatshield");
        put(&binary, fs::read(&self.binary)?)?;
        fs::set_permissions(&binary, Permissions::from_mode(0o755))?;

        let prefix = [("@prefix@", prefix)];
        let units = dir.join("lib/systemd/system");
        for unit in ["heatshield.service", RECOVERY] {
            fill(unit, &units.join(unit), &prefix)?;
        }
        // `apply` commits too, so recovery does not depend on the agent's being enabled.
        link(&format!("../{RECOVERY}"), &units.join("sysinit.target.wants").join(RECOVERY))?;
        fill("lifecycle", &dir.join("libexec/heatshield/lifecycle"), &prefix)?;
        fill("deb/heatshield-compat/preinst", &dir.join("libexec/heatshield/keep-links"), &[])?;

        let (root, doc) = (workspace::root(), dir.join("share/doc/heatshield"));
        put(&doc.join("copyright"), fs::read_to_string(root.join("LICENSE"))? + &self.notices)?;
        for page in list(&root.join("docs"))?.iter().filter(|page| page.is_file()) {
            put(&doc.join(name(page)), fs::read(page)?)?;
        }

        output(self.arch.command(&binary).arg("__manual").current_dir(dir.join("share")))?;
        output(Command::new("gzip").arg("-9nr").arg(dir.join("share/man")))?;
        Ok(())
    }

    /// The package `heatshield-compat`, for `/usr`. Its scripts make the links: as files of the
    /// package, they would overwrite those of a Python agent that no package owns.
    pub fn old_names(&self, dir: &Path) -> Result<()> {
        link("heatshield", &dir.join("share/doc/heatshield-compat"))
    }
}

/// Copies a file of `packaging/`, with its mode, and with a value in place of each mark.
pub fn fill(source: &str, target: &Path, values: &[(&str, &str)]) -> Result<()> {
    let source = workspace::root().join("packaging").join(source);
    let text = fs::read_to_string(&source)?;
    put(target, values.iter().fold(text, |text, (mark, value)| text.replace(mark, value)))?;
    Ok(fs::set_permissions(target, source.metadata()?.permissions())?)
}

fn put(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, content).with_context(|| format!("failed to write {}", path.display()))
}

fn link(target: &str, path: &Path) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(symlink(target, path)?)
}
