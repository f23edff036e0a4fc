//! Which hook runs for a group.

use std::fmt::{self, Display};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::builtin;
use crate::files;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Policy, Rules, Source, table_line};

#[derive(Clone, Debug, PartialEq)]
pub enum Provider {
    Builtin(String),
    /// An executable, run through the shim.
    Native(PathBuf),
    Component {
        source: Source,
        /// Tells a file from its replacement.
        stamp: Option<(u64, i64, i64)>,
    },
    /// The group `wasm`, before any deployment is in sight.
    Template,
}

pub fn resolve(paths: &Paths, policy: &Policy, group: &Group) -> Result<(Provider, Grant)> {
    let rules = policy.hook.get(group);
    let provider = match rules.and_then(|rules| rules.source.as_ref()) {
        _ if group.is_wasm() => Provider::Template,
        Some(Source::Builtin(name)) => Provider::Builtin(name.clone()),
        Some(Source::Native) => native(paths, group)?.with_context(|| {
            format!("policy says source = \"native\", but {} is not on the hook path", group)
        })?,
        Some(source) => Provider::component(source.clone(), paths),
        None => search(paths, policy, group)?,
    };
    // Whoever installed a native hook opted in, so it runs as it always did.
    let exec = if matches!(provider, Provider::Native(_)) { Exec::Host } else { Exec::None };
    let implicit = Rules { exec, ..Rules::default() };
    Ok((provider, Grant::new(group, rules.unwrap_or(&implicit), paths)))
}

fn search(paths: &Paths, policy: &Policy, group: &Group) -> Result<Provider> {
    if let Some(file) = on_hook_path(paths, &format!("{group}.wasm")).next() {
        return Ok(Provider::component(file.to_string_lossy().parse()?, paths));
    }
    if policy.native_fallback()
        && let Some(native) = native(paths, group)?
    {
        return Ok(native);
    }
    if builtin::groups().any(|name| name == group.as_str()) {
        return Ok(Provider::Builtin(group.to_string()));
    }
    if let Ok(Some(native)) = native(paths, group) {
        let lines = format!("{}\nsource = \"native\"\nexec = \"host\"", table_line(group));
        bail!(
            "policy says native_fallback = false, so {native} does not run. {}",
            policy.advice(&lines)
        );
    }
    bail!(
        "there is no hook for the group {group}; check its spelling, or install one with \
         `heatshield hook install` or as an executable in {}",
        paths.installed_hooks().display()
    )
}

fn on_hook_path(paths: &Paths, name: &str) -> impl Iterator<Item = PathBuf> {
    paths.hook_path().into_iter().map(move |dir| dir.join(name)).filter(|path| path.exists())
}

fn native(paths: &Paths, group: &Group) -> Result<Option<Provider>> {
    let Some(path) = on_hook_path(paths, group.as_str()).find(|path| !is_this_binary(path)) else {
        return Ok(None);
    };
    ensure!(
        files::is_executable(&path),
        "the hook {0} is not executable; run: chmod +x {0}",
        path.display()
    );
    Ok(Some(Provider::Native(path)))
}

/// Taking our own link for a native hook would hand it root without any policy. A link to
/// another copy counts too, as after an upgrade in mid-pass.
pub fn is_this_binary(path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(path) == identity(Path::new("/proc/self/exe"))
        || path.canonicalize().is_ok_and(|real| real.ends_with("heatshield"))
}

impl Provider {
    pub fn component(source: Source, paths: &Paths) -> Self {
        let found = match &source {
            Source::File(path) => path.resolve(paths).metadata().ok(),
            _ => None,
        };
        let stamp = found.map(|found| (found.ino(), found.ctime(), found.ctime_nsec()));
        Self::Component { source, stamp }
    }
}

impl Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::Native(path) => write!(f, "native:{}", path.display()),
            Self::Component { source, .. } => source.fmt(f),
            Self::Template => f.write_str("the template"),
        }
    }
}
