//! What a run needs of policy that its changes do not show: above all, the files that it used and
//! that a private copy lacks unless they are granted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::capability::Refusal;
use crate::changes::{ChangeKind, ChangedPath, Layout};
use crate::model::Group;
use crate::policy::SandboxSpec;
use crate::sandbox::resolved;
use crate::sandbox::tracer::{FileUse, Findings};

/// A copy starts with these empty, whatever their modes.
const EMPTIED: [&str; 5] = ["/root", "/run", "/tmp", "/var/tmp", "/dev/shm"];
/// Programs look at these in passing, or the copy has stand-ins that do as well.
#[rustfmt::skip]
const INCIDENTAL: &[&str] = &[
    "/etc/.pwd.lock", "/root/.cache", "/run/dbus", "/run/heatshield", "/run/lock", "/run/log",
    "/run/mount", "/run/nscd", "/run/systemd", "/run/udev", "/run/user", "/run/utmp",
];

/// Logs and caches whose tools start afresh where they are gone.
#[rustfmt::skip]
const KEPT_BY_TOOLS: &[&str] = &[
    "/run/adduser", "/run/lock", "/var/cache/apt", "/var/cache/dnf", "/var/cache/ldconfig",
    "/var/cache/man", "/var/log/alternatives.log", "/var/log/apt",
    "/run/heat-config", "/var/log/dpkg.log", "/var/log/faillog", "/var/log/lastlog",
];

#[derive(Default)]
pub struct Needs {
    /// Files that existed before the run, and that take a `read` grant.
    pub read: BTreeMap<PathBuf, FileUse>,
    /// Scratch that an earlier deployment left for this one, and that deployment's group.
    pub handed_on: BTreeSet<(Group, PathBuf)>,
    /// The same for scratch, its own too, that a unit which it starts may depend on.
    pub for_units: BTreeSet<(Group, PathBuf)>,
    /// The hidden places in which a host script would have found what it looked for.
    pub hidden: BTreeSet<PathBuf>,
    /// Paths that a commit would refuse, and a `write` grant would allow.
    pub ungranted: Vec<PathBuf>,
    /// What takes a grant and may not be among the run's changes: the source of a hard link, and a
    /// file that a checkpoint would apply and that is gone again by the end.
    pub unlisted: Vec<ChangedPath>,
    /// Scratch of its own that outlasts a real run as root, such as a log.
    pub lasting_scratch: Vec<PathBuf>,
    /// What it leaves at each changed path, for comparing two plans.
    pub fingerprints: BTreeMap<PathBuf, String>,
    pub refusals: Vec<Refusal>,
    pub runs_programs: bool,
}

impl Needs {
    /// It looks at the machine, which must be as the run found it. `scratch` is what earlier
    /// deployments left there.
    pub fn of_files(
        findings: &Findings,
        layout: &Layout,
        spec: &SandboxSpec,
        scratch: &BTreeMap<PathBuf, Group>,
    ) -> Self {
        let own = spec.view.config_dir.iter().chain(&spec.view.outputs_dir);
        let own = Vec::from_iter(own.chain(&spec.view.native_hook).map(|path| resolved(path)));
        let mut needs = Self::default();
        for (path, used) in &findings.files {
            let (spelt, path) = (Path::new(path), resolved(Path::new(path)));
            let is_own = own.iter().any(|own| path.starts_with(own) || own.starts_with(&path));
            let Some(found) = path.symlink_metadata().ok().filter(|_| !is_own) else { continue };
            if let Some(hidden) = layout.hidden.iter().find(|hidden| path.starts_with(hidden)) {
                let is_missed = spec.stands_in_for_host() && spec.view.hidden.contains(hidden);
                needs.hidden.extend(is_missed.then(|| hidden.clone()));
                continue;
            }
            needs.read.extend(closed_link(spelt).map(|link| (link, FileUse::Listed)));
            let left = path.ancestors().filter_map(|path| scratch.get_key_value(path)).last();
            // Adding to a log does not depend on what it held.
            let only_logs = *used == FileUse::Written && path.starts_with("/var/log")
                || KEPT_BY_TOOLS.iter().any(|one| path.starts_with(one));
            if let Some((top, group)) = left.filter(|_| !only_logs) {
                needs.handed_on.insert((group.clone(), top.clone()));
            } else if takes_grant(&path, &found, *used) {
                let known = needs.read.entry(path).or_insert(*used);
                *known = (*used).max(*known);
            }
        }
        needs
    }

    /// A granted directory cannot be removed, so one that is handed on and then removed takes a grant
    /// of the directory above it.
    pub fn add_removals(&mut self, changes: &[ChangedPath], scratch: &BTreeMap<PathBuf, Group>) {
        for change in changes.iter().filter(|one| one.is_dir && one.kind == ChangeKind::Removed) {
            let above = scratch.get(&change.path).zip(change.path.parent());
            self.handed_on.extend(above.map(|(group, dir)| (group.clone(), dir.into())));
        }
    }
}

/// Whether a unit may depend on this piece of scratch, as on its directory in /run or its log.
pub fn may_serve_units(path: &Path) -> bool {
    let is_in = |dirs: &[&str]| dirs.iter().any(|dir| path.starts_with(dir));
    // A check such as `nginx -t` makes one, and the running unit's own would contest it.
    let is_pid_file = path.extension().is_some_and(|extension| extension == "pid");
    is_in(&["/run", "/var/log"]) && !is_pid_file && !is_in(INCIDENTAL) && !is_in(KEPT_BY_TOOLS)
}

/// The link at this path, if there is one that a copy would lack.
fn closed_link(path: &Path) -> Option<PathBuf> {
    let link = resolved(path.parent()?).join(path.file_name()?);
    let found = link.symlink_metadata().ok().filter(Metadata::is_symlink)?;
    takes_grant(&link, &found, FileUse::Looked).then_some(link)
}

fn takes_grant(path: &Path, found: &Metadata, used: FileUse) -> bool {
    if !(found.is_dir() || found.is_file() || found.is_symlink())
        || INCIDENTAL.iter().any(|one| path.starts_with(one))
    {
        return false;
    }
    match EMPTIED.iter().find(|dir| path.starts_with(dir)) {
        // What else a scratch directory holds is chance.
        Some(dir) if path == Path::new(dir) => return *dir == "/root" && used == FileUse::Listed,
        Some(dir) => return *dir == "/root" || used != FileUse::Written,
        None => {}
    }
    let is_closed = |dir: &Path| dir.metadata().is_ok_and(|found| found.mode() & 0o001 == 0);
    let needs_content =
        if found.is_dir() { used == FileUse::Listed } else { used > FileUse::Looked };
    needs_content && found.mode() & 0o004 == 0 || path.ancestors().skip(1).any(is_closed)
}
