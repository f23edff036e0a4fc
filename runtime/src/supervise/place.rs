//! Turns a grant into what one run needs on disk: its directories, its user and its wall.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;
use tempfile::TempDir;

use super::Run;
use super::directories::{create_granted, fresh_dir, lend, take_back};
use crate::confine::{self, User, Wall};
use crate::files;
use crate::model::Exec;
use crate::paths::Paths;
use crate::policy::{self, Grant};
use crate::worker::protocol::Mount;

/// The largest single file in `read`, since a worker gets a copy.
const COPY_LIMIT: u64 = 64 << 20;
/// What a worker may use beyond its hook's `memory`.
const HOST_MEMORY: u64 = 512 << 20;

pub struct Place {
    pub config_dir: PathBuf,
    pub outputs_dir: PathBuf,
    /// For confined programs.
    pub wall: Wall,
    pub mounts: Vec<Mount>,
    /// What goes when the run ends.
    scratch: Vec<TempDir>,
}

/// The Landlock ABI for a run. Tenant code is refused rather than run behind one wall.
pub fn landlock_for(grant: &Grant) -> Result<i32> {
    let abi = confine::landlock_abi();
    ensure!(
        abi > 0 || !grant.is_tenant(),
        "this kernel has no Landlock, and the group {} never runs without it; use Linux 5.13 or \
         later with `landlock` in the `lsm=` boot option",
        grant.group
    );
    Ok(abi)
}

impl Place {
    pub fn prepare(paths: &Paths, run: Run<'_>, dedicated: Option<User>) -> Result<Self> {
        let grant = run.grant;
        let user = user_for(grant, dedicated)?;
        let landlock = landlock_for(grant)?;
        let mut scratch = Vec::new();
        let name = format!("heat-config-{}", grant.group);
        let config_dir = if grant.is_tenant() {
            scratch.push(fresh_dir(paths, user)?);
            scratch[0].path().to_owned()
        } else {
            let default = format!("/var/lib/heat-config/{name}");
            paths.env_or(&grant.group.variable("WORKING"), default)
        };
        let outputs_dir = match grant.exec {
            Exec::Host => {
                let default = format!("/var/run/heat-config/{name}");
                paths.env_or(&grant.group.variable("OUTPUTS"), default)
            }
            _ => config_dir.clone(),
        };

        let mut write = [grant.write.as_slice(), std::slice::from_ref(&outputs_dir)].concat();
        // Deepest first, so that only a directory with no grant inside it is made private.
        write.sort_by(|a, b| b.cmp(a));
        write.dedup();
        write.retain(|dir| *dir != config_dir);
        files::create_dir(&config_dir, 0o700)?;
        for dir in &write {
            create_granted(dir, user)?;
        }
        lend(&config_dir, user).context("failed to hand the config dir to the hook's user")?;

        let wall = Wall {
            user,
            // Such a grant is root already, and must be able to replace a service's own files.
            any_owner: write.contains(&"/".into()),
            landlock,
            home: Some(config_dir.clone()),
            read: grant.read.iter().cloned().chain(run.native.map(PathBuf::from)).collect(),
            write,
            // One more, so that a file cut off here shows as over the limit.
            file_size: grant.limits.disk.map(|disk| disk.saturating_add(1)),
            ..Wall::default()
        };
        let mut place = Self { config_dir, outputs_dir, wall, mounts: Vec::new(), scratch };
        place.mount(paths, grant)?;
        Ok(place)
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.mounts.iter().filter(|mount| mount.writable).map(|mount| mount.host.as_path())
    }

    pub fn worker_wall(&self, memory: Option<u64>) -> Wall {
        let read = self.mounts.iter().filter(|mount| !mount.writable);
        // Wasmtime counts the guest's memory, but not what it makes the host buffer.
        let data = memory.map(|bytes| bytes.saturating_add(HOST_MEMORY));
        Wall { read: read.map(|mount| mount.host.clone()).collect(), data, ..self.wall.clone() }
    }

    /// What a hook finds in its WASI environment.
    pub fn hook_environment(&self, paths: &Paths, run: Run<'_>) -> Vec<(String, String)> {
        let shown = |name: &str| run.grant.shows_variable(name);
        let asked = run.manifest.env.iter().chain(&run.grant.env).filter(|name| shown(name));
        let variables = asked.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let mut locations = policy::locations(run.manifest, paths, shown);
        locations.insert("PWD".into(), self.config_dir.clone());
        locations.insert("HEATSHIELD_OUTPUTS_DIR".into(), self.outputs_dir.clone());
        locations.extend(run.native.map(|hook| ("HEATSHIELD_NATIVE_HOOK".into(), hook.into())));
        let locations =
            locations.into_iter().map(|(name, path)| (name, path.display().to_string()));
        let all: std::collections::BTreeMap<String, String> = variables.chain(locations).collect();
        all.into_iter().collect()
    }

    /// Mounts each grant that no other covers, since a guest picks the longest prefix.
    fn mount(&mut self, paths: &Paths, grant: &Grant) -> Result<()> {
        let mut write = self.wall.write.clone();
        write.sort();
        write.insert(0, self.config_dir.clone());
        let mut read = grant.read.clone();
        read.sort();
        let wanted = write.iter().map(|dir| (dir, true)).chain(read.iter().map(|dir| (dir, false)));
        for (path, writable) in wanted {
            let covers =
                |mount: &Mount| mount.host == mount.guest && path.starts_with(&mount.guest);
            if self.mounts.iter().any(covers) {
                continue;
            } else if path.is_dir() {
                self.mounts.push(Mount { host: path.clone(), guest: path.clone(), writable });
            } else if path.is_file() {
                self.mount_copy(paths, path)?;
            }
        }
        Ok(())
    }

    /// WASI grants only directories, so one file is shown in a directory of copies.
    fn mount_copy(&mut self, paths: &Paths, file: &Path) -> Result<()> {
        let found = file.metadata()?;
        let read_bit = self.wall.user.map_or(0o444, |user| match user {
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
                let dir = fresh_dir(paths, None)?;
                let host = dir.path().join("copies");
                fs::create_dir(&host)?;
                fs::set_permissions(&host, Permissions::from_mode(0o755))?;
                self.scratch.push(dir);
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

impl Drop for Place {
    fn drop(&mut self) {
        if self.wall.user.is_some() {
            take_back(&self.config_dir);
        }
    }
}

fn user_for(grant: &Grant, dedicated: Option<User>) -> Result<Option<User>> {
    if let Some(name) = &grant.user {
        return User::named(name).map(Some);
    }
    if grant.is_tenant() {
        let stays_root = dedicated.is_none() && geteuid().is_root();
        ensure!(
            !stays_root,
            "the group {} never runs as root, and this user namespace has no other user",
            grant.group
        );
        return Ok(dedicated);
    }
    let touches_roots_files = grant.exec == Exec::Host || grant.read.len() + grant.write.len() > 0;
    Ok(dedicated.filter(|_| !touches_roots_files))
}
