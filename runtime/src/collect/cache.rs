//! The Python agent's cache: for each key `.json` (the latest), `.json.orig` (the first) and
//! `.json.last` (as of the last command that succeeded). Only a change is written.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::files;
use crate::model::raw::Layout;
use crate::model::{Digest, Raw, document, json};
use crate::settings::{COLLECTORS, Settings};

const LIST: &str = "os_config_files.json";
/// A colon separates the paths in `OS_CONFIG_FILES`.
const NOT_IN_NAMES: &AsciiSet = &CONTROLS.add(b'/').add(b':');

/// Changes whenever a file does.
pub type Stamp = (u64, u64, i64, i64);

pub struct Cache {
    dir: PathBuf,
    backup: PathBuf,
    /// Keys whose latest and last files were equal when they looked like this.
    unchanged: HashMap<String, [Option<Stamp>; 2]>,
    /// What a full disk would not take. Other processes read it through /proc.
    in_memory: HashMap<String, Unstored>,
}

struct Unstored {
    file: File,
    cause: String,
    /// How the key's file on disk looked when it could not be replaced.
    on_disk: Option<Stamp>,
}

/// The changed keys as they were when a command started.
pub struct Snapshot(Vec<(String, Option<Stamp>, Raw)>);

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        let (dir, backup) = (settings.cachedir.clone(), settings.backup_cachedir.clone());
        Self { dir, backup, unchanged: HashMap::new(), in_memory: HashMap::new() }
    }

    /// The file that holds a key's latest data.
    pub fn path(&self, key: &str) -> PathBuf {
        match self.in_memory.get(key) {
            Some(Unstored { file, .. }) => {
                format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
            }
            None => self.on_disk(key, "json"),
        }
    }

    pub fn paths(&self, keys: &[String]) -> Vec<PathBuf> {
        keys.iter().map(|key| self.path(key)).collect()
    }

    /// `extension` is `json`, `json.orig` or `json.last`.
    fn on_disk(&self, key: &str, extension: &str) -> PathBuf {
        self.dir.join(format!("{}.{extension}", encoded(key)))
    }

    pub fn stamp(&self, key: &str) -> Option<Stamp> {
        stamp(&self.path(key))
    }

    pub fn read(&self, key: &str) -> Option<Raw> {
        document::read_raw(&self.path(key)).ok()
    }

    /// The file with the earliest data that a key is known to have had.
    pub fn first(&self, key: &str) -> Option<PathBuf> {
        let files = ["json.orig", "json"].map(|extension| self.on_disk(key, extension));
        files.into_iter().find(|file| document::read_raw(file).is_ok())
    }

    /// A cache's own files, since the directory may hold others.
    pub fn files_in(dir: &Path) -> Vec<PathBuf> {
        let is_own = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let has_copy = |end: &&str| file.with_added_extension(end).exists();
            name == LIST
                || name.starts_with(".draft")
                || name.ends_with(".json.orig")
                || name.ends_with(".json.last")
                || name.strip_suffix(".json").is_some_and(|key| {
                    COLLECTORS.contains(&key) || ["orig", "last"].iter().any(has_copy)
                })
        };
        let all = files::list(dir).unwrap_or_default();
        all.into_iter().filter(|file| file.is_file() && is_own(file)).collect()
    }

    pub fn lock(&self) -> Option<File> {
        files::create_dir(&self.dir, 0o755).ok()?;
        File::open(&self.dir).ok().filter(|dir| dir.lock().is_ok())
    }

    /// Returns the keys, and sets `news` if any differed from what was there.
    pub(super) fn store_all(&mut self, keys: Vec<(String, Raw)>, news: &mut bool) -> Vec<String> {
        // Two local directories may hold one name. The later file is the key's.
        let latest: HashMap<&String, &Raw> = keys.iter().map(|(key, data)| (key, data)).collect();
        for (key, data) in latest {
            let differs = self.read(key).as_ref() != Some(data);
            if differs || self.in_memory.contains_key(key) {
                self.store(key, data, differs);
            }
            *news |= differs;
        }
        keys.into_iter().map(|(key, _)| key).collect()
    }

    fn store(&mut self, key: &str, data: &Raw, differs: bool) {
        let (latest, first) = (self.on_disk(key, "json"), self.on_disk(key, "json.orig"));
        // Zaqar hands a message out once, so the cache is then its only copy.
        let stored = if key == "zaqar" {
            draft(&latest, data).and_then(|draft| files::publish(draft, &latest))
        } else {
            replace(&latest, data)
        };
        let Err(error) = stored else {
            self.in_memory.remove(key);
            if !first.exists() {
                let _ = replace(&first, data);
            }
            return;
        };
        if !self.in_memory.contains_key(key) {
            tracing::warn!("keeping the metadata in memory: {error:#}");
        } else if !differs {
            return;
        }
        let name = latest.file_name().unwrap_or_default();
        if let Ok(memory) = rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC) {
            // The same descriptor again, since a running pass knows it by number.
            let file = self.in_memory.remove(key).map_or(memory.into(), |old| old.file);
            let _ = File::create(format!("/proc/self/fd/{}", file.as_raw_fd()))
                .and_then(|mut file| file.write_all(data.as_str().as_bytes()));
            let (cause, on_disk) = (error.root_cause().to_string(), stamp(&latest));
            self.in_memory.insert(key.into(), Unstored { file, cause, on_disk });
        }
    }

    /// Why some of the metadata is only in memory, if it is.
    pub fn problem(&self) -> Option<String> {
        let cause = self.in_memory.values().map(|unstored| &unstored.cause).min()?;
        let dir = self.dir.display();
        Some(format!(
            "the metadata is only in the agent's memory, since {dir} cannot be written: {cause}"
        ))
    }

    /// Moves what is in memory to the disk, if that takes it now. Its path then changes.
    pub fn store_again(&mut self) {
        let keys = Vec::from_iter(self.in_memory.keys().cloned());
        let _turn = (!keys.is_empty()).then(|| self.lock());
        for key in keys {
            if self.in_memory[&key].on_disk != stamp(&self.on_disk(&key, "json")) {
                // A pass has stored what it polled since, and a message from Zaqar comes only once.
                self.in_memory.remove(&key);
            } else if let Some(data) = self.read(&key) {
                self.store(&key, &data, false);
            }
        }
    }

    /// What differs from `.last`. A damaged `.last` differs.
    pub fn changes(&mut self, keys: &[String]) -> Snapshot {
        let mut changed = Vec::new();
        for key in keys {
            let files = [self.path(key), self.on_disk(key, "json.last")];
            let stamps = files.each_ref().map(|file| stamp(file));
            if self.unchanged.get(key) == Some(&stamps) {
                continue;
            }
            let [latest, last] = files.map(|file| document::read_raw(&file).ok());
            if latest == last && self.on_disk(key, "json.orig").exists() {
                self.unchanged.insert(key.clone(), stamps);
            } else {
                changed.push((key.clone(), stamps[0], latest.unwrap_or_default()));
            }
        }
        Snapshot(changed)
    }

    /// Notes that a command has succeeded on this data.
    pub fn commit(&mut self, snapshot: Snapshot) -> Result<()> {
        for (key, _, data) in &snapshot.0 {
            replace(&self.on_disk(key, "json.last"), data)?;
            if !self.on_disk(key, "json.orig").exists() {
                replace(&self.on_disk(key, "json.orig"), data)?;
            }
        }
        self.commit_in_memory(&snapshot);
        Ok(())
    }

    /// Like [`commit`](Self::commit) for this process only. The next one sees a change again.
    pub fn commit_in_memory(&mut self, snapshot: &Snapshot) {
        for (key, latest, _) in &snapshot.0 {
            let last = stamp(&self.on_disk(key, "json.last"));
            self.unchanged.insert(key.clone(), [*latest, last]);
        }
    }

    /// The files of the last command.
    pub fn last_files(&self) -> Vec<PathBuf> {
        let listed = fs::read(self.dir.join(LIST))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        // A damaged list must not cost a source its last good data.
        let guess = || self.paths(&super::TRANSPORTS.map(String::from));
        listed.unwrap_or_else(|| guess().into_iter().filter(|file| file.exists()).collect())
    }

    pub(super) fn last_list(&self) -> Vec<String> {
        let key = |file: &PathBuf| Some(file.file_stem()?.to_str()?.to_owned());
        self.last_files().iter().filter_map(key).collect()
    }

    /// Writes the list of a command's files.
    pub fn publish(&self, keys: &[String]) -> Result<()> {
        let listed =
            keys.iter().map(|key| self.on_disk(key, "json").to_string_lossy().into_owned());
        let (file, list) = (self.dir.join(LIST), json::spaced(&listed.collect()));
        match fs::read(&file).is_ok_and(|old| old == list.as_bytes()) {
            true => Ok(()),
            false => files::replace(&file, list, 0o600),
        }
    }

    pub fn back_up(&self) -> Result<()> {
        files::create_dir(&self.backup, 0o755)?;
        if self.backup.canonicalize()? == self.dir.canonicalize()? {
            return Ok(());
        }
        for old in files::list(&self.backup)?.iter().filter(|path| path.is_file()) {
            files::remove(old)?;
        }
        for file in files::list(&self.dir)?.iter().filter(|path| path.is_file()) {
            fs::copy(file, self.backup.join(file.strip_prefix(&self.dir)?))?;
        }
        Ok(())
    }
}

impl Snapshot {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The name of the file that holds a key's latest data.
pub fn file_for(key: &str) -> String {
    format!("{}.json", encoded(key))
}

fn encoded(key: &str) -> String {
    let name = utf8_percent_encode(key, NOT_IN_NAMES).to_string();
    if name.len() > 200 { Digest::of(key.as_bytes()).to_string() } else { name }
}

/// Indented, the data can be many times its size, so it goes straight to the file.
fn draft(path: &Path, data: &Raw) -> Result<tempfile::NamedTempFile> {
    let draft = files::draft(path, 0o600)?;
    let fill = || -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, draft.as_file());
        data.write(Layout::Indented, &mut out)?;
        out.flush()
    };
    fill().with_context(|| format!("failed to write {}", path.display()))?;
    Ok(draft)
}

fn replace(path: &Path, data: &Raw) -> Result<()> {
    let renamed = draft(path, data)?.persist(path).map_err(io::Error::from);
    renamed.map(drop).with_context(|| format!("failed to write {}", path.display()))
}

pub fn stamp(file: &Path) -> Option<Stamp> {
    file.metadata().ok().map(|found| (found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
}

/// A cached file's name. One that is kept in memory has the name that it would have on disk.
pub(super) fn file_name(file: &Path) -> String {
    let in_memory = fs::read_link(file).ok().and_then(|target| {
        Some(target.to_str()?.strip_prefix("/memfd:")?.strip_suffix(" (deleted)")?.to_owned())
    });
    in_memory.unwrap_or_else(|| file.file_name().unwrap_or_default().to_string_lossy().into_owned())
}
