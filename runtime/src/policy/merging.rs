//! Whether the configs of `os-apply-config` and `Heat::Ungrouped` deployments are merged.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Policy;
use crate::files;
use crate::paths::Paths;

/// The Python agent's own templates. The pass writes these files itself, from typed values.
pub const STOCK_TEMPLATES: [&str; 2] =
    ["etc/os-collect-config.conf", "var/run/heat-config/heat-config"];

impl Policy {
    /// They feed root's templates, so only an image that has some takes them by default.
    pub fn check_merging(&self, paths: &Paths) -> Result<()> {
        let root = paths.templates();
        ensure!(
            self.merge_config.unwrap_or_else(|| has_own_template(&root, &root)),
            "policy does not merge the configs of os-apply-config and Heat::Ungrouped deployments, \
             which is the default on an image with no templates of its own. If a hook should run \
             this config, give it a `group`. {}",
            self.advice("merge_config = true")
        );
        Ok(())
    }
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
