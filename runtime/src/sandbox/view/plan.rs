//! What a view shows at which path.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::{COPY_IDS, stand_ins};
use crate::changes::IdMap;
use crate::model::Exec;
use crate::policy::{SandboxSpec, User, ViewKind};

/// Anyone may write in these, and each run has its own.
pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Where `systemctl` and `service` find the pass.
pub const CONTROL_DIR: &str = "/run/heatshield";
/// Where a commit keeps originals, at the top of each file system.
const ORIGINALS: &str = ".heatshield-changes";
/// Without these a view would be no system, so it is an error if one cannot be shown.
const ESSENTIAL: [&str; 4] = ["/", "/etc", "/usr", "/var"];
/// File systems that hold no files, or that may hang when they are asked. A view leaves them out
/// unless a grant names them.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "9p", "afs", "autofs", "binfmt_misc", "bpf", "ceph", "cgroup", "cgroup2", "cifs", "debugfs",
    "devpts", "devtmpfs", "fuse", "hugetlbfs", "lustre", "mqueue", "nfs", "nfs4", "nfsd", "nsfs",
    "proc", "rpc_pipefs", "smb3", "sysfs", "tracefs",
];
/// The kernel follows no more links in one path.
const LINK_LIMIT: usize = 40;

#[derive(Clone, Debug)]
pub enum Shown {
    /// One of the machine's file systems, or a file that is mounted by itself.
    Mounted,
    LeftOut,
    /// A granted directory or file, which may not exist.
    Granted {
        writable: bool,
    },
    /// A link on the way to a grant.
    Link,
    Hidden,
    /// A directory that shows nothing of the machine's.
    Empty,
    /// Like `Empty`, unless it is inside a grant.
    EmptyUnlessGranted,
    /// A place for a file system that the kernel makes.
    Kernel,
    Devices,
    Temporary,
    /// The config dir, which also serves as the outputs dir.
    Config,
    Control,
    /// A file with made-up content, in place of one that cannot be read.
    StandIn(stand_ins::Content),
    /// A program that asks the pass instead.
    ServiceTool,
}

pub struct Plan {
    pub kind: ViewKind,
    /// The run's user, unless it is root.
    pub(super) user: Option<User>,
    /// Each path leads through no link, and comes before those inside it.
    pub(super) places: BTreeMap<PathBuf, Shown>,
    pub(super) mount_points: BTreeSet<PathBuf>,
    pub(super) write: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) scratch: Vec<PathBuf>,
    /// Directories that the run is to find in its copy, even if the machine lacks them.
    pub(super) made: Vec<PathBuf>,
}

impl Plan {
    /// The system alone, with nothing granted and nowhere to write.
    pub fn of_system(kind: ViewKind) -> Result<Self> {
        let mut places = machines_mounts().context("failed to list the machine's mounts")?;
        let mount_points = places.keys().cloned().collect();
        for dir in ESSENTIAL {
            places.entry(dir.into()).and_modify(|shown| *shown = Shown::Mounted);
        }
        places.insert("/".into(), Shown::Mounted);
        places.extend(["/proc", "/sys"].map(|dir| (dir.into(), Shown::Kernel)));
        places.extend(["/run", "/tmp"].map(|dir| (dir.into(), Shown::Empty)));
        places.insert("/dev".into(), Shown::Devices);
        let [write, hidden, scratch, made] = Default::default();
        Ok(Self { kind, user: None, places, mount_points, write, hidden, scratch, made })
    }

    /// A later entry for a path replaces an earlier one, so grants come after all that they open.
    pub fn of_run(spec: &SandboxSpec) -> Result<Self> {
        let mut plan = Self { user: spec.identity.user(), ..Self::of_system(spec.view.kind)? };
        let mounted = plan.places.iter().filter(|(_, shown)| matches!(shown, Shown::Mounted));
        // Only a grant of the whole file system could show them, since they are root's alone.
        let is_granted = |top: &&PathBuf| {
            spec.grant
                .files
                .read
                .iter()
                .chain(&spec.grant.files.write)
                .any(|one| top.starts_with(one))
        };
        let originals = Vec::from_iter(
            mounted.map(|(top, _)| top).filter(is_granted).map(|top| top.join(ORIGINALS)),
        );
        plan.places.extend(originals.into_iter().map(|dir| (dir, Shown::Hidden)));
        for path in &spec.view.hidden {
            let hidden = resolve(path, &mut Vec::new());
            plan.places.insert(hidden.clone(), Shown::Hidden);
            plan.hidden.push(hidden);
        }
        plan.hidden.extend(["/dev", "/proc", "/sys"].map(PathBuf::from));
        plan.scratch.push("/run".into());
        for dir in TEMPORARY {
            let dir = plan.place(Path::new(dir), Shown::Temporary);
            plan.scratch.push(dir);
        }
        if spec.grant.exec == Exec::Isolated {
            plan.places.extend(stand_ins::of_roots_copy());
        }
        plan.place_reads(spec);
        for dir in spec.view.config_dir.iter().chain(&spec.view.outputs_dir) {
            let dir = plan.place(dir, Shown::Config);
            plan.scratch.push(dir);
        }
        plan.place_writes(spec);
        Ok(plan)
    }

    pub fn is_copy(&self) -> bool {
        self.kind != ViewKind::Private
    }

    pub(super) fn ids(&self) -> IdMap {
        if self.kind == ViewKind::RootCopy { COPY_IDS } else { IdMap { base: 0, ..COPY_IDS } }
    }

    /// Whether it is an error if this place cannot be shown.
    pub(super) fn needs(&self, path: &Path) -> bool {
        let mut inside =
            self.places.range(path.to_owned()..).take_while(|(one, _)| one.starts_with(path));
        ESSENTIAL.iter().any(|one| path == Path::new(one))
            || inside.any(|(_, shown)| matches!(shown, Shown::Granted { .. } | Shown::Config))
    }

    fn place_reads(&mut self, spec: &SandboxSpec) {
        let files = &spec.grant.files;
        for path in files.read.iter().chain(&spec.view.native_hook) {
            if !files.write.contains(path) && !self.may_be_planted(path, &files.write) {
                self.place(path, Shown::Granted { writable: false });
            }
        }
    }

    fn place_writes(&mut self, spec: &SandboxSpec) {
        let granted = &spec.grant.files.write;
        for path in granted {
            if self.may_be_planted(path, granted) {
                continue;
            }
            // An earlier run may have committed a link at this very path, so a copy's grant is of
            // the link and not of what it leads to.
            let place = match path.parent().zip(path.file_name()).filter(|_| self.is_copy()) {
                Some((parent, name)) => self.follow(parent).join(name),
                None => self.follow(path),
            };
            self.places.insert(place.clone(), Shown::Granted { writable: true });
            // A script may be about to make a file there, or run a `mkdir` that must not fail.
            if self.kind == ViewKind::Copy && place.symlink_metadata().is_err() {
                self.made.push(place.clone());
            }
            self.write.push(place);
        }
    }

    /// Whether a grant leads through a link that lies in one of the `write` grants. The hook could
    /// have made that link, and must not choose what it is granted.
    fn may_be_planted(&self, path: &Path, write: &[PathBuf]) -> bool {
        let is_writable = |dir: &Path| write.iter().any(|granted| dir.starts_with(granted));
        let is_itself_granted = write.iter().any(|granted| granted == path);
        let mut on_the_way = path.ancestors().skip(usize::from(is_itself_granted));
        self.is_copy() && on_the_way.any(|one| is_writable(one) && one.is_symlink())
    }

    fn place(&mut self, path: &Path, shown: Shown) -> PathBuf {
        let place = self.follow(path);
        self.places.insert(place.clone(), shown);
        place
    }

    /// Resolves a path, and sees to it that the view has the same links on the way.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let mut links = Vec::new();
        let resolved = resolve(path, &mut links);
        for link in links {
            self.places.entry(link).or_insert(Shown::Link);
        }
        resolved
    }
}

/// Where a path leads, whether or not all of it exists.
pub(super) fn resolve(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let (Ok(target), true) = (fs::read_link(&resolved), links.len() < LINK_LIMIT) {
            links.push(resolved.clone());
            resolved.pop();
            resolved = resolve(&resolved.join(target), links);
        }
    }
    resolved
}

fn machines_mounts() -> Result<BTreeMap<PathBuf, Shown>> {
    let table = fs::read("/proc/self/mounts")?;
    Ok(table.split(|byte| *byte == b'\n').filter_map(mount_of).collect())
}

fn mount_of(line: &[u8]) -> Option<(PathBuf, Shown)> {
    let mut fields = line.split(|byte| *byte == b' ').skip(1);
    let (path, kind) = (unescaped(fields.next()?), str::from_utf8(fields.next()?).ok()?);
    let is_left_out = LEFT_OUT.contains(&kind.split('.').next()?);
    Some((path, if is_left_out { Shown::LeftOut } else { Shown::Mounted }))
}

/// The kernel writes white space and backslashes in a path as `\` and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_have_any_name() {
        let (path, shown) = mount_of(br"/dev/vdb /srv/a\040b\134c ext4 rw 0 0").unwrap();
        assert!(path == Path::new(r"/srv/a b\c") && matches!(shown, Shown::Mounted));
        assert!(matches!(mount_of(b"host: /mnt fuse.sshfs rw 0 0"), Some((_, Shown::LeftOut))));
    }

    #[test]
    fn a_path_is_resolved_as_far_as_it_exists() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(at("var")).unwrap();
        std::os::unix::fs::symlink("../run", at("var/run")).unwrap();
        std::os::unix::fs::symlink("loop", at("loop")).unwrap();
        let mut links = Vec::new();
        assert_eq!(resolve(&at("var/run/new"), &mut links), at("run/new"));
        assert_eq!(links, [at("var/run")]);
        assert_eq!(resolve(&at("loop"), &mut links), at("loop"));
    }
}
