//! What the agent tells `status`, and how other commands wake it.
//!
//! A running agent answers on a socket, so that an idle poll writes nothing. A file holds the
//! last status of one that has stopped.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::systemd;
use crate::collect::Health;
use crate::files;
use crate::mutex::locked;
use crate::paths::Paths;
use crate::settings::Arguments;

const STATUS: &str = "agent.sock";

/// What other processes tell an agent, each by connecting to a socket of its own.
#[derive(Clone, Copy)]
pub enum Call {
    /// There may be work for a pass.
    Wake,
    /// A parallel deployment has ended, so the stack may move.
    Signalled,
}

impl Call {
    fn socket(self) -> &'static str {
        match self {
            Self::Wake => "wake.sock",
            Self::Signalled => "signalled.sock",
        }
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AgentStatus {
    /// Absent if no agent is running.
    pub pid: Option<u32>,
    /// Whether it is starting, or a change waits for its pass or is in it.
    pub busy: bool,
    pub awaits_cloud_init: bool,
    /// Why it can get no deployments at all, if it cannot.
    pub obstacle: Option<String>,
    pub sources: Vec<Health>,
    /// Why the last refresh failed, if it did.
    pub failure: Option<String>,
    /// Why the cache on disk is behind, if it is.
    pub cache_problem: Option<String>,
    /// Where the metadata is meanwhile. These paths end with the agent.
    pub files: Option<Vec<PathBuf>>,
    /// Whether it made single rounds and ended as it was meant to, unlike a daemon that is gone.
    pub finished_its_rounds: bool,
    /// With these, other commands find the same settings.
    pub arguments: Arguments,
}

#[derive(Clone)]
pub(super) struct StatusSocket {
    paths: Paths,
    status: Arc<Mutex<AgentStatus>>,
    polling: Arc<Mutex<()>>,
}

pub fn ask(paths: &Paths) -> AgentStatus {
    let live = || {
        let mut bytes = Vec::new();
        connect(paths, STATUS)?.read_to_end(&mut bytes).ok()?;
        serde_json::from_slice(&bytes).ok()
    };
    let last = || serde_json::from_slice(&fs::read(paths.state("agent.json")).ok()?).ok();
    live().or_else(last).unwrap_or_default()
}

/// Has a running agent look for work now, and not at its next poll. Returns whether there is one.
pub fn wake(paths: &Paths) -> bool {
    // The agent hangs up when it has heard, which a slow poll may delay.
    let socket = connect(paths, Call::Wake.socket());
    socket.map(|mut socket| socket.read_to_end(&mut Vec::new())).is_some()
}

/// Tells a running agent, and does not wait for it to hear.
pub(super) fn notify(paths: &Paths, call: Call) {
    connect(paths, call.socket());
}

fn connect(paths: &Paths, name: &str) -> Option<UnixStream> {
    let socket =
        UnixStream::connect(socket_in(&File::open(paths.runtime_dir()).ok()?, name)).ok()?;
    socket.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    Some(socket)
}

fn listen(dir: &File, name: &str) -> std::io::Result<UnixListener> {
    let _ = fs::remove_file(socket_in(dir, name));
    UnixListener::bind(socket_in(dir, name))
}

pub(super) fn save(paths: &Paths, status: &AgentStatus) {
    let status = AgentStatus {
        pid: None,
        busy: false,
        awaits_cloud_init: false,
        files: None,
        ..status.clone()
    };
    let _ = files::create_dir(&paths.state(""), 0o755);
    let _ = files::replace(
        &paths.state("agent.json"),
        serde_json::to_vec(&status).unwrap_or_default(),
        0o600,
    );
}

/// By way of the directory's descriptor, since a socket's path is limited to 107 bytes.
fn socket_in(dir: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()).into()
}

impl StatusSocket {
    /// Fails if another agent is running. On a full disk, goes on without the socket.
    pub fn announce(paths: &Paths, status: AgentStatus) -> Result<Self> {
        let socket =
            Self { paths: paths.clone(), status: Arc::new(status.into()), polling: Arc::default() };
        let Ok(dir) = files::create_dir(&paths.runtime_dir(), 0o700)
            .and_then(|()| Ok(File::open(paths.runtime_dir())?))
        else {
            return Ok(socket);
        };
        // An agent that is being restarted needs a moment to go.
        let alone = retry_for(Duration::from_secs(10), || dir.try_lock().ok());
        ensure!(alone.is_some(), "another agent is running; `heatshield status` shows it");
        // If this agent is killed, the status that an earlier one left must not stand for it.
        if ask(paths).finished_its_rounds {
            save(paths, &AgentStatus::default());
        }
        let (listener, status) = (listen(&dir, STATUS), socket.status.clone());
        thread::spawn(move || {
            let _lock = dir;
            for mut client in listener.iter().flat_map(UnixListener::incoming).flatten() {
                let text = serde_json::to_vec(&*locked(&status));
                let _ = client.write_all(&text.unwrap_or_default());
            }
        });
        Ok(socket)
    }

    /// Hands over each caller. Without the socket, the next poll finds the work.
    pub fn on(&self, call: Call, called: impl Fn(UnixStream) + Send + 'static) {
        let dir = File::open(self.paths.runtime_dir());
        if let Ok(listener) = dir.and_then(|dir| listen(&dir, call.socket())) {
            thread::spawn(move || listener.incoming().flatten().for_each(called));
        }
    }

    pub fn update(&self, new: AgentStatus) {
        let mut status = locked(&self.status);
        let errors = |all: &[Health]| {
            Vec::from_iter(all.iter().map(|one| (one.name.clone(), one.error.clone())))
        };
        let changed = errors(&status.sources) != errors(&new.sources)
            || status.failure != new.failure
            || status.obstacle != new.obstacle
            || status.cache_problem != new.cache_problem;
        if changed {
            save(&self.paths, &new);
        }
        if changed || status.busy != new.busy || status.awaits_cloud_init != new.awaits_cloud_init {
            systemd::status(&new);
        }
        *status = new;
    }

    /// Holds off [`exit`](Self::exit) for a while: a message popped from Zaqar must reach the cache.
    pub fn hold_off_exit<T>(&self, poll: impl FnOnce() -> T) -> T {
        let _polling = self.polling.lock();
        poll()
    }

    pub fn exit(&self) -> ! {
        let _quiet = retry_for(Duration::from_secs(2), || self.polling.try_lock().ok());
        save(&self.paths, &locked(&self.status));
        std::process::exit(0)
    }
}

fn retry_for<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const STEP: Duration = Duration::from_millis(20);
    (0..limit.div_duration_f32(STEP) as u32).find_map(|_| {
        attempt().or_else(|| {
            thread::sleep(STEP);
            None
        })
    })
}
