//! What is stored of one deployment's changes: a directory named `SEQUENCE-ID`.
//!
//! | File | Holds |
//! |---|---|
//! | `N.json` | Batch N. It is on disk before its first step is taken, and goes when all are reverted |
//! | `N.STEP` | A slot, where the record's own file system is the store |
//! | `displaced-N.STEP-PATH` | A slot in which a rollback found someone else's writes |
//! | `notes.json` | The stores on other file systems, and the units' earlier states |
//! | `result.json` | The deployment's result. Writing it is what commits |
//! | `texts`, `size` | New text for `diff`, and the bytes that the whole record takes |

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Stores};
use super::dir::{Dir, Flush, Stat, Volume, if_present, split};
use super::displaced::is_displaced;
use super::node::{Bytes, Shown};
use super::units::Units;
use crate::files;
use crate::model::{DeploymentId, Outcome};

/// Of the files' format. A release that meets a later one leaves the record alone.
pub const VERSION: u32 = 1;
/// The directory at the top of another file system that holds its stores.
pub const STORE_NAME: &str = ".heatshield-changes";
const FILE_LIMIT: u64 = 2 << 30;

pub struct Record {
    pub dir: PathBuf,
    pub notes: Notes,
    /// The record's own directory comes first.
    stores: Vec<Option<Dir>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Notes {
    version: u32,
    stores: Vec<Store>,
    pub units: Units,
}

#[derive(Deserialize, Serialize)]
struct Store {
    path: Bytes,
    /// It goes with a reboot, and so do the files that were changed there.
    is_in_memory: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Committed {
    version: u32,
    /// `None` if the run asked for a reboot, after which it runs again.
    pub outcome: Option<Outcome>,
}

/// The two parts of a record's name.
pub fn parse_name(dir: &Path) -> Option<(u64, DeploymentId)> {
    let (sequence, id) = dir.file_name()?.to_str()?.split_once('-')?;
    Some((sequence.parse().ok()?, id.parse().ok()?))
}

impl Record {
    pub fn create(dir: PathBuf) -> Result<Self> {
        files::create_dir(&dir, 0o700)?;
        let stores = vec![Some(without_default_acl(Dir::open_trusted(&dir)?))];
        Ok(Self { dir, notes: Notes::default(), stores })
    }

    pub fn open(dir: PathBuf) -> Result<Self> {
        let notes: Notes = read(&dir.join("notes.json"))?.unwrap_or_default();
        let mut stores = vec![Some(Dir::open_trusted(&dir)?)];
        for store in &notes.stores {
            let path = store.path.as_path();
            let opened = if_present(Dir::open(path)).and_then(|dir| dir.map(ours).transpose());
            stores.push(opened.with_context(|| format!("failed to open {}", Shown(path)))?);
        }
        Ok(Self { dir, notes, stores })
    }

    pub fn stores(&self) -> &Stores {
        &self.stores
    }

    /// Fails if a batch's originals are out of reach for now.
    pub fn require_stores(&self, batch: &Batch) -> Result<()> {
        for (index, store) in self.notes.stores.iter().enumerate() {
            let is_used = || batch.steps.iter().any(|step| step.store == Some(index + 1));
            ensure!(
                self.stores[index + 1].is_some() || store.is_in_memory || !is_used(),
                "the originals in {} are missing; mount that file system",
                Shown(store.path.as_path())
            );
        }
        Ok(())
    }

    /// The index of the store from which a rename reaches `dir`. It is made if there is none.
    pub fn store_for(&mut self, dir: &Path, volume: Volume) -> Result<usize> {
        let is_there = |dir: &Dir| Stat::of(dir).is_ok_and(|stat| stat.volume == volume);
        if let Some(index) = self.stores.iter().position(|one| one.as_ref().is_some_and(is_there)) {
            return Ok(index);
        }
        let above = dir
            .ancestors()
            .map_while(|path| Dir::open(path).ok().filter(is_there).map(|opened| (path, opened)));
        let (top, opened) = above.last().with_context(|| format!("{} has moved", Shown(dir)))?;
        let name = split(&self.dir).1.to_owned();
        let path = top.join(STORE_NAME).join(&name);
        let is_in_memory =
            i128::from(rustix::fs::fstatfs(&opened)?.f_type) == libc::TMPFS_MAGIC.into();
        // It is noted first, so that a crash leaves nothing which recovery does not know of.
        self.notes.stores.push(Store { path: path.as_path().into(), is_in_memory });
        self.stores.push(None);
        self.save_notes()?;
        let create = || -> io::Result<Dir> {
            let all = match opened.create_dir(OsStr::new(STORE_NAME)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    opened.dir(STORE_NAME)
                }
                made => made,
            };
            let all = ours(all?)?;
            let store = without_default_acl(all.create_dir(&name)?);
            opened.sync().and(all.sync()).map(|()| store)
        };
        let store = create().with_context(|| format!("failed to create {}", Shown(&path)))?;
        let index = self.stores.len() - 1;
        self.stores[index] = Some(store);
        Ok(index)
    }

    pub fn save_notes(&mut self) -> Result<()> {
        self.notes.version = VERSION;
        files::write(&self.dir.join("notes.json"), serde_json::to_vec(&self.notes)?, 0o600)?;
        Ok(files::sync_parent(&self.dir)?)
    }

    pub fn texts(&self) -> Result<File> {
        let path = self.dir.join("texts");
        let opened =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        opened.with_context(|| format!("failed to open {}", path.display()))
    }

    fn batch_path(&self, number: usize) -> PathBuf {
        self.dir.join(format!("{number}.json"))
    }

    pub fn batch_count(&self) -> usize {
        (0..).take_while(|number| self.batch_path(*number).exists()).count()
    }

    pub fn batches(&self) -> Result<Vec<Batch>> {
        (0..).map_while(|number| read(&self.batch_path(number)).transpose()).collect()
    }

    /// Stores the intent. An empty slot means that its step was taken, so the slots reach the disk,
    /// with `flush`, before the batch has its name.
    pub fn add_batch(&self, batch: &Batch, mut flush: Flush) -> Result<()> {
        let path = self.batch_path(batch.number);
        let mut draft = files::draft(&path, 0o600)?;
        let text = serde_json::to_vec(batch)?;
        ensure!(text.len() as u64 <= FILE_LIMIT, "the changes are too many; split the deployment");
        let write = || -> io::Result<()> {
            draft.write_all(&text)?;
            flush.add(draft.as_file().try_clone()?)?;
            for store in self.stores.iter().flatten() {
                flush.add(store.dir(".")?.into_file())?;
            }
            flush.add(File::open(split(&self.dir).0)?)?;
            flush.wait()?;
            draft.persist(&path)?;
            files::sync_parent(&path)
        };
        write().with_context(|| format!("failed to write {}", path.display()))
    }

    /// A batch that is reverted must be gone before an earlier one is, as they may share paths.
    pub fn remove_batch(&self, batch: &Batch) -> Result<()> {
        let path = self.batch_path(batch.number);
        files::remove(&path)?;
        Ok(files::sync_parent(&path)?)
    }

    pub fn commit(&self, outcome: Option<Outcome>, size: u64) -> Result<()> {
        let own = (0..self.batch_count()).map(|number| self.batch_path(number));
        let own = own.chain([self.dir.join("texts")]).filter_map(|file| file.metadata().ok());
        let size = size + own.map(|file| file.len()).sum::<u64>();
        let path = self.dir.join("size");
        fs::write(&path, size.to_string())
            .with_context(|| format!("failed to write {}", path.display()))?;
        let committed = serde_json::to_vec(&Committed { version: VERSION, outcome })?;
        files::write(&self.dir.join("result.json"), committed, 0o600)
    }

    /// Takes back a commit that failed, and so may or may not have reached the disk.
    pub fn retract(&self) -> Result<()> {
        let path = self.dir.join("result.json");
        if path.exists() {
            files::remove(&path)?;
            files::sync_parent(&path)?;
        }
        Ok(())
    }

    pub fn committed(&self) -> Result<Option<Committed>> {
        read(&self.dir.join("result.json"))
    }

    /// The stores that are within reach, each with its path.
    fn located_stores(&self) -> impl Iterator<Item = (&Path, &Dir)> {
        let others = self.notes.stores.iter().map(|store| store.path.as_path());
        let paths = [self.dir.as_path()].into_iter().chain(others);
        paths.zip(&self.stores).filter_map(|(path, store)| Some((path, store.as_ref()?)))
    }

    /// Where the slots are that a rollback has set aside.
    pub fn displaced(&self) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for (path, store) in self.located_stores() {
            let names = store.names().with_context(|| format!("failed to list {}", Shown(path)))?;
            found
                .extend(names.iter().filter(|name| is_displaced(name)).map(|name| path.join(name)));
        }
        Ok(found)
    }

    /// The notes stay too, since they name the stores on other file systems.
    pub fn remove_all_but_displaced(&self) -> Result<()> {
        for (path, store) in self.located_stores() {
            let remove = || -> io::Result<()> {
                let mut names = store.names()?;
                names.retain(|name| !is_displaced(name) && name != "notes.json");
                names.iter().try_for_each(|name| store.remove_all(name))
            };
            remove().with_context(|| format!("failed to clear {}", Shown(path)))?;
        }
        Ok(())
    }

    /// Removes the record and its stores.
    pub fn remove(self) -> Result<()> {
        for store in &self.notes.stores {
            let (all, name) = split(store.path.as_path());
            let remove = || -> io::Result<()> {
                if let Some(dir) = if_present(Dir::open(all))? {
                    ours(dir)?.remove_all(name)?;
                    // It stays while it holds other deployments' stores.
                    let _ = fs::remove_dir(all);
                }
                Ok(())
            };
            remove()
                .with_context(|| format!("failed to remove {}", Shown(store.path.as_path())))?;
        }
        let (parent, name) = split(&self.dir);
        let removed = Dir::open_trusted(parent).and_then(|parent| parent.remove_all(name));
        removed.with_context(|| format!("failed to remove {}", self.dir.display()))
    }
}

/// The top of a file system may be a user's, who could put a directory of their own in our place.
fn ours(dir: Dir) -> io::Result<Dir> {
    let stat = Stat::of(&dir)?;
    if stat.uid != rustix::process::geteuid().as_raw() || stat.mode & 0o077 != 0 {
        return Err(io::Error::other("another user has access to it; move it away"));
    }
    Ok(dir)
}

/// Staged files would inherit it.
fn without_default_acl(dir: Dir) -> Dir {
    let _ = rustix::fs::fremovexattr(&dir, "system.posix_acl_default");
    dir
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    if !path.try_exists().with_context(|| format!("failed to read {}", path.display()))? {
        return Ok(None);
    }
    let bytes = files::read(path, FILE_LIMIT)?;
    let damaged = || format!("{} is damaged", path.display());
    let Versioned { version } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(version <= VERSION, "{} is from a later heatshield; upgrade to it", path.display());
    serde_json::from_slice(&bytes).with_context(damaged)
}
