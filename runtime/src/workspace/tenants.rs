//! The record of each tenant: adding one, finding them, and removing one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{IMAGE, Storage, VOLUME, Wait, directory, ids, image, lock, room, storage_in};
use crate::changes::IdMap;
use crate::files;
use crate::model::Group;
use crate::paths::Paths;

/// Of all that is in a tenant's directory.
const VERSION: u64 = 1;
const RECORD: &str = "tenant.json";
const RUNNING: &str = "running";
/// How the name of a directory starts while a reset removes it. No group's can.
const REMOVED: &str = ".removed-";

/// Every version has these two keys, so that no release gives away the ids of another's tenant.
#[derive(Deserialize, Serialize)]
struct Record {
    version: u64,
    #[serde(default)]
    first_id: u32,
}

#[derive(Clone)]
pub struct Tenant {
    pub group: Group,
    pub ids: IdMap,
    pub(super) dir: PathBuf,
}

/// A tenant counts as running, and cannot be reset, until this is dropped.
pub struct Running {
    pub tenant: Tenant,
    _lock: File,
}

fn home(paths: &Paths) -> PathBuf {
    paths.state("workspaces")
}

pub(super) fn dir_of(group: &Group, paths: &Paths) -> PathBuf {
    home(paths).join(group.as_str())
}

impl Tenant {
    /// Finds the group's tenant for a run, or adds it if there are fewer than `limit`.
    pub fn admit(group: &Group, limit: usize, paths: &Paths) -> Result<Running> {
        files::create_dir(&home(paths), 0o700)?;
        let _all = lock_all(&home(paths))?;
        let known = Self::find(group, paths)?;
        let tenant = known.map_or_else(|| Self::add(group, limit, paths), Ok)?;
        let lock = running_file(&tenant.dir)?;
        lock.lock_shared()?;
        // A workspace notes its own use, once it has been compared with the time of the last.
        if tenant.storage().is_none() {
            tenant.note_use();
        }
        Ok(Running { tenant, _lock: lock })
    }

    pub fn find(group: &Group, paths: &Paths) -> Result<Option<Self>> {
        let dir = dir_of(group, paths);
        let record = read(&dir).with_context(|| {
            format!(
                "{} is damaged or cannot be read; restore it, or start afresh with `heatshield \
                 workspace reset {group}`",
                dir.join(RECORD).display()
            )
        })?;
        let Some(record) = record else { return Ok(None) };
        record.check_version(&dir)?;
        Ok(Some(Self { group: group.clone(), ids: ids::from(record.first_id), dir }))
    }

    /// The groups that are tenants, whether or not their records can be read.
    pub fn groups(paths: &Paths) -> Result<Vec<Group>> {
        let dirs = files::list(&home(paths))?.into_iter().filter(|dir| is_in_use(dir));
        Ok(dirs.filter_map(|dir| dir.file_name()?.to_str()?.parse().ok()).collect())
    }

    fn add(group: &Group, limit: usize, paths: &Paths) -> Result<Self> {
        let others = Self::groups(paths)?;
        check_room(group, others.len(), limit)?;
        // Agents under different roots share the machine's ids, so they start at different ones.
        let name = |group: &Group| format!("{}\n{group}", paths.root().display());
        let in_etc = |file: &str| {
            let files = [Path::new("/etc").join(file), paths.at("/etc").join(file)];
            let bytes = files.map(|file| fs::read(file).unwrap_or_default()).join(&b'\n');
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let mut taken = ids::of_accounts(in_etc);
        for other in &others {
            // A tenant whose record is damaged most likely had its first choice.
            let recorded = read(&dir_of(other, paths)).ok().flatten();
            let recorded = recorded.map(|record| ids::from(record.first_id));
            taken.extend(recorded.or(ids::candidates(&name(other)).next()).map(ids::as_range));
        }
        let ids = ids::first_free(&name(group), &taken).context(
            "no range of 65,536 ids between 1879113728 and 2147352575 is free for a new tenant; \
             narrow the ranges in /etc/subuid and /etc/subgid",
        )?;

        let dir = dir_of(group, paths);
        files::create_dir(&dir, 0o700)?;
        let record = Record { version: VERSION, first_id: ids.base };
        files::write(&dir.join(RECORD), serde_json::to_vec(&record)?, 0o600)?;
        files::sync_parent(&dir)?;
        if others.is_empty() {
            files::sync_parent(&home(paths))?;
        }
        Ok(Self { group: group.clone(), ids, dir })
    }

    /// Copies a tenant into a plan's own state directory, unless it is there or is new.
    pub fn copy_for_plan(group: &Group, limit: usize, real: &Paths, plan: &Paths) -> Result<()> {
        let copy = dir_of(group, plan);
        if is_in_use(&copy) {
            return Ok(());
        }
        let Some(tenant) = Self::find(group, real)? else {
            let all = BTreeSet::from_iter([Self::groups(real)?, Self::groups(plan)?].concat());
            return check_room(group, all.len(), limit);
        };
        files::create_dir(&home(plan), 0o700).and(files::create_dir(&copy, 0o700))?;
        let open = || lock(&tenant.dir, Wait::UnlessRunning(&tenant));
        let _open = tenant.storage().map(|_| open()).transpose()?;
        let copied = match tenant.storage() {
            Some(Storage::Image) => image::copy(&tenant.dir.join(IMAGE), &copy.join(IMAGE)),
            Some(Storage::Directory) => {
                directory::copy(&tenant.dir.join(VOLUME), &copy.join(VOLUME))
            }
            None => Ok(()),
        };
        let copied =
            copied.and_then(|()| Ok(fs::copy(tenant.dir.join(RECORD), copy.join(RECORD))?));
        let copied = copied.inspect_err(|_| _ = files::remove_tree(&copy));
        copied.map(drop).context("failed to copy its workspace for the plan")
    }

    /// Removes all that [`copy_for_plan`](Self::copy_for_plan) and the plan's runs have made.
    pub fn remove_copies(plan: &Paths) -> Result<()> {
        files::remove_tree(&home(plan)).context("failed to remove the plan's workspaces")
    }

    /// Removes a tenant's workspace and frees its ids. After a crash it is either whole or gone.
    pub fn reset(group: &Group, paths: &Paths) -> Result<()> {
        let dir = dir_of(group, paths);
        if !is_in_use(&dir) {
            Self::finish_resets(paths)?;
            bail!("{group} has no workspace; `heatshield workspace list` shows those that exist");
        }
        // A damaged record is what a reset is for, but a newer release's may be of value.
        read(&dir).ok().flatten().map(|record| record.check_version(&dir)).transpose()?;
        let tenant = Self { group: group.clone(), ids: ids::COPY_IDS, dir };
        let _open = lock(&tenant.dir, Wait::UnlessRunning(&tenant))?;
        // The programs of a killed pass must be gone before their ids are free.
        match tenant.storage() {
            Some(Storage::Image) => drop(lock(&tenant.dir.join(IMAGE), Wait::Patiently)?),
            Some(Storage::Directory) => directory::await_unmount(&tenant.dir.join(VOLUME))?,
            None => {}
        }
        let all = lock_all(&home(paths))?;
        ensure!(!is_locked_by_a_run(&tenant.dir), tenant.busy());
        let removed = home(paths).join(format!("{REMOVED}{}", uuid::Uuid::new_v4()));
        (fs::rename(&tenant.dir, &removed).and_then(|()| files::sync_parent(&removed)))
            .with_context(|| format!("failed to remove {}", tenant.dir.display()))?;
        drop(all);
        files::remove_tree(&removed)
            .with_context(|| format!("failed to remove {}", removed.display()))?;
        Self::finish_resets(paths)
    }

    /// Removes what resets that were killed have left.
    fn finish_resets(paths: &Paths) -> Result<()> {
        for dir in files::list(&home(paths))? {
            let name = dir.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(REMOVED) && !files::is_locked(&dir) {
                files::remove_tree(&dir)
                    .with_context(|| format!("failed to remove {}", dir.display()))?;
            }
        }
        Ok(())
    }

    /// `None` if the tenant has ids and no workspace.
    pub fn storage(&self) -> Option<Storage> {
        storage_in(&self.dir)
    }

    pub fn is_running(&self) -> bool {
        // Two that asked at once would take each other for a run.
        let _all = self.dir.parent().map(lock_all);
        is_locked_by_a_run(&self.dir)
    }

    pub(super) fn check_idle(&self) -> Result<()> {
        ensure!(!self.is_running(), self.busy());
        Ok(())
    }

    fn busy(&self) -> String {
        format!(
            "{} is running; wait for its deployment, or end that with `heatshield cancel`",
            self.group
        )
    }

    /// When its last run began.
    pub fn last_use(&self) -> Option<SystemTime> {
        self.dir.join(RUNNING).metadata().and_then(|found| found.modified()).ok()
    }

    pub fn note_use(&self) {
        let _ = running_file(&self.dir).map(|file| file.set_modified(SystemTime::now()));
    }

    /// What the workspace takes of the machine's disk. This needs no lock, and so works during a run.
    pub fn size_on_disk(&self) -> u64 {
        match File::open(self.dir.join(VOLUME)) {
            Ok(volume) => super::Usage::of(&volume, Storage::Directory).bytes,
            Err(_) => room::taken_by_image(&self.dir).unwrap_or(0),
        }
    }
}

impl Record {
    fn check_version(&self, dir: &Path) -> Result<()> {
        ensure!(
            self.version == VERSION,
            "{} is in version {} of the format, and this heatshield knows version {VERSION}; use \
             the release that made it, or move that directory away",
            dir.display(),
            self.version
        );
        Ok(())
    }
}

fn check_room(group: &Group, others: usize, limit: usize) -> Result<()> {
    ensure!(
        others < limit,
        "{group} would be one tenant too many (max_tenants = {limit}); raise `max_tenants` in \
         policy, or remove a tenant with `heatshield workspace reset GROUP`"
    );
    Ok(())
}

/// A crash may leave a directory without a record, and then there is nothing else in it.
fn is_in_use(dir: &Path) -> bool {
    dir.join(RECORD).exists() || storage_in(dir).is_some()
}

fn read(dir: &Path) -> Result<Option<Record>> {
    let record: Record = match fs::read(dir.join(RECORD)) {
        Err(error) if error.kind() == ErrorKind::NotFound && !is_in_use(dir) => return Ok(None),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    ensure!(
        record.version != VERSION || ids::is_tenants(record.first_id),
        "{} is no tenant's first id",
        record.first_id
    );
    Ok(Some(record))
}

fn lock_all(home: &Path) -> Result<File> {
    let locked = File::open(home).and_then(|home| home.lock().map(|()| home));
    locked.with_context(|| format!("failed to lock {}", home.display()))
}

fn running_file(dir: &Path) -> Result<File> {
    let path = dir.join(RUNNING);
    let file = File::options().append(true).create(true).mode(0o600).open(&path);
    file.with_context(|| format!("failed to open {}", path.display()))
}

fn is_locked_by_a_run(dir: &Path) -> bool {
    File::open(dir.join(RUNNING)).is_ok_and(|file| file.try_lock().is_err())
}
