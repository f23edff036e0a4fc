//! What behaves differently on this machine than it does under the Python agent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Finding;
use crate::catalog::{Catalog, builtin, is_this_binary};
use crate::http::Client;
use crate::journal::Journal;
use crate::legacy::python_agent::{self, OUR_UNIT, Search, Setting};
use crate::merge::{self, Decision, Merger};
use crate::model::document::DEPLOYMENTS;
use crate::model::{Deployment, Exec, Group, Kind, Raw};
use crate::paths::Paths;
use crate::policy::{Policy, Provider, STOCK_PARTS, STOCK_TEMPLATES};
use crate::render::metadata;
use crate::text::{clipped, first_of};
use crate::{files, legacy, refresh};

/// The most names that one finding lists.
const LISTED: usize = 10;
/// The settings of a unit that its scripts and requests notice.
const INHERITED: [&str; 6] =
    ["Environment", "EnvironmentFile", "UMask", "User", "WorkingDirectory", "ExecStartPre"];

/// Finds nothing on a machine that shows no sign of a Python agent.
pub fn check(paths: &Paths, policy: &Policy) -> Vec<Finding> {
    let search = Search::new(paths);
    let dirs = python_agent::command_dirs(paths);
    let in_use = |name: String| {
        let is_linked = dirs.iter().any(|dir| is_this_binary(&dir.join(&name)));
        if is_linked { search.on_path(&name) } else { search.anywhere(&name) }.into_iter().next()
    };
    let mut theirs = Vec::from_iter(legacy::names().into_iter().filter_map(in_use));
    theirs.extend(python_agent::units(paths));
    let (journal, replaced) = (Journal::new(paths), replaced_files(paths));
    let recorded = journal.recorded();
    let has_only_its_state = !recorded.is_empty() && !paths.state("logs").exists();

    let listed = listed(paths);
    let mut findings = Vec::from_iter(merged_configs(paths, policy, &listed));
    findings.extend(hidden_parts(paths));
    if theirs.is_empty() && replaced.is_empty() && !has_only_its_state {
        return findings;
    }

    if !theirs.is_empty() {
        findings.push(Finding::warning(
            format!("whoever calls these gets the Python agent, which knows no policy: {}", shown(&theirs)),
            "after the switch, `heatshield links --install --force` takes the names and keeps the files",
        ));
    }
    if !replaced.is_empty() {
        findings.push(Finding::warning(
            format!("heatshield does their work itself, and ignores these: {}", shown(&replaced)),
            "if you have changed one, move that change to a part of another name, or to the settings",
        ));
    }
    // Once the old name is ours, systemd applies its drop-ins to our unit.
    if !python_agent::units(paths).is_empty() {
        findings.extend(python_agent::unit_settings(paths).iter().filter_map(lost_setting));
    }

    let used = recorded.iter().map(|id| journal.record(id).kind);
    let groups = used.chain(listed.items().map(|entry| Deployment::read(&entry).kind));
    let groups = groups.filter_map(|kind| match kind {
        Kind::Hook(group) => Some(group),
        _ => None,
    });
    let mut catalog = Catalog::new(paths, policy, &Client::new(Vec::new()));
    let installed = catalog.added_groups().unwrap_or_default();
    let groups = BTreeSet::from_iter(groups.chain(installed));
    findings.extend(groups.iter().filter_map(|group| hook(&mut catalog, policy, group)));
    findings
}

/// The deployments in the cache, which either agent may have filled.
fn listed(paths: &Paths) -> Raw {
    let metadata = metadata::current_files(paths).and_then(metadata::read).ok();
    metadata.and_then(|all| Some(all.get(DEPLOYMENTS)?.raw())).unwrap_or_default()
}

fn merged_configs(paths: &Paths, policy: &Policy, listed: &Raw) -> Option<Finding> {
    let mut merger = Merger::new(paths, Ok(policy.clone()));
    let (mut kept, mut lost) = (Vec::new(), Vec::new());
    let has_keys =
        |one: &Deployment| one.kind == Kind::Merged && one.document["config"].is_object();
    for deployment in merge::candidates(listed).filter(has_keys) {
        merger.take(&deployment);
        let name = format!("{:?}", clipped(deployment.name(), 80));
        match merger.decisions.get(&deployment.id) {
            Some(Decision::Merged { .. }) => kept.push(name),
            _ => lost.push(name),
        }
    }
    if policy.check_merging(paths).is_ok() || kept.is_empty() && lost.is_empty() {
        return None;
    }
    let message = if lost.is_empty() {
        format!("the configs {} stay merged, but a new or changed one will fail", some_of(kept))
    } else {
        format!("`os-apply-config --key` will not find the keys of the configs {}", some_of(lost))
    };
    let fix =
        format!("to merge all configs, set `merge_config = true` in {}", policy.file.display());
    Some(Finding::warning(message, fix))
}

/// The stock parts and the template for the settings, which an image may have customised.
fn replaced_files(paths: &Paths) -> Vec<PathBuf> {
    let base = refresh::base(paths);
    let parts = STOCK_PARTS.iter().map(|part| base.join(part));
    let all = parts.chain([paths.templates().join(STOCK_TEMPLATES[0])]);
    all.filter(|file| file.is_file() && !is_this_binary(file)).collect()
}

fn hidden_parts(paths: &Paths) -> Option<Finding> {
    let [standard, old] = paths.refresh_bases();
    let has_parts = |dir: &PathBuf| !files::list(dir).unwrap_or_default().is_empty();
    (standard.is_dir() && files::list(&old).ok()?.iter().any(has_parts)).then(|| {
        let (standard, old) = (standard.display(), old.display());
        Finding::warning(
            format!("the parts in {old} do not run, because {standard} exists"),
            format!("move them there, or remove {standard}"),
        )
    })
}

/// The values may hold a proxy's password, so only the key is shown.
fn lost_setting(Setting { file, key, value, .. }: &Setting) -> Option<Finding> {
    let (file, has_arguments) = (file.display(), value.split_whitespace().nth(1).is_some());
    if key == "ExecStart" && has_arguments {
        let message =
            format!("{file} starts the Python agent with arguments, and {OUR_UNIT} has none");
        return Some(Finding::warning(message, "put them in /etc/os-collect-config.conf"));
    }
    INHERITED.contains(&key.as_str()).then(|| {
        let message = format!("{file} sets {key} for the Python agent, and not for {OUR_UNIT}");
        Finding::warning(message, "if it is still needed, copy it with `systemctl edit heatshield`")
    })
}

/// The check `hooks` sees to the groups that have a table.
fn hook(catalog: &mut Catalog<'_>, policy: &Policy, group: &Group) -> Option<Finding> {
    let has_table = policy.table(group).ok()?.is_some();
    let enable = format!("`heatshield hook enable {group}`");
    let (message, fix) = match catalog.resolve(group) {
        Ok((Provider::Native(file), _)) if builtin::groups().any(|it| it == group.as_str()) => (
            format!("{} still serves it, and not the built-in hook", file.display()),
            format!(
                "to switch, put source = \"builtin:{group}\" in [hook.{group}], and run {enable}"
            ),
        ),
        _ if has_table => return None,
        Ok((Provider::Builtin(_), _)) => {
            let hook = catalog.hook(group).ok()?;
            let asked = &hook.component.manifest;
            if asked.exec == Exec::None && asked.write.is_empty() {
                return None;
            }
            (
                "this server has used it, but policy grants it nothing, so it will fail".into(),
                enable,
            )
        }
        Ok(_) => return None,
        Err(_) => (
            "it has no hook that may run, so its deployments will fail and no longer wait".into(),
            "install its hook; `heatshield policy explain` has the details".into(),
        ),
    };
    Some(Finding::warning(format!("{group}: {message}"), fix))
}

fn shown(files: &[PathBuf]) -> String {
    some_of(files.iter().map(|file| file.display().to_string()).collect())
}

fn some_of(names: Vec<String>) -> String {
    first_of(names.iter(), LISTED).join(", ")
}
