//! A directory that holds a hook's sources and its `hook.toml`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::files;
use crate::model::{Group, Manifest};

const MANIFEST: &str = "hook.toml";

pub struct Project {
    dir: PathBuf,
    /// The manifest's `name`.
    pub group: Group,
    #[cfg_attr(not(feature = "author"), expect(dead_code))]
    pub manifest_text: String,
}

impl Project {
    pub fn is_at(dir: &Path) -> bool {
        dir.join(MANIFEST).exists()
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let file = dir.join(MANIFEST);
        ensure!(
            file.exists(),
            "there is no {}; go to a hook's directory, or make one with `heatshield hook new NAME`",
            file.display()
        );
        let manifest_text = files::read_text(&file)?;
        let group = Manifest::parse(manifest_text.as_bytes())
            .and_then(|manifest| manifest.name.parse().context("`name` must be the hook's group"))
            .with_context(|| format!("bad {}", file.display()))?;
        Ok(Self { dir: dir.into(), group, manifest_text })
    }

    /// Named as the hook path wants it.
    pub fn component(&self) -> PathBuf {
        self.dir.join(format!("{}.wasm", self.group))
    }

    /// A host ignores keys that it does not know, so a misspelt one is caught here or never.
    #[cfg(feature = "author")]
    pub fn check_manifest(&self, paths: &crate::paths::Paths) -> Result<()> {
        let check = || {
            let manifest = Manifest::parse(self.manifest_text.as_bytes())?;
            super::declarations::check(&manifest, &self.manifest_text.parse()?)?;
            let machine = crate::sandbox::observe_machine(paths);
            crate::policy::Rules::asked_by(&self.group, &manifest, &machine).map(drop)
        };
        check().with_context(|| format!("bad {}", self.dir.join(MANIFEST).display()))
    }

    /// A source file, at the top or in `src`, that changed after the last build.
    pub fn changed_source(&self) -> Option<PathBuf> {
        let modified =
            |file: &Path| -> Option<SystemTime> { file.metadata().ok()?.modified().ok() };
        let built = modified(&self.component())?;
        let is_source = |file: &PathBuf| {
            let extension = file.extension().unwrap_or_default();
            ["rs", "go", "py", "js", "ts", "c", "h", "toml"]
                .iter()
                .any(|source| extension == *source)
        };
        let listed = [self.dir.clone(), self.dir.join("src")].map(|dir| files::list(&dir));
        let mut sources = listed.into_iter().flatten().flatten().filter(is_source);
        sources.find(|file| modified(file) > Some(built))
    }
}
