//! Machine code by component digest and engine. Loading it is running it, so only we may write here.
//!
//! wasmtime trusts what it loads, so damaged code would crash or misbehave at every run. Each
//! artifact therefore ends in a checksum, which wasmtime ignores, and is made again if that is wrong.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::model::Digest;
use crate::mutex::locked;
use crate::paths::Paths;
use crate::trust::{self, Writers};
use crate::{files, worker};

const KEPT_FILES: usize = 256;
const KEPT_BYTES: u64 = 1 << 30;

pub struct Cache {
    dir: PathBuf,
    engine: OnceCell<String>,
    /// The artifacts that this process has found whole, so that a long list reads each only once.
    verified: RefCell<HashMap<PathBuf, Stamp>>,
}

/// Changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

type Checksum = [u8; 4];

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

impl Cache {
    pub fn new(paths: &Paths) -> Self {
        Self { dir: paths.state("compiled"), engine: OnceCell::new(), verified: RefCell::default() }
    }

    pub fn get_or_make(
        &self,
        digest: &Digest,
        make: impl FnOnce(&File) -> Result<()>,
    ) -> Result<PathBuf> {
        let engine = match self.engine.get() {
            Some(engine) => engine,
            None => {
                let engine = worker::engine_id()?;
                self.engine.get_or_init(|| engine)
            }
        };
        let artifact = self.dir.join(format!("{digest}-{engine}.cwasm"));
        files::create_dir(&self.dir, 0o700)?;
        self.dir.ancestors().take(2).try_for_each(check_private)?;
        let making = lock_for(digest);
        let _alone = making.lock();
        if !self.is_whole(&artifact) {
            let draft = files::draft(&artifact, 0o644)?;
            make(draft.as_file())?;
            append_checksum(draft.as_file(), &artifact)
                .and_then(|()| clear_way(&artifact))
                .with_context(|| format!("failed to write {}", artifact.display()))?;
            files::publish(draft, &artifact)?;
            files::keep_newest(&self.dir, KEPT_FILES, KEPT_BYTES)?;
        }
        check_private(&artifact)?;
        Ok(artifact)
    }

    /// Whatever cannot be read counts as damaged, since making it again may cure that too.
    fn is_whole(&self, artifact: &Path) -> bool {
        let Some(found) = artifact.metadata().ok().filter(Metadata::is_file) else {
            return false;
        };
        let mut verified = self.verified.borrow_mut();
        if verified.get(artifact) == Some(&Stamp::of(&found)) {
            return true;
        }
        let whole = ends_in_checksum(artifact).unwrap_or(false);
        if whole {
            verified.insert(artifact.into(), Stamp::of(&found));
        }
        whole
    }
}

/// Runs that start together need the same hook, and only one of them should compile it.
fn lock_for(digest: &Digest) -> Arc<Mutex<()>> {
    static LOCKS: Mutex<Vec<(Digest, Arc<Mutex<()>>)>> = Mutex::new(Vec::new());
    let mut locks = locked(&LOCKS);
    locks.retain(|(_, lock)| Arc::strong_count(lock) > 1);
    let known = locks.iter().find(|(of, _)| of == digest).map(|(_, lock)| lock.clone());
    known.unwrap_or_else(|| locks.push_mut((*digest, Arc::default())).1.clone())
}

fn append_checksum(draft: &File, artifact: &Path) -> io::Result<()> {
    let size = draft.metadata()?.len();
    draft.write_all_at(&checksum(artifact, draft, size)?, size)
}

fn ends_in_checksum(artifact: &Path) -> io::Result<bool> {
    let file = File::open(artifact)?;
    let mut stored = Checksum::default();
    let size = file.metadata()?.len().saturating_sub(stored.len() as u64);
    file.read_exact_at(&mut stored, size)?;
    Ok(stored == checksum(artifact, &file, size)?)
}

/// Covers the first `size` bytes and the artifact's name, so that another hook's code fails too.
fn checksum(artifact: &Path, mut file: &File, size: u64) -> io::Result<Checksum> {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(artifact.file_name().unwrap_or_default().as_encoded_bytes());
    file.rewind()?;
    let mut code = BufReader::with_capacity(64 << 10, file.take(size));
    while let piece @ [_, ..] = code.fill_buf()? {
        hasher.update(piece);
        let length = piece.len();
        code.consume(length);
    }
    Ok(hasher.finalize().to_le_bytes())
}

/// A rename replaces anything but a directory.
fn clear_way(artifact: &Path) -> io::Result<()> {
    if artifact.is_dir() { fs::remove_dir_all(artifact) } else { Ok(()) }
}

fn check_private(path: &Path) -> Result<()> {
    let opened = trust::open(path, Writers::Agent);
    opened.map(drop).context("refusing to use the cache of compiled hooks, which can be removed")
}
