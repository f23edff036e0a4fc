//! Makes in a plan's copy what systemd itself makes on disk when it starts a unit. No command of the
//! unit is run, and nothing that exists is changed.
//!
//! This is a program of the planned run, so a hostile unit file gets no more than the run's rights.
//! What those do not allow is passed over, since the call counts as having worked.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Component, Path, PathBuf};

use super::unit_file::{Unit, read};
use crate::capability::services::Made;
use crate::files;
use crate::policy::User;
use crate::sandbox::resolved;

/// How many paths are made for one unit.
const PATH_LIMIT: usize = 100;
const RUNTIME: &str = "RuntimeDirectory";
const CONFIGURATION: &str = "ConfigurationDirectory";
/// Each setting, and where its directories are.
const DIRECTORIES: [(&str, &str); 5] = [
    (RUNTIME, "/run"),
    ("StateDirectory", "/var/lib"),
    ("CacheDirectory", "/var/cache"),
    ("LogsDirectory", "/var/log"),
    (CONFIGURATION, "/etc"),
];
const STAMPS: &str = "/var/lib/systemd/timers";
/// The first of the ids from which systemd picks one for a dynamic user.
const DYNAMIC_ID: u32 = 61184;

struct Start<'a> {
    unit: Unit,
    unshown: &'a [PathBuf],
    made: Vec<PathBuf>,
}

pub fn make_paths(unit: &str, unshown: &[PathBuf]) -> Vec<Made> {
    let Some(unit) = Unit::load(unit).filter(meets_conditions) else { return Vec::new() };
    let mut start = Start { unit, unshown, made: Vec::new() };
    if start.unit.name.ends_with(".service") {
        start.service();
    } else if start.unit.name.ends_with(".timer") && start.unit.is_on("Persistent") {
        let stamp = Path::new(STAMPS).join(format!("stamp-{}", start.unit.name));
        start.parents(&stamp);
        start.file(&stamp, 0o644);
    }
    let describe = |path: PathBuf| {
        let found = path.symlink_metadata().ok()?;
        let (mode, uid, gid) = (found.mode() & 0o7777, found.uid(), found.gid());
        Some(Made { path: path.into(), mode, uid, gid })
    };
    start.made.into_iter().filter_map(describe).collect()
}

impl Start<'_> {
    /// In systemd's order. It opens the files for output as root, and makes no directory for them.
    fn service(&mut self) {
        let Some(owner) = owner(&self.unit) else { return };
        for key in ["StandardOutput", "StandardError"] {
            if let Some(value) = self.unit.value(key)
                && let Some(("file" | "append" | "truncate", path)) = value.split_once(':')
                && let Some(path) = plain(path).filter(|path| path.is_absolute())
            {
                self.file(&path, 0o666 & !self.unit.mode("UMask").unwrap_or(0o022));
            }
        }
        for (key, top) in DIRECTORIES {
            let names = self.unit.words(key).filter_map(|word| plain(&word[0]));
            let names = names.filter(|name| name.is_relative() && !name.starts_with("private"));
            for name in Vec::from_iter(names.take(PATH_LIMIT)) {
                self.unit_directory(key, top.as_ref(), &name, owner);
            }
        }
        // The mounts are the unit's own, but the places for them are made on the machine's disk.
        let binds = self.unit.words("BindPaths").chain(self.unit.words("BindReadOnlyPaths"));
        let root = self.unit.value("RootDirectory").unwrap_or_default();
        let points = binds.filter_map(|word| mount_point(&root, &word));
        for (point, is_dir) in Vec::from_iter(points.take(PATH_LIMIT)) {
            self.parents(&point);
            if is_dir {
                self.directory(&point, 0o755);
            } else {
                self.file(&point, 0o644);
            }
        }
    }

    fn unit_directory(&mut self, key: &str, top: &Path, name: &Path, User { uid, gid }: User) {
        let mut dir = top.join(name);
        if dir.symlink_metadata().is_ok() {
            return;
        }
        self.parents(&dir);
        if self.unit.is_on("DynamicUser") && ![RUNTIME, CONFIGURATION].contains(&key) {
            let private = Path::new("private").join(name);
            let up = "../".repeat(name.iter().count() - 1);
            self.make(&dir, |link| symlink(Path::new(&up).join(&private), link));
            self.directory(&top.join("private"), 0o700);
            dir = top.join(private);
            self.parents(&dir);
        }
        let mode = self.unit.mode(&format!("{key}Mode")).unwrap_or(0o755);
        if self.directory(&dir, mode) && key != CONFIGURATION {
            let _ = lchown(dir, Some(uid), Some(gid));
        }
    }

    fn parents(&mut self, path: &Path) {
        let missing = Vec::from_iter(path.ancestors().skip(1).take_while(|dir| !dir.exists()));
        let _ = missing.into_iter().rev().all(|dir| self.directory(dir, 0o755));
    }

    /// The mode is set afterwards, since the caller's umask is not systemd's.
    fn directory(&mut self, dir: &Path, mode: u32) -> bool {
        self.make(dir, |dir| {
            fs::create_dir(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(mode))
        })
    }

    fn file(&mut self, path: &Path, mode: u32) {
        self.make(path, |it| File::create_new(it)?.set_permissions(Permissions::from_mode(mode)));
    }

    /// `create` gets the path with no link in it, which is how the changes are listed.
    fn make(&mut self, path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> bool {
        let path = resolved(path);
        let is_made = self.made.len() < PATH_LIMIT
            && !self.unshown.iter().any(|place| path.starts_with(place))
            && create(&path).is_ok();
        self.made.extend(is_made.then_some(path));
        is_made
    }
}

/// Packages keep a unit from starting until some file is there. Other tests count as passed.
fn meets_conditions(unit: &Unit) -> bool {
    let mut tests = unit.values("ConditionPathExists").filter(|test| !test.starts_with('|'));
    tests.all(|test| Path::new(test.trim_start_matches('!')).exists() != test.starts_with('!'))
}

/// Where `[-]SOURCE[:PLACE]` is mounted, and whether it is a directory.
fn mount_point(root: &str, word: &[String]) -> Option<(PathBuf, bool)> {
    let source = Path::new(word[0].trim_start_matches('-'));
    let point = word.get(1).map_or(source, Path::new);
    // A copy lacks the machine's sockets, such as /dev/log.
    let may_be_socket = ["/dev", "/run"].iter().any(|dir| source.starts_with(dir));
    let is_there = source.exists() || may_be_socket && !word[0].starts_with('-');
    let point = plain(&format!("{root}{}", point.display())).filter(|it| it.is_absolute())?;
    (is_there && point != source).then(|| (point, source.is_dir()))
}

/// `None` if the unit names a user or a group that the copy lacks, and so would not start, or if
/// it cannot be told which one it names.
fn owner(unit: &Unit) -> Option<User> {
    if ["User", "Group"].iter().any(|key| unit.is_set(key) && unit.value(key).is_none()) {
        return None;
    }
    let dynamic = unit.is_on("DynamicUser").then_some(User { uid: DYNAMIC_ID, gid: DYNAMIC_ID });
    let user = match unit.value("User") {
        None => dynamic.unwrap_or(User { uid: 0, gid: 0 }),
        Some(name) => account("/etc/passwd", &name).or(dynamic)?,
    };
    let Some(group) = unit.value("Group") else { return Some(user) };
    Some(User { gid: account("/etc/group", &group).or(dynamic)?.uid, ..user })
}

/// The third and fourth fields of the line with this name or id. A group's id is the third.
fn account(list: &str, wanted: &str) -> Option<User> {
    let text = read(list.as_ref(), files::DOCUMENT_LIMIT)?;
    let listed = text.lines().find_map(|line| match Vec::from_iter(line.split(':'))[..] {
        [name, _, id, group, ..] if name == wanted || id == wanted => {
            Some(User { uid: id.parse().ok()?, gid: group.parse().unwrap_or(0) })
        }
        _ => None,
    });
    listed.or(wanted.parse().ok().map(|uid| User { uid, gid: 0 }))
}

/// systemd ignores a path with `..` in it.
fn plain(path: &str) -> Option<PathBuf> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts.map(|part| (part != Component::ParentDir).then_some(part)).collect()
}
