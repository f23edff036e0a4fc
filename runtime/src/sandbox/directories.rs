//! A run's directories: made before it, handed to its user, and taken back or removed after it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Gid, Uid, chownat};
use rustix::process::geteuid;

use super::scratch::ScratchDir;
use super::view::{COPY_LIMIT, View};
use crate::files;
use crate::paths::Paths;
use crate::policy::{Identity, SandboxSpec, User, ViewKind};
use crate::worker::protocol::Mount;

const ROOT: User = User { uid: 0, gid: 0 };
/// Public data that languages' libraries expect, so reading it takes no grant.
const TIME_ZONES: &str = "/usr/share/zoneinfo";

pub struct Directories {
    pub config: PathBuf,
    pub outputs: PathBuf,
    /// A directory that is new for this run and is removed after it.
    temporary: Option<PathBuf>,
    /// All that the run may write beside its config dir.
    pub granted: Vec<PathBuf>,
    /// What the hook sees through WASI, with the config dir first.
    pub mounts: Vec<Mount>,
    user: Option<User>,
    /// These are removed when the run ends.
    scratch: Vec<ScratchDir>,
}

impl Directories {
    pub fn create(spec: &SandboxSpec, paths: &Paths) -> Result<Self> {
        let (user, files) = (spec.identity.user(), &spec.grant.files);
        let mut scratch = Vec::new();
        let config = match &spec.view.config_dir {
            Some(kept) => kept.clone(),
            None => scratch.push_mut(ScratchDir::create(paths, user)?).path().to_owned(),
        };
        let outputs = spec.view.outputs_dir.clone().unwrap_or(config.clone());

        let mut granted = [files.write.as_slice(), std::slice::from_ref(&outputs)].concat();
        granted.sort();
        granted.dedup();
        granted.retain(|dir| *dir != config);
        files::create_dir(&config, 0o700)?;
        // The deepest come first, so that only a directory with no grant inside it is made private.
        granted.iter().rev().try_for_each(|dir| create_granted(dir, user))?;
        chown_to(&config, user).context("failed to hand the config dir to the hook's user")?;

        let temporary = match &spec.view.config_dir {
            _ if !spec.authored => None,
            None => Some(config.clone()),
            Some(_) => {
                let dir = scratch.push_mut(ScratchDir::create(paths, user)?).path().to_owned();
                chown(&dir, user.map(|user| user.uid), user.map(|user| user.gid))?;
                Some(dir)
            }
        };

        let mut directories =
            Self { config, outputs, temporary, granted, mounts: Vec::new(), user, scratch };
        let read = files.read.iter().cloned().chain(spec.authored.then(|| TIME_ZONES.into()));
        directories.mount_all(read.collect(), paths)?;
        Ok(directories)
    }

    /// Makes those of a private view's grants that are the machine's own directories.
    pub fn create_direct_grants(spec: &SandboxSpec) -> Result<()> {
        let mut granted = spec.grant.files.write.clone();
        granted.retain(|_| spec.view.kind == ViewKind::Private);
        granted.sort();
        granted.iter().rev().try_for_each(|dir| create_granted(dir, spec.identity.user()))
    }

    /// The directories as a private view has them. All their paths are the view's.
    pub fn in_view(spec: &SandboxSpec, view: &View) -> Result<Self> {
        let config = spec.view.config_dir.clone().context("a view has a config dir")?;
        let outputs = spec.view.outputs_dir.clone().unwrap_or(config.clone());
        // WASI grants only directories. The one around a granted file shows no more than the view
        // does, and a commit refuses any change to its other files.
        let is_dir = |path: &&Path| view.metadata(path).is_ok_and(|found| found.is_dir());
        let directory_of = |path: &PathBuf| path.ancestors().find(is_dir).map(PathBuf::from);
        let files = &spec.grant.files;
        let mut granted = Vec::from_iter(files.write.iter().filter_map(directory_of));
        let read = files.read.iter().filter(|path| view.metadata(path).is_ok());
        let mut read = Vec::from_iter(read.filter_map(directory_of));
        read.extend((spec.authored && is_dir(&Path::new(TIME_ZONES))).then(|| TIME_ZONES.into()));
        // Its programs can write anywhere in the copy, so nothing is gained by stopping the hook.
        let everything = (spec.identity == Identity::RootOfCopy).then(|| PathBuf::from("/"));
        granted.sort();
        read.sort();

        let write = [&config, &outputs].into_iter().chain(&granted).chain(&everything);
        let mut mounts: Vec<Mount> = Vec::new();
        for (path, writable) in
            write.map(|dir| (dir, true)).chain(read.iter().map(|dir| (dir, false)))
        {
            if !mounts.iter().any(|mount| path.starts_with(&mount.guest)) {
                mounts.push(Mount { host: path.clone(), guest: path.clone(), writable });
            }
        }
        // A view's config dir lasts only for the run, and its programs have it at the same path.
        let temporary = spec.authored.then(|| config.clone());
        Ok(Self { config, outputs, temporary, granted, mounts, user: None, scratch: Vec::new() })
    }

    /// The variables by which languages' libraries find the temporary directory and the time zones.
    pub fn standard_locations(&self) -> Vec<(String, String)> {
        let Some(temporary) = &self.temporary else { return Vec::new() };
        let mut locations = vec![("TMPDIR".into(), temporary.display().to_string())];
        if Path::new(TIME_ZONES).is_dir() {
            locations.extend(["TZDIR", "ZONEINFO"].map(|name| (name.into(), TIME_ZONES.into())));
        }
        locations
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.mounts.iter().filter(|mount| mount.writable).map(|mount| mount.host.as_path())
    }

    /// In a private view that is no copy: the machine's directories that the run writes.
    pub fn direct_grants(&self) -> impl Iterator<Item = PathBuf> {
        self.writable().filter(|dir| self.granted.iter().any(|one| one == dir)).map(PathBuf::from)
    }

    /// Mounts each grant that no other covers, since a guest picks the longest prefix.
    fn mount_all(&mut self, mut read: Vec<PathBuf>, paths: &Paths) -> Result<()> {
        read.sort();
        let config = std::slice::from_ref(&self.config);
        let write = [config, self.temporary.as_slice(), &self.granted].concat();
        let wanted = write.iter().map(|dir| (dir, true)).chain(read.iter().map(|dir| (dir, false)));
        for (path, writable) in wanted {
            let covers =
                |mount: &Mount| mount.host == mount.guest && path.starts_with(&mount.guest);
            if self.mounts.iter().any(covers) {
                continue;
            } else if path.is_dir() {
                self.mounts.push(Mount { host: path.clone(), guest: path.clone(), writable });
            } else if path.is_file() {
                self.mount_copy(path, paths)?;
            }
        }
        Ok(())
    }

    /// WASI grants only directories, so one file is shown in a directory of copies.
    fn mount_copy(&mut self, file: &Path, paths: &Paths) -> Result<()> {
        let found = file.metadata()?;
        let read_bit = self.user.map_or(0o444, |user| match user {
            _ if user.uid == found.uid() => 0o400,
            _ if user.gid == found.gid() => 0o040,
            _ => 0o004,
        });
        ensure!(
            found.mode() & read_bit != 0,
            "policy grants {}, but the hook's user may not read it",
            file.display()
        );
        let (guest, name) = file.parent().zip(file.file_name()).context("a file has a name")?;
        let copies = match self.mounts.iter().find(|mount| mount.guest == guest) {
            Some(mount) => mount.host.clone(),
            None => {
                let host =
                    self.scratch.push_mut(ScratchDir::create(paths, None)?).path().join("copies");
                fs::create_dir(&host)?;
                fs::set_permissions(&host, Permissions::from_mode(0o755))?;
                self.mounts.push(Mount {
                    host: host.clone(),
                    guest: guest.into(),
                    writable: false,
                });
                host
            }
        };
        let copy = copies.join(name);
        fs::write(&copy, files::read(file, COPY_LIMIT)?)?;
        Ok(fs::set_permissions(copy, Permissions::from_mode(0o444))?)
    }
}

impl Drop for Directories {
    fn drop(&mut self) {
        if self.user.is_some() {
            restore_owner(&self.config);
        }
    }
}

fn create_granted(dir: &Path, user: Option<User>) -> Result<()> {
    ensure!(
        !dir.is_file(),
        "`write` grants directories, and {} is a file; with changes = \"commit\" it takes files too",
        dir.display()
    );
    if !dir.is_dir() {
        files::create_dir(dir, 0o700)?;
        chown(dir, user.map(|user| user.uid), user.map(|user| user.gid))?;
    }
    Ok(())
}

/// Gives the config dir to the run's user. The directory's group stays behind as a record of who
/// owns its contents, so they are walked only when that changes.
fn chown_to(dir: &Path, user: Option<User>) -> Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let owner = user.unwrap_or(ROOT);
    if dir.metadata()?.gid() != owner.gid {
        chown_contents(&Dir::open_ambient_dir(dir, cap_std::ambient_authority())?, owner)?;
    } else if user.is_none() && dir.metadata()?.uid() == ROOT.uid {
        return Ok(());
    }
    Ok(chown(dir, Some(owner.uid), Some(owner.gid))?)
}

fn chown_contents(dir: &Dir, owner: User) -> Result<()> {
    for entry in dir.entries()? {
        let entry = entry?;
        let found = entry.metadata()?;
        if found.is_dir() {
            chown_contents(&entry.open_dir()?, owner)?;
        } else if cap_std::fs::MetadataExt::nlink(&found) > 1 {
            // Its other name may lie outside the directory, where the user must own nothing.
            continue;
        }
        let (uid, gid) = (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid));
        chownat(dir, entry.file_name(), Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(())
}

/// Undoes [`chown_to`], so that the next hook under this uid cannot get at the directory.
fn restore_owner(dir: &Path) {
    let _ = chown(dir, Some(ROOT.uid), None);
    let _ = fs::set_permissions(dir, Permissions::from_mode(0o700));
}
