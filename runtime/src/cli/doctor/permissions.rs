//! Whether other users could steer the agent or read its secrets, and whether it can keep state.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access, statvfs};

use super::Finding;
use crate::files;
use crate::paths::Paths;
use crate::settings::Settings;
use crate::text::shell_quoted;
use crate::trust::{self, Untrusted, Writer, Writers};

/// Room for a few results and their logs.
const LITTLE_SPACE: u64 = 16 << 20;

pub fn check(paths: &Paths, settings: Option<&Settings>) -> Vec<Finding> {
    let settings_file = paths.at("/etc/os-collect-config.conf");
    let mut state = vec![paths.state("compiled"), paths.deployed()];
    state.extend(settings.map(|settings| settings.cachedir.clone()));

    let mut trusted = vec![
        paths.policy(),
        paths.at("/etc/heatshield"),
        paths.at("/var/lib/heatshield"),
        settings_file.clone(),
    ];
    trusted.extend(state.iter().cloned());
    for dir in paths.hook_path().into_iter().chain([paths.policy_dir()]) {
        trusted.extend(files::list(&dir).unwrap_or_default());
        trusted.push(dir);
    }
    let mut secret: Vec<PathBuf> = vec![paths.deployed()];
    secret.extend(settings.is_some_and(super::heat::is_configured).then_some(settings_file));

    let mut findings: Vec<Finding> =
        trusted.iter().filter_map(|path| open_to_writing(path)).collect();
    findings.extend(secret.iter().filter_map(|path| open_to_reading(path)));
    findings.extend(state.iter().find_map(|dir| unwritable(dir)));
    if findings.is_empty() {
        findings.push(Finding::ok("settings, policy, hooks and state are the agent's alone"));
    }
    findings
}

fn open_to_writing(path: &Path) -> Option<Finding> {
    let untrusted: Untrusted = trust::open(path, Writers::Operator(&[])).err()?.downcast().ok()?;
    let steers =
        |who: &str| format!("{who} can change {}, and so what the agent runs", path.display());
    Some(match untrusted.writer {
        Writer::Owner(uid) => Finding::problem(steers(&format!("user {uid}")), untrusted.fix()),
        Writer::Anyone => Finding::problem(steers("anyone"), untrusted.fix()),
        Writer::Group => Finding::warning(steers("its group"), untrusted.fix()),
    })
}

fn open_to_reading(path: &Path) -> Option<Finding> {
    (path.metadata().ok()?.mode() & 0o044 != 0).then(|| {
        let message = format!("other users can read {}, which holds credentials", path.display());
        Finding::warning(message, format!("chmod go= {}", shell_quoted(&path.to_string_lossy())))
    })
}

fn unwritable(dir: &Path) -> Option<Finding> {
    let nearest = dir.ancestors().find(|path| path.exists())?;
    let shown = nearest.display();
    if !nearest.is_dir() {
        return Some(Finding::problem(
            format!("{shown} must be a directory"),
            "move that file away",
        ));
    }
    if let Err(error) = access(nearest, Access::WRITE_OK) {
        let fix = "run as root, and mount that file system writable";
        return Some(Finding::problem(format!("state cannot be kept in {shown}: {error}"), fix));
    }
    let free = statvfs(nearest).map(|found| found.f_bavail.saturating_mul(found.f_frsize)).ok()?;
    (free < LITTLE_SPACE).then(|| {
        let message = format!(
            "{shown} has {} KiB free, and a deployment that cannot be recorded fails",
            free >> 10
        );
        Finding::warning(message, "free some space there")
    })
}
