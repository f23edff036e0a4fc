//! What a view shows at which path.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::mount_table::MountTable;
use super::{Earlier, stand_ins};
use crate::changes::{IdMap, STORE_NAME};
use crate::model::Exec;
use crate::policy::{Changes, SandboxSpec, User, ViewKind};
use crate::workspace::COPY_IDS;

/// Anyone may write in these, and each run has its own.
pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Where `systemctl` and `service` find the pass.
pub const CONTROL_DIR: &str = "/run/heatshield";
/// Without these a view would be no system, so it is an error if one cannot be shown.
const ESSENTIAL: [&str; 4] = ["/", "/etc", "/usr", "/var"];
/// Confined programs without a view read these with their own permissions, so a view lets them too.
const SYSTEM_TREES: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ssl/certs"];
/// The kernel follows no more links in one path.
const LINK_LIMIT: usize = 40;

#[derive(Clone, Debug)]
pub enum Shown {
    /// One of the machine's file systems, or a file that is mounted by itself.
    Mounted,
    LeftOut,
    /// A directory that the run reads with its own permissions, though no grant names it.
    System,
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
    /// A file of ours that the machine lacks. It counts as scratch.
    Added {
        mode: u32,
        content: stand_ins::Content,
    },
    /// A program that asks the pass instead.
    ServiceTool,
    /// What a layer above the filter has too, and not everyone may read.
    Closed,
}

pub struct Plan {
    pub kind: ViewKind,
    /// The run's user, unless it is root.
    pub(super) user: Option<User>,
    /// `None` unless the run is a tenant's.
    pub(super) own_ids: Option<IdMap>,
    /// Whether the copy is a workspace, which has no way to systemd.
    pub(super) is_kept: bool,
    /// Each path leads through no link, and comes before those inside it.
    pub(super) places: BTreeMap<PathBuf, Shown>,
    pub(super) mounts: MountTable,
    pub(super) write: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) scratch: Vec<PathBuf>,
    /// Directories that the run is to find in its copy, even if the machine lacks them.
    pub(super) made: Vec<PathBuf>,
    /// `None` unless earlier deployments of a plan have changed something.
    pub(super) earlier: Option<Earlier>,
}

impl Plan {
    /// The system alone, with nothing granted and nowhere to write.
    pub fn of_system(kind: ViewKind) -> Result<Self> {
        let mounts = MountTable::read().context("failed to list the machine's mounts")?;
        let shown = |is_left_out| if is_left_out { Shown::LeftOut } else { Shown::Mounted };
        let mut places =
            BTreeMap::from_iter(mounts.points().map(|(at, left_out)| (at.into(), shown(left_out))));
        for dir in ESSENTIAL {
            places.entry(dir.into()).and_modify(|shown| *shown = Shown::Mounted);
        }
        if kind == ViewKind::Private {
            place_system_trees(&mut places)?;
        }
        places.insert("/".into(), Shown::Mounted);
        places.extend(["/proc", "/sys"].map(|dir| (dir.into(), Shown::Kernel)));
        places.extend(["/run", "/tmp"].map(|dir| (dir.into(), Shown::Empty)));
        places.insert("/dev".into(), Shown::Devices);
        let [write, hidden, scratch, made] = Default::default();
        let (user, own_ids, is_kept, earlier) = Default::default();
        Ok(Self {
            kind,
            user,
            own_ids,
            is_kept,
            places,
            mounts,
            write,
            hidden,
            scratch,
            made,
            earlier,
        })
    }

    /// A later entry for a path replaces an earlier one, so grants come after all that they open.
    pub fn of_run(spec: &SandboxSpec) -> Result<Self> {
        let mut plan = Self {
            user: spec.identity.user(),
            own_ids: spec.first_id.map(|base| IdMap { base, ..COPY_IDS }),
            is_kept: spec.grant.changes == Changes::Keep,
            ..Self::of_system(spec.view.kind)?
        };
        let mounted =
            plan.places.iter().filter(|(_, shown)| matches!(shown, Shown::Mounted | Shown::System));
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
            mounted.map(|(top, _)| top).filter(is_granted).map(|top| top.join(STORE_NAME)),
        );
        plan.places.extend(originals.into_iter().map(|dir| (dir, Shown::Hidden)));
        for path in &spec.view.hidden {
            let hidden = resolved(path);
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
            let stand_ins = stand_ins::of_roots_copy(&spec.grant);
            let added = stand_ins.iter().filter(|(_, shown)| matches!(shown, Shown::Added { .. }));
            plan.scratch.extend(added.map(|(path, _)| path.clone()));
            plan.places.extend(stand_ins);
        }
        if spec.stands_in_for_host() {
            plan.places.extend(stand_ins::of_planned_host());
        }
        if spec.planned.is_some() && spec.grant.changes == Changes::Direct {
            plan.empty_around_files(spec);
        }
        let committable = plan.committable(spec);
        plan.place_reads(spec, &committable);
        for dir in spec.view.config_dir.iter().chain(&spec.view.outputs_dir) {
            let dir = plan.place(dir, Shown::Config);
            plan.scratch.push(dir);
        }
        plan.place_writes(spec, &committable);
        Ok(plan)
    }

    /// Like [`of_run`](Self::of_run), on the machine as earlier deployments have left it.
    pub fn after(earlier: &Earlier, spec: &SandboxSpec) -> Result<Self> {
        let mut plan = earlier.look(|| Self::of_run(spec))?;
        for path in earlier.closed() {
            plan.places.entry(path.clone()).or_insert(Shown::Closed);
        }
        plan.earlier = Some(earlier.clone()).filter(|earlier| !earlier.layer.is_empty());
        Ok(plan)
    }

    pub fn is_copy(&self) -> bool {
        self.kind != ViewKind::Private
    }

    pub(super) fn ids(&self) -> IdMap {
        if self.kind == ViewKind::RootCopy {
            self.own_ids.unwrap_or(COPY_IDS)
        } else {
            IdMap { base: 0, ..COPY_IDS }
        }
    }

    /// Whether the run needs this place, or something inside it.
    pub(super) fn needs(&self, path: &Path) -> bool {
        let mut inside =
            self.places.range(path.to_owned()..).take_while(|(one, _)| one.starts_with(path));
        is_essential(path)
            || inside.any(|(_, shown)| match shown {
                Shown::Granted { .. } | Shown::Config => true,
                Shown::Link => !self.is_copy(),
                _ => false,
            })
    }

    /// Whether the grants inside this file system work without the rest of it. They do unless the
    /// view is a copy, since they are then only bound to their places.
    pub(super) fn can_do_without(&self, path: &Path) -> bool {
        !self.is_copy() && !is_essential(path)
    }

    /// Where an earlier run could have committed a link. These are resolved, since two grants may
    /// spell one place differently.
    fn committable(&self, spec: &SandboxSpec) -> Vec<PathBuf> {
        let granted = spec.grant.files.write.iter().filter(|_| self.is_copy());
        granted.map(|path| self.resolve_write(path, &mut Vec::new())).collect()
    }

    /// An earlier run may have committed a link at this very path, so a copy's grant is of the link
    /// and not of what it leads to.
    fn resolve_write(&self, path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
        match path.parent().zip(path.file_name()).filter(|_| self.is_copy()) {
            Some((parent, name)) => resolve(parent, links).join(name),
            None => resolve(path, links),
        }
    }

    /// Whether one of the links on the way to a grant lies where the hook may commit. The hook could
    /// have made that link, and must not choose what it is granted.
    fn may_be_planted(&self, links: &[PathBuf], committable: &[PathBuf]) -> bool {
        links.iter().any(|link| committable.iter().any(|place| self.mounts.is_within(link, place)))
    }

    /// In a copy, a component that may read one file is given the directory around it. Without a copy
    /// it finds nothing else there, so neither may its plan.
    fn empty_around_files(&mut self, spec: &SandboxSpec) {
        let files = &spec.grant.files;
        let granted =
            Vec::from_iter(files.read.iter().chain(&files.write).map(|one| resolved(one)));
        let single =
            files.read.iter().filter(|path| spec.grant.exec == Exec::None && path.is_file());
        for dir in single.filter_map(|file| file.parent()).map(resolved) {
            if dir.parent().is_some() && !granted.iter().any(|grant| dir.starts_with(grant)) {
                self.places.insert(dir, Shown::Empty);
            }
        }
    }

    fn place_reads(&mut self, spec: &SandboxSpec, committable: &[PathBuf]) {
        let files = &spec.grant.files;
        for path in files.read.iter().chain(&spec.view.native_hook) {
            let mut links = Vec::new();
            let place = resolve(path, &mut links);
            if !files.write.contains(path) && !self.may_be_planted(&links, committable) {
                self.place_links(links);
                self.places.insert(place, Shown::Granted { writable: false });
            }
        }
    }

    fn place_writes(&mut self, spec: &SandboxSpec, committable: &[PathBuf]) {
        for path in &spec.grant.files.write {
            let mut links = Vec::new();
            let place = self.resolve_write(path, &mut links);
            if self.may_be_planted(&links, committable) {
                continue;
            }
            self.place_links(links);
            self.places.insert(place.clone(), Shown::Granted { writable: true });
            // A script may be about to make a file there, or run a `mkdir` that must not fail.
            if self.kind == ViewKind::Copy && place.symlink_metadata().is_err() {
                self.made.push(place.clone());
            }
            self.write.push(place);
        }
    }

    fn place(&mut self, path: &Path, shown: Shown) -> PathBuf {
        let mut links = Vec::new();
        let place = resolve(path, &mut links);
        self.place_links(links);
        self.places.insert(place.clone(), shown);
        place
    }

    /// The view needs the same links on the way to a place as the machine has.
    fn place_links(&mut self, links: Vec<PathBuf>) {
        for link in links {
            self.places.entry(link).or_insert(Shown::Link);
        }
    }
}

fn is_essential(path: &Path) -> bool {
    ESSENTIAL.iter().any(|one| path == Path::new(one))
}

fn place_system_trees(places: &mut BTreeMap<PathBuf, Shown>) -> Result<()> {
    let trees = SYSTEM_TREES.map(|tree| resolved(Path::new(tree)));
    // Programs may be installed there, and would be missing from the view.
    for (point, _) in places.iter().filter(|(_, shown)| matches!(shown, Shown::LeftOut)) {
        if trees.iter().any(|tree| point.starts_with(tree)) {
            bail!("the file system at {} cannot be shown in one", point.display());
        }
    }
    for tree in &trees {
        // Most of them are links into /usr, and need no overlay of their own.
        let is_covered = trees.iter().any(|other| other != tree && tree.starts_with(other));
        if !is_covered && tree.is_dir() {
            places.insert(tree.clone(), Shown::System);
        }
    }
    Ok(())
}

/// Where a path leads, whether or not all of it exists.
pub fn resolved(path: &Path) -> PathBuf {
    resolve(path, &mut Vec::new())
}

/// Also notes the links on the way.
fn resolve(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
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

#[cfg(test)]
mod tests {
    use super::*;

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
