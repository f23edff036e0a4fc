//! What the agent tells `status`.
//!
//! A running agent answers on a socket, so that an idle poll writes nothing. A file holds the
//! last word of one that has stopped.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::systemd;
use crate::collect::Health;
use crate::files;
use crate::paths::Paths;
use crate::settings::Arguments;

const DIR: &str = "/var/run/heatshield";

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Word {
    /// Absent if no agent is running.
    pub pid: Option<u32>,
    /// Whether it is starting, or a change waits for its pass or is in it.
    pub busy: bool,
    pub sources: Vec<Health>,
    /// Why the last refresh failed, if it did.
    pub failure: Option<String>,
    /// With these, other commands find the same settings.
    pub arguments: Arguments,
}

#[derive(Clone)]
pub(super) struct Presence {
    paths: Paths,
    word: Arc<Mutex<Word>>,
    polling: Arc<Mutex<()>>,
}

pub fn ask(paths: &Paths) -> Word {
    let live = || {
        let mut socket = UnixStream::connect(socket_in(&File::open(paths.at(DIR)).ok()?)).ok()?;
        let mut bytes = Vec::new();
        socket
            .set_read_timeout(Some(Duration::from_secs(5)))
            .and(socket.read_to_end(&mut bytes))
            .ok()?;
        serde_json::from_slice(&bytes).ok()
    };
    let last = || serde_json::from_slice(&fs::read(paths.state("agent.json")).ok()?).ok();
    live().or_else(last).unwrap_or_default()
}

pub(super) fn save(paths: &Paths, word: &Word) {
    let word = Word { pid: None, busy: false, ..word.clone() };
    let _ = files::create_dir(&paths.state(""), 0o755);
    let _ = files::replace(
        &paths.state("agent.json"),
        serde_json::to_vec(&word).unwrap_or_default(),
        0o600,
    );
}

/// By way of the directory's descriptor, since a socket's path is limited to 107 bytes.
fn socket_in(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/agent.sock", dir.as_raw_fd()).into()
}

impl Presence {
    /// Fails if another agent is running. On a full disk, goes on without the socket.
    pub fn announce(paths: &Paths, word: Word) -> Result<Self> {
        let presence =
            Self { paths: paths.clone(), word: Arc::new(word.into()), polling: Arc::default() };
        let Ok(dir) =
            files::create_dir(&paths.at(DIR), 0o700).and_then(|()| Ok(File::open(paths.at(DIR))?))
        else {
            return Ok(presence);
        };
        // An agent that is being restarted needs a moment to go.
        let alone = patiently(Duration::from_secs(10), || dir.try_lock().ok());
        ensure!(alone.is_some(), "another agent is running; `heatshield status` shows it");
        let _ = fs::remove_file(socket_in(&dir));
        let (listener, word) = (UnixListener::bind(socket_in(&dir)), presence.word.clone());
        thread::spawn(move || {
            let _lock = dir;
            for mut asker in listener.iter().flat_map(UnixListener::incoming).flatten() {
                let text =
                    serde_json::to_vec(&*word.lock().unwrap_or_else(PoisonError::into_inner));
                let _ = asker.write_all(&text.unwrap_or_default());
            }
        });
        Ok(presence)
    }

    pub fn update(&self, new: Word) {
        let mut word = self.word.lock().unwrap_or_else(PoisonError::into_inner);
        let standing = |all: &[Health]| {
            Vec::from_iter(all.iter().map(|one| (one.name.clone(), one.error.clone())))
        };
        let changed =
            standing(&word.sources) != standing(&new.sources) || word.failure != new.failure;
        if changed {
            save(&self.paths, &new);
        }
        if changed || word.busy != new.busy {
            systemd::status(&new.sources, new.busy);
        }
        *word = new;
    }

    /// Holds off [`exit`](Self::exit) for a while: a message popped from Zaqar must reach the cache.
    pub fn undisturbed<T>(&self, poll: impl FnOnce() -> T) -> T {
        let _polling = self.polling.lock();
        poll()
    }

    pub fn exit(&self) -> ! {
        let _quiet = patiently(Duration::from_secs(2), || self.polling.try_lock().ok());
        save(&self.paths, &self.word.lock().unwrap_or_else(PoisonError::into_inner));
        std::process::exit(0)
    }
}

fn patiently<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const STEP: Duration = Duration::from_millis(20);
    (0..limit.div_duration_f32(STEP) as u32).find_map(|_| {
        attempt().or_else(|| {
            thread::sleep(STEP);
            None
        })
    })
}
