//! `read` and `write`: the machine's files. Wasmtime and Landlock enforce these inside the worker.
//! The pass only does what a worker may not: modes here, and `owners` and `links` beside this.

use std::fmt::{self, Display};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use serde::{Deserialize, Serialize};

use super::{Capability, Remedy, listed, toml_line};
use crate::paths::Paths;
use crate::text::clipped;

/// Root runs, loads or obeys what is written here. The list helps the operator; it is no boundary.
#[rustfmt::skip]
const OBEYED: &[&str] = &[
    "/bin", "/boot", "/dev", "/lib", "/lib64", "/opt/stack", "/proc", "/root", "/sbin", "/sys",
    "/usr", "/etc/ansible", "/etc/apt", "/etc/cloud", "/etc/cron.d", "/etc/cron.daily",
    "/etc/cron.hourly", "/etc/cron.monthly", "/etc/cron.weekly", "/etc/default", "/etc/dnf",
    "/etc/docker", "/etc/init.d", "/etc/ld.so.conf.d", "/etc/logrotate.d", "/etc/modprobe.d",
    "/etc/pam.d", "/etc/profile.d", "/etc/puppet", "/etc/salt", "/etc/security", "/etc/ssh",
    "/etc/sudoers.d", "/etc/sysconfig", "/etc/sysctl.d", "/etc/systemd", "/etc/tmpfiles.d",
    "/etc/udev", "/etc/yum.repos.d", "/run/systemd", "/var/lib/dpkg", "/var/spool/cron",
    "/etc/heatshield", "/etc/os-collect-config.conf.d", "/var/lib/heatshield",
    "/etc/bash.bashrc", "/etc/crontab", "/etc/environment", "/etc/fstab", "/etc/group",
    "/etc/ld.so.conf", "/etc/ld.so.preload", "/etc/passwd", "/etc/profile", "/etc/rc.local",
    "/etc/shadow", "/etc/sudoers",
];

/// The server's credentials for Heat are here, or deployments with theirs.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    "/etc/os-collect-config.conf", "/var/lib/cloud", "/var/lib/heat-cfntools",
    "/var/lib/heat-config", "/var/lib/os-collect-config", "/var/run/heat-config",
    "/var/run/os-collect-config", "/run/heat-config", "/run/os-collect-config",
];

/// What a private view hides beside [`CREDENTIALS`].
#[rustfmt::skip]
const AGENTS_OWN: &[&str] = &[
    "/etc/cfn", "/etc/heatshield", "/etc/os-collect-config.conf.d", "/run/cloud-init",
    "/var/lib/heatshield",
];

const DRAFT_PREFIX: &str = ".heatshield-draft-";

/// Installing packages takes these, and leaves nothing of root's out of reach.
const WHOLE_SYSTEM: [&str; 3] = ["/etc", "/usr", "/var"];

/// What a hook may touch beside its config dir.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Files {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct SetMode {
    pub path: String,
    pub mode: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    Read(String),
    Write(String),
    /// Making a directory, which takes a grant of that directory itself.
    WriteDir(String),
    /// A path that leaves its grant by `..` or a link.
    Escape(String),
    Symlink(String),
}

/// The places that a private view hides even inside a wider grant: on the machine itself, and
/// under a moved root.
pub fn hidden_places(paths: &Paths) -> Vec<PathBuf> {
    let standard = [CREDENTIALS, AGENTS_OWN].concat().into_iter();
    let standard = standard.flat_map(|one| [one.into(), paths.at(one)]);
    let movable = [paths.policy(), paths.policy_dir(), paths.deployed(), paths.deployment_list()];
    let mut places = Vec::from_iter(standard.chain(movable));
    places.sort();
    places.dedup_by(|inner, outer| inner.starts_with(outer));
    places
}

/// Each name in the paths that make a grant amount to root.
pub fn telling_names() -> impl Iterator<Item = &'static str> {
    OBEYED.iter().chain(CREDENTIALS).flat_map(|path| path.split('/'))
}

impl Files {
    pub fn writes_whole_system(&self) -> bool {
        let is_written = |dir: &&str| self.write.iter().any(|one| Path::new(dir).starts_with(one));
        WHOLE_SYSTEM.iter().all(is_written)
    }

    /// A grant at or below one of these directories.
    pub fn any_inside(&self, dirs: &[&str]) -> Option<&PathBuf> {
        let mut granted = self.read.iter().chain(&self.write);
        granted.find(|path| dirs.iter().any(|dir| path.starts_with(dir)))
    }
}

/// A name for a file that is about to take another's place. No two writers get the same.
pub fn draft_name() -> String {
    format!("{DRAFT_PREFIX}{}", uuid::Uuid::new_v4().simple())
}

pub fn is_draft_name(name: &str) -> bool {
    name.starts_with(DRAFT_PREFIX) && !name.contains('/')
}

/// Sets the mode of `relative` inside `granted`, a directory that the hook may write. Only the
/// files of `owners` may be changed.
pub fn set_mode(
    granted: &Dir,
    relative: &Path,
    mode: u32,
    owners: RangeInclusive<u32>,
) -> io::Result<()> {
    let (file, found) = open_to_change(granted, relative, "mode")?;
    check_owner(&found, &owners)?;
    // A hook can neither see nor set these, and a shared directory depends on them.
    let setgid_and_sticky = if found.is_dir() { found.mode() & 0o3000 } else { 0 };
    Ok(rustix::fs::fchmod(&file, (mode & 0o777 | setgid_and_sticky).into())?)
}

pub(super) fn check_owner(found: &Metadata, owners: &RangeInclusive<u32>) -> io::Result<()> {
    match owners.contains(&found.uid()) {
        true => Ok(()),
        false => Err(io::Error::other("it belongs to another user")),
    }
}

/// Opens a file whose `attribute` is to change. The pass does this as root in a place that the hook
/// controls, so it checks the open file.
pub(super) fn open_to_change(
    granted: &Dir,
    relative: &Path,
    attribute: &str,
) -> io::Result<(File, Metadata)> {
    // Without O_NONBLOCK, opening a FIFO would block the pass.
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;
    let path = Path::new(".").join(relative);
    let file = granted.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
    let (found, top) = (file.metadata()?, granted.dir_metadata()?);

    let objection = if (found.dev(), found.ino()) == (top.dev(), top.ino()) {
        &format!("the {attribute} of a granted directory itself is the operator's to set")
    } else if !found.is_dir() && !found.is_file() {
        "it is neither a file nor a directory"
    } else if found.is_file() && found.nlink() > 1 {
        "it has other hard links, which may lie outside the grant"
    } else {
        return Ok((file, found));
    };
    Err(io::Error::other(objection))
}

impl Capability for Files {
    /// Paths under a moved root are written so that they move with it.
    fn policy_lines(&self, paths: &Paths) -> Vec<String> {
        let movable = |path: &PathBuf| match path.strip_prefix(paths.root()) {
            Ok(rest) if !paths.is_system() => format!("{{root}}/{}", rest.display()),
            _ => path.display().to_string(),
        };
        let lists = [("read", &self.read), ("write", &self.write)].into_iter();
        let filled = lists.filter(|(_, list)| !list.is_empty());
        filled.map(|(key, list)| toml_line(key, list.iter().map(movable))).collect()
    }

    fn explain(&self) -> Vec<(&'static str, String)> {
        let with_config_dir = |list: &[PathBuf]| {
            listed(["its config dir".into()].into_iter().chain(as_text(list)), "")
        };
        vec![("reads", with_config_dir(&self.read)), ("writes", with_config_dir(&self.write))]
    }

    fn amounts_to_root(&self, paths: &Paths) -> Option<String> {
        // Each location counts on the machine itself, and under a moved root.
        let places = |lists: &[&[&str]]| -> Vec<PathBuf> {
            lists.concat().into_iter().flat_map(|one| [one.into(), paths.at(one)]).collect()
        };
        let own = vec![paths.policy(), paths.policy_dir()];
        let obeyed = [places(&[OBEYED, CREDENTIALS]), own, paths.hook_path()].concat();
        let secret = places(&[CREDENTIALS, &["/etc/shadow", "/root", "/proc"]]);
        let written = overlap(&self.write, &obeyed)
            .map(|dir| format!("it writes {}, whose content root acts on", dir.display()));
        written.or(overlap(&self.read, &secret)
            .map(|dir| format!("it reads {}, which holds root's credentials", dir.display())))
    }
}

fn overlap<'a>(granted: &'a [PathBuf], places: &[PathBuf]) -> Option<&'a PathBuf> {
    let touches = |dir: &&PathBuf| {
        places.iter().any(|place| dir.starts_with(place) || place.starts_with(dir))
    };
    granted.iter().find(touches)
}

fn as_text(list: &[PathBuf]) -> Vec<String> {
    list.iter().map(|path| path.display().to_string()).collect()
}

impl Refusal {
    /// The worker names the path, so it may be of any length.
    pub fn clipped(mut self, length: usize) -> Self {
        let (Self::Read(path)
        | Self::Write(path)
        | Self::WriteDir(path)
        | Self::Escape(path)
        | Self::Symlink(path)) = &mut self;
        *path = clipped(path, length);
        self
    }

    /// `None` if no grant allows it.
    pub fn remedy(&self, granted: &Files) -> Option<Remedy> {
        let (key, list, path) = match self {
            Self::Read(path) => ("read", &granted.read, path.as_str()),
            Self::Write(path) => ("write", &granted.write, Path::new(path).parent()?.to_str()?),
            Self::WriteDir(path) => ("write", &granted.write, path.as_str()),
            Self::Escape(_) | Self::Symlink(_) => return None,
        };
        Some(Remedy::adding(key, &as_text(list), path))
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read {path:?}"),
            Self::Write(path) | Self::WriteDir(path) => write!(f, "write {path:?}"),
            Self::Escape(path) => write!(f, "leave a granted directory by way of {path:?}"),
            Self::Symlink(path) => write!(
                f,
                "make the symbolic link {path:?}: a link and its target must both lie in `write`, \
                 and tenant code makes none"
            ),
        }
    }
}
