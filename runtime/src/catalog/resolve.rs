//! Which hook runs for a group.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::builtin;
use crate::files;
use crate::model::Group;
use crate::paths::{Paths, THIS_BINARY};
use crate::policy::{Changes, Policy, Provider, Rules, Source, TableName};
use crate::text::first_of;

/// The most groups that a failure lists.
const LISTED_HOOKS: usize = 64;

pub fn resolve(
    paths: &Paths,
    policy: &Policy,
    group: &Group,
    table: Option<&Rules>,
) -> Result<Provider> {
    match table.and_then(|rules| rules.source.as_ref()) {
        _ if group.is_wasm() => Ok(Provider::Template),
        Some(Source::Builtin(name)) => Ok(Provider::Builtin(name.clone())),
        Some(Source::Native) => native(paths, group)?.with_context(|| {
            format!("policy says source = \"native\", but {group} is not on the hook path")
        }),
        Some(source) => Ok(Provider::Component(source.clone())),
        None => search(paths, policy, group, table),
    }
}

fn search(
    paths: &Paths,
    policy: &Policy,
    group: &Group,
    table: Option<&Rules>,
) -> Result<Provider> {
    if let Some(file) = on_hook_path(paths, &format!("{group}.wasm")).next() {
        return Ok(Provider::Component(file.to_string_lossy().parse()?));
    }
    if policy.native_fallback()
        && let Some(native) = native(paths, group)?
    {
        return Ok(native);
    }
    if builtin::groups().any(|name| name == group.as_str()) {
        return Ok(Provider::Builtin(group.to_string()));
    }
    if let Some(rules) = table.filter(|rules| rules.pattern.is_some()) {
        let lines = format!("{}\nsource = \"builtin:script\"", rules.table_line(group));
        bail!(
            "there is no hook for the group {group}, and its table names none, such as the one for \
             scripts. {}",
            policy.advice(&lines)
        );
    }
    if let Ok(Some(native)) = native(paths, group) {
        let header = TableName::from(group.clone()).header();
        let lines = format!("{header}\nsource = \"native\"\nexec = \"host\"");
        bail!(
            "policy says native_fallback = false, so {native} does not run. {}",
            policy.advice(&lines)
        );
    }
    bail!(
        "there is no hook for the group {group}; check its spelling, or install one with \
         `heatshield hook install` or as an executable in {}. There are hooks for: {}",
        paths.installed_hooks().display(),
        installed(paths, policy).join(", ")
    )
}

/// The groups that have a hook. Heat passes this on, so it names no tenant and no path.
fn installed(paths: &Paths, policy: &Policy) -> Vec<String> {
    let mut found = BTreeMap::from_iter(builtin::groups().map(|name| (name.to_owned(), "")));
    let on_path = paths.hook_path().into_iter().flat_map(|dir| files::list(&dir));
    for file in on_path.flatten().filter(|file| !is_this_binary(file)) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match name.strip_suffix(".wasm") {
            Some(name) => _ = found.insert(name.into(), ""),
            None if files::is_executable(&file) => _ = found.insert(name.into(), " (native)"),
            None => {}
        }
    }
    for group in policy.groups() {
        let Ok(Some(rules)) = policy.table(group) else { continue };
        if rules.overrides_pattern || rules.changes == Some(Changes::Keep) {
            found.remove(group.as_str());
        } else if rules.source.is_some_and(|source| source != Source::Native) || group.is_wasm() {
            found.insert(group.to_string(), "");
        }
    }
    found.retain(|name, _| name.parse().is_ok_and(|group| !policy.is_disabled(&group)));
    first_of(found.into_iter().map(|(name, kind)| name + kind), LISTED_HOOKS)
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
    identity(path).is_some_and(|it| Some(it) == identity(Path::new(THIS_BINARY)))
        || path.canonicalize().is_ok_and(|real| real.ends_with("heatshield"))
}
