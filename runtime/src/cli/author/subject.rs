//! The component that a command is about.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::progress::note;
use super::project::Project;
use crate::catalog::{Component, Hook, builtin};
use crate::files;
use crate::model::Group;
use crate::paths::Paths;
use crate::policy::{Provider, Rules};

/// Far above what policy allows by default, which is for `hook run` to enforce.
const SIZE_LIMIT: u64 = 1 << 30;

pub struct Subject {
    /// A built-in has none.
    pub file: Option<PathBuf>,
    pub component: Component,
    provider: Provider,
}

impl Subject {
    /// `named` is a file, a project's directory or `builtin:NAME`.
    pub fn find(named: &Path) -> Result<Self> {
        if let Some(name) = named.to_str().and_then(|text| text.strip_prefix("builtin:")) {
            let (component, provider) = (builtin::component(name)?, Provider::Builtin(name.into()));
            return Ok(Self { file: None, component, provider });
        }
        let file = if named.is_dir() { last_build(named)? } else { named.into() };
        let component = Component::new(files::read(&file, SIZE_LIMIT)?);
        Self::built(&file, component.with_context(|| format!("{} is unusable", file.display()))?)
    }

    pub fn built(file: &Path, component: Component) -> Result<Self> {
        let source = path::absolute(file)?.to_string_lossy().parse()?;
        let provider = Provider::Component(source);
        Ok(Self { file: Some(file.into()), component, provider })
    }

    /// The manifest's name or, for a component without one, the file's.
    pub fn name(&self) -> String {
        let stem = self.file.as_deref().and_then(Path::file_stem).unwrap_or_default();
        match self.component.manifest.name.as_str() {
            "" => stem.to_string_lossy().into(),
            name => name.into(),
        }
    }

    /// `FILE.minisig`, if there is one.
    pub fn signature_file(&self) -> Option<PathBuf> {
        Some(self.file.as_ref()?.with_added_extension("minisig")).filter(|file| file.exists())
    }

    pub fn into_hook(self, group: &Group, table: Option<&Rules>, paths: &Paths) -> Hook {
        Hook::new(group, table, self.provider, self.component, paths)
    }
}

fn last_build(dir: &Path) -> Result<PathBuf> {
    let project = Project::open(dir)?;
    let file = project.component();
    ensure!(file.exists(), "there is no {} yet; run `heatshield hook build`", file.display());
    if let Some(source) = project.changed_source() {
        note(&format!("{} has changed since the last `heatshield hook build`", source.display()));
    }
    Ok(file)
}
