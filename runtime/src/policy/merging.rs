//! Whether the configs of `os-apply-config` and `Heat::Ungrouped` deployments are merged.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Policy;
use crate::files;
use crate::paths::Paths;

/// The Python agent's own templates. The pass writes these files itself, from typed values.
pub const STOCK_TEMPLATES: [&str; 2] =
    ["etc/os-collect-config.conf", "var/run/heat-config/heat-config"];

/// The Python agent's own refresh parts, for which built-in steps stand in.
pub const STOCK_PARTS: [&str; 5] = [
    "configure.d/20-os-apply-config",
    "configure.d/50-heat-config-docker-cmd",
    "configure.d/50-heat-config-docker-compose",
    "configure.d/55-heat-config",
    "post-configure.d/99-refresh-completed",
];
/// A larger part is no script, and is not searched.
const PART_LIMIT: u64 = 1 << 20;

impl Policy {
    /// They feed root's templates and parts, so only an image that has a use for them takes them
    /// by default.
    pub fn check_merging(&self, paths: &Paths) -> Result<()> {
        let root = paths.templates();
        let has_use = || has_own_template(&root, &root) || has_part_that_reads_keys(paths);
        ensure!(
            self.merge_config.unwrap_or_else(has_use),
            "policy does not merge the configs of os-apply-config and Heat::Ungrouped deployments, \
             which is the default on an image with no templates of its own. If a hook should run \
             this config, give it a `group`. {}",
            self.advice("merge_config = true")
        );
        Ok(())
    }
}

fn has_part_that_reads_keys(paths: &Paths) -> bool {
    let base = paths.refresh_base();
    let phases = files::list(&base).unwrap_or_default();
    let parts = phases.iter().flat_map(|phase| files::list(phase).unwrap_or_default());
    // A name with a dot in it, such as that of a backup, never runs.
    let runs = |part: &PathBuf| files::is_executable(part) && part.extension().is_none();
    let is_own = |part: &PathBuf| !STOCK_PARTS.iter().any(|stock| base.join(stock) == *part);
    parts.filter(runs).filter(is_own).any(|part| {
        let bytes = files::read(&part, PART_LIMIT).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let has_any = |words: [&str; 2]| words.iter().any(|word| text.contains(word));
        has_any(["os-apply-config", "os-config-applier"]) && has_any(["--key", "--boolean-key"])
    })
}

fn has_own_template(root: &Path, dir: &Path) -> bool {
    files::list(dir).unwrap_or_default().iter().any(|path| match path.is_dir() {
        true => has_own_template(root, path),
        false => {
            let is_control = path.extension().is_some_and(|extension| extension == "oac");
            !is_control && !STOCK_TEMPLATES.iter().any(|stock| root.join(stock) == *path)
        }
    })
}
