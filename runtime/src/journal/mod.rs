//! What has run, and what Heat has been told.
//!
//! `deployed/ID.json`, the record, and `deployed/ID.notify.json`, the result, are the Python
//! agent's files. We add a marker for unfinished business only, so what that agent left counts as
//! done, and going back is possible. Whoever changes a deployment's state holds its [`Claim`].
//!
//! ```text
//!       marker, record              result               marker removed
//!  New ────────────────▶ Running ────────────▶ Unsent ──────────────────▶ Done
//!   │                     │   ▲                 ▲  ▲
//!   │   its pass dies, or ▼   │ runs again      │  │
//!   │   it asks to reboot Interrupted, Rebooting┘  │
//!   └──────────────────────────────────────────────┘
//!       refused or cancelled: marker, result, record
//! ```

mod audit;
mod claim;
pub mod disk;
mod hold;
mod lock;
pub mod log;
mod reserve;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use audit::Audit;
pub use claim::{Claim, Stored};
use disk::{Disk, Guard, RealDisk, Wait};
pub use hold::{HeldBy, Hold};
pub use lock::Lock;
use reserve::Slot;

use crate::model::{Deployment, DeploymentId, Outcome, document};
use crate::paths::Paths;
use crate::sandbox::Trace;

#[derive(Clone)]
pub struct Journal {
    disk: Arc<dyn Disk>,
    deployed: PathBuf,
    old_deployed: PathBuf,
    unfinished: PathBuf,
    held: PathBuf,
    reserves: [PathBuf; 2],
    logs: PathBuf,
    is_system: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    New,
    /// It has started, and a live process holds its claim.
    Running,
    /// It has started, and nobody holds its claim.
    Interrupted(Marker),
    Rebooting(Marker),
    Unsent(Marker),
    Done,
    /// The journal cannot be read, for this reason. It must count neither as new nor as done.
    Unknown(String),
}

impl State {
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Unsent(_) | Self::Done)
    }
}

/// A marker's existence is what counts. Its content is detail, and a damaged one is all defaults.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Marker {
    pub reboots: u32,
    pub rebooting: bool,
    /// The boot in which the reboot was asked for, unless the root is a moved one.
    pub boot_id: Option<String>,
    /// How to find the run's host processes.
    pub trace: Option<Trace>,
    /// Why the last attempt to signal failed.
    pub error: Option<String>,
    /// Heat will never take the result, so only `retry` sends it again.
    pub undeliverable: bool,
    /// Heat asked not to be sent the result again before this time.
    pub retry_at: Option<SystemTime>,
    /// How many attempts in a row have met a refusal that an outage may explain, and since when.
    pub refusals: u32,
    pub refused_since: Option<SystemTime>,
}

impl Journal {
    /// Touches nothing until something is asked of it.
    pub fn new(paths: &Paths) -> Self {
        Self::on(Arc::new(RealDisk), paths)
    }

    pub fn on(disk: Arc<dyn Disk>, paths: &Paths) -> Self {
        Self {
            disk,
            deployed: paths.deployed(),
            old_deployed: paths.old_deployed(),
            unfinished: paths.state("unfinished"),
            held: paths.state("held"),
            reserves: [paths.state("reserve"), paths.runtime("reserve")],
            logs: paths.state("logs"),
            is_system: paths.is_system(),
        }
    }

    pub fn record_path(&self, id: &DeploymentId) -> PathBuf {
        self.deployed.join(format!("{id}.json"))
    }

    pub fn result_path(&self, id: &DeploymentId) -> PathBuf {
        self.deployed.join(format!("{id}.notify.json"))
    }

    fn marker_path(&self, id: &DeploymentId) -> PathBuf {
        self.unfinished.join(id.as_str())
    }

    pub fn state(&self, id: &DeploymentId) -> State {
        match self.stored_state(id) {
            // A run that ends between the two looks must not show as interrupted.
            State::Interrupted(_) if self.is_claimed(id) => State::Running,
            State::Interrupted(_) => self.stored_state(id),
            state => state,
        }
    }

    /// The state by the files alone, as it is for whoever holds the claim.
    fn stored_state(&self, id: &DeploymentId) -> State {
        self.read_state(id).unwrap_or_else(|error| {
            State::Unknown(format!("failed to read the journal of {id}: {error}"))
        })
    }

    fn read_state(&self, id: &DeploymentId) -> io::Result<State> {
        match self.slot(id)? {
            Some(Slot::Unsent) => return Ok(State::Unsent(self.marker(id))),
            Some(Slot::Sent) => return Ok(State::Done),
            None => {}
        }
        // Operators remove the record to force another run, so without it nothing else counts.
        if !self.disk.exists(&self.record_path(id))? {
            return Ok(State::New);
        }
        if !self.disk.exists(&self.marker_path(id))? {
            return Ok(State::Done);
        }
        let marker = self.marker(id);
        Ok(if self.disk.exists(&self.result_path(id))? {
            State::Unsent(marker)
        } else if marker.rebooting {
            State::Rebooting(marker)
        } else {
            State::Interrupted(marker)
        })
    }

    fn marker(&self, id: &DeploymentId) -> Marker {
        let bytes = self.disk.read(&self.marker_path(id)).unwrap_or_default();
        // A crash in mid-write may leave the end of a longer marker after this one.
        let mut markers = serde_json::Deserializer::from_slice(&bytes).into_iter();
        markers.next().and_then(Result::ok).unwrap_or_default()
    }

    /// Whether a live process is running the deployment, or recording or sending its result.
    pub fn is_claimed(&self, id: &DeploymentId) -> bool {
        self.disk.is_locked(&self.marker_path(id))
    }

    /// The ids that may have unfinished business, in order.
    pub fn unfinished(&self) -> Vec<DeploymentId> {
        let mut ids = [self.ids_in(&self.unfinished, ""), self.reserved()].concat();
        ids.sort();
        ids.dedup();
        ids
    }

    /// The ids that have started, or been refused, at some time.
    pub fn recorded(&self) -> Vec<DeploymentId> {
        self.ids_in(&self.deployed, ".json")
    }

    fn ids_in(&self, dir: &Path, suffix: &str) -> Vec<DeploymentId> {
        let id = |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(suffix)?.parse().ok();
        let mut ids = Vec::from_iter(self.disk.list(dir).unwrap_or_default().iter().filter_map(id));
        ids.sort();
        ids
    }

    /// The deployment as it ran. The Python agent, or a full disk, may have left the file empty.
    pub fn record(&self, id: &DeploymentId) -> Deployment {
        let document = document::read_json(&self.record_path(id)).unwrap_or_default();
        Deployment { id: id.clone(), ..Deployment::new(document) }
    }

    /// The stored result. It is `None` if there was one, but it could not be stored or has been
    /// damaged. An error means that there is none, or that it cannot be read just now.
    pub fn result(&self, id: &DeploymentId) -> Result<Option<Outcome>> {
        let path = self.result_path(id);
        let read = || {
            if self.slot(id)?.is_some() {
                return Ok(None);
            }
            match self.disk.read(&path) {
                Err(error) if error.kind() == io::ErrorKind::IsADirectory => Ok(None),
                bytes => Ok::<_, io::Error>(serde_json::from_slice(&bytes?).ok()),
            }
        };
        read().with_context(|| format!("failed to read {}", path.display()))
    }

    /// Asks the pass that is running a deployment to cancel it, for as long as the guard is held.
    /// The request is a lock on the record, so that it works on a disk that the run has filled.
    pub fn request_cancel(&self, id: &DeploymentId) -> io::Result<Guard> {
        self.disk.lock(&self.record_path(id), Wait::Yes)
    }

    pub fn is_cancel_requested(&self, id: &DeploymentId) -> bool {
        self.disk.is_locked(&self.record_path(id))
    }
}
