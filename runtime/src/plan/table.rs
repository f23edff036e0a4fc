//! The table that is suggested for one group, as it grows from what the group's runs needed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use url::Url;

use super::Prediction;
use super::grants::{grant_for, shortened, widened, with_backups};
use crate::capability::files::hidden_places;
use crate::capability::{Capability, Refusal, files, services};
use crate::changes::{ChangeKind, Shown};
use crate::log;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Planned, Policy};
use crate::sandbox::resolved;
use crate::sandbox::tracer::FileUse;

/// The keys that are worked out anew. A table's others are kept as they are.
#[rustfmt::skip]
const GRANT_KEYS: [&str; 8] = [
    "exec", "read", "write", "services", "http", "tcp", "env", "privileged_files",
];
/// Keys that `exec = "host"` cannot have.
const COPY_KEYS: [&str; 3] = ["changes", "cpu", "user"];
/// `daemon-reload` comes with any `services` grant, so it gets one that matches no unit.
const NO_UNIT: &str = "only-daemon-reload.service";
/// An isolated script's caches go to scratch instead.
pub const ROOTS_CACHE: &str = "/root/.cache";
const LINE_LIMIT: usize = 100;

#[derive(Clone, PartialEq)]
pub struct Table {
    pub group: Group,
    /// Its first line, which for a group that a pattern serves is the pattern's.
    pub header: String,
    written: toml::Table,
    /// A tenant's table is the operator's word on code that is not trusted, and is never changed.
    pub is_kept: bool,
    pub exec: Exec,
    read: BTreeMap<PathBuf, FileUse>,
    write: BTreeSet<PathBuf>,
    services: BTreeSet<String>,
    http: BTreeSet<String>,
    tcp: BTreeSet<String>,
    env: BTreeSet<String>,
    privileged_files: bool,
    hidden: Vec<PathBuf>,
    /// The first path that no grant covers, short of `/` or of one that opens a hidden place.
    pub ungrantable: Option<String>,
}

impl Table {
    /// `runs` are all of the group's.
    pub fn new(real: &Planned, runs: &[&Prediction], policy: &Policy, paths: &Paths) -> Self {
        let (grant, group) = (&real.grant, &real.grant.group);
        let exec = match grant.exec {
            _ if !runs.iter().any(|run| run.needs.runs_programs) => Exec::None,
            Exec::Host => Exec::Isolated,
            exec => exec,
        };
        // Only programs are traced, so what a component reads by itself is not known.
        let read = grant.files.read.iter().filter(|_| exec != Exec::Isolated);
        Self {
            group: group.clone(),
            header: grant.table_line(),
            written: policy.written(group),
            is_kept: !real.is_as_asked,
            exec,
            read: read.map(|path| (path.clone(), FileUse::Listed)).collect(),
            write: BTreeSet::new(),
            services: BTreeSet::new(),
            http: BTreeSet::new(),
            tcp: BTreeSet::new(),
            env: grant.env.0.iter().cloned().collect(),
            privileged_files: false,
            hidden: hidden_places(paths).iter().map(|place| resolved(place)).collect(),
            ungrantable: None,
        }
    }

    /// Grants what a run did when nothing stood in its way.
    pub fn allow(&mut self, run: &Prediction) {
        for change in run.applied() {
            // A granted directory cannot be removed. Without a copy, only directories are granted.
            let takes_parent = if change.is_dir {
                change.kind == ChangeKind::Removed
            } else {
                self.exec != Exec::Isolated
            };
            if self.exec != Exec::Isolated || !change.path.starts_with(ROOTS_CACHE) {
                let parent = change.path.parent().filter(|_| takes_parent);
                self.write(parent.unwrap_or(&change.path), &change.path);
            }
            self.privileged_files |= change.is_privileged && self.exec == Exec::Isolated;
        }
        self.allow_access(run);
    }

    /// Grants what a run under this table lacked. A path that is not among the `known` has another
    /// name in each run, so its directory is granted.
    pub fn allow_refused(&mut self, run: &Prediction, known: &BTreeSet<&Path>) {
        for path in &run.needs.ungranted {
            let parent = path.parent().filter(|_| !known.contains(path.as_path()));
            self.write(parent.filter(|dir| dir.parent().is_some()).unwrap_or(path), path);
        }
        let is_look = |one: &Refusal| matches!(one, Refusal::Files(files::Refusal::Read(_)));
        let only_looked = run.needs.refusals.iter().all(is_look);
        for refusal in &run.needs.refusals {
            match refusal {
                Refusal::Files(files::Refusal::Write(path)) => {
                    let path = Path::new(path);
                    self.write(path.parent().unwrap_or(path), path);
                }
                Refusal::Files(files::Refusal::WriteDir(dir)) => {
                    self.write(dir.as_ref(), dir.as_ref())
                }
                // Libraries look before they write, and a grant of the write allows the look too.
                Refusal::Files(files::Refusal::Read(path)) if only_looked => {
                    self.read(path.as_ref(), FileUse::Listed);
                }
                Refusal::Services(services::Refusal::Unit(unit)) => {
                    self.services.insert(unit.clone());
                }
                _ => {}
            }
        }
        self.allow_access(run);
    }

    fn allow_access(&mut self, run: &Prediction) {
        self.services.extend(run.services.iter().map(|call| call.unit.clone()));
        run.network.iter().for_each(|destination| self.reach(destination));
        if self.exec == Exec::Isolated {
            run.needs.read.iter().for_each(|(path, used)| self.read(path, *used));
            run.needs.handed_on.iter().for_each(|(_, path)| self.read(path, FileUse::Listed));
        }
    }

    fn reach(&mut self, destination: &str) {
        if let Ok(address) = destination.parse::<SocketAddr>() {
            let is_usable = address.port() != 0 && !address.ip().is_unspecified();
            self.tcp
                .extend((is_usable && self.exec == Exec::Isolated).then(|| address.to_string()));
            return;
        }
        // A script chose this text, and in policy a `*` would be a pattern.
        let Some(url) = Url::parse(destination).ok().filter(|_| !destination.contains('*')) else {
            return;
        };
        self.http.insert(destination.into());
        // A name that leads to a private address needs that address granted too.
        if url.host_str() == Some("localhost") {
            self.http.insert(destination.replacen("localhost", "127.0.0.1", 1));
        }
    }

    fn read(&mut self, path: &Path, used: FileUse) {
        if let Some(grant) = grant_for(path, &year()) {
            let used = if grant == path { used } else { FileUse::Listed };
            let known = self.read.entry(grant).or_insert(used);
            *known = used.max(*known);
        }
    }

    /// Grants `path`, which `changed` needs.
    pub fn write(&mut self, path: &Path, changed: &Path) {
        match grant_for(path, &year()).filter(|grant| !self.opens_hidden(grant)) {
            Some(grant) => _ = self.write.insert(grant),
            None => _ = self.ungrantable.get_or_insert_with(|| Shown(changed).to_string()),
        }
    }

    /// A grant that names a hidden place opens it, and the check would show Heat's credentials to a
    /// script that only had to ask.
    fn opens_hidden(&self, grant: &Path) -> bool {
        let place = resolved(grant);
        place.exists() && self.hidden.iter().any(|hidden| place.starts_with(hidden))
    }

    /// Whether a run under this table leaves this piece of scratch on the machine.
    pub fn keeps(&self, path: &Path) -> bool {
        self.is_kept
            || self.exec != Exec::Isolated
            || self.write.iter().any(|it| path.starts_with(it))
    }

    /// For runs that fail under the narrow table, as when they rename a file from one grant to another.
    pub fn widen(&mut self) {
        self.write = widened(&shortened(&self.write));
    }

    pub fn to_toml(&self, paths: &Paths) -> String {
        let mut kept = self.written.clone();
        let mut lines = vec![self.header.clone()];
        if !self.is_kept {
            let is_host = self.exec == Exec::Host;
            kept.retain(|key, _| {
                !(GRANT_KEYS.contains(&key) || is_host && COPY_KEYS.contains(&key))
            });
            if self.exec == Exec::Isolated {
                kept.retain(|key, _| key != "user" && key != "changes");
            }
            lines.extend(self.grant_lines(paths));
        }
        lines.extend(kept.iter().map(|(key, value)| format!("{key} = {value}")));
        lines.join("\n") + "\n"
    }

    fn grant_lines(&self, paths: &Paths) -> Vec<String> {
        let mut lines = self.exec.policy_lines(paths);
        if self.exec == Exec::Host {
            lines.extend(list("env", self.env.iter().cloned()));
            return lines;
        }
        let write = shortened(&with_backups(self.write.clone()));
        let is_needed = |(path, used): &(&PathBuf, &FileUse)| {
            // A copy shows the directories that lead to a grant.
            let mut others = write.iter().chain(self.read.keys()).filter(|other| other != path);
            let only_leads = **used < FileUse::Listed && others.any(|it| it.starts_with(path));
            !only_leads && !write.iter().any(|grant| path.starts_with(grant))
        };
        let read =
            shortened(&self.read.iter().filter(is_needed).map(|(path, _)| path.clone()).collect());
        let movable = |path: &PathBuf| match path.strip_prefix(paths.root()) {
            Ok(rest) if !paths.is_system() => format!("{{root}}/{}", rest.display()),
            _ => path.display().to_string(),
        };
        let mut units =
            Vec::from_iter(self.services.iter().filter(|unit| !unit.is_empty()).cloned());
        if units.is_empty() && !self.services.is_empty() {
            units.push(NO_UNIT.into());
        }
        for (key, grants) in [("read", read), ("write", write)] {
            lines.extend(list(key, grants.iter().filter(|it| !self.opens_hidden(it)).map(movable)));
        }
        lines.extend(list("services", units));
        for (key, items) in [("http", &self.http), ("tcp", &self.tcp), ("env", &self.env)] {
            lines.extend(list(key, items.iter().cloned()));
        }
        lines.extend(self.privileged_files.then(|| "privileged_files = true".into()));
        lines
    }
}

fn year() -> String {
    log::now().chars().take(4).collect()
}

/// `None` if there are no items.
fn list(key: &str, items: impl IntoIterator<Item = String>) -> Option<String> {
    // JSON's strings are valid in TOML, and they stay on one line.
    let quoted =
        Vec::from_iter(items.into_iter().map(|it| serde_json::Value::from(it).to_string()));
    let line = format!("{key} = [{}]", quoted.join(", "));
    if line.len() <= LINE_LIMIT {
        return (!quoted.is_empty()).then_some(line);
    }
    Some(format!("{key} = [\n    {},\n]", quoted.join(",\n    ")))
}
