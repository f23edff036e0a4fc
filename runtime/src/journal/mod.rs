//! What has run, and what Heat has been told.
//!
//! `deployed/<id>.json` and `<id>.notify.json` are the Python agent's files. We add a marker for
//! unfinished business only, so what that agent left counts as done, and going back is possible.
//!
//! ```text
//!        marker, <id>.json           <id>.notify.json          marker removed
//!  New ────────────────────▶ Started ────────────────▶ Unsent ────────────────▶ Done
//!                             │   ▲
//!                    exit 194 ▼   │ the next pass
//!                           Rebooting
//! ```

mod audit;
mod lock;
pub mod log;
mod reboot;

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use audit::Audit;
pub use lock::Lock;

use crate::files;
use crate::model::{Deployment, DeploymentId, Outcome, document, json};
use crate::paths::Paths;

#[derive(Clone, Debug)]
pub struct Journal {
    deployed: PathBuf,
    old_deployed: PathBuf,
    unfinished: PathBuf,
    logs: PathBuf,
    is_system: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    New,
    /// Running if a pass holds the lock, else interrupted.
    Started,
    Rebooting,
    Unsent(Marker),
    Done,
}

/// A marker's existence is what counts. Its content is detail, and an empty one is all defaults.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Marker {
    pub reboots: u32,
    pub rebooting: bool,
    /// The boot in which the reboot was asked for, unless the root is a moved one.
    pub boot_id: Option<String>,
    /// Why the last attempt to signal failed.
    pub error: Option<String>,
    /// Heat will never take the result, so only `retry` sends it again.
    pub undeliverable: bool,
}

impl Journal {
    /// Touches nothing until [`lock`](Self::lock).
    pub fn new(paths: &Paths) -> Self {
        Self {
            deployed: paths.deployed(),
            old_deployed: paths.old_deployed(),
            unfinished: paths.state("unfinished"),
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

    /// Operators remove `<id>.json` to force another run, so without it nothing else counts.
    pub fn state(&self, id: &DeploymentId) -> State {
        if !self.record_path(id).exists() {
            return State::New;
        }
        match self.marker(id) {
            None => State::Done,
            Some(marker) if self.result_path(id).exists() => State::Unsent(marker),
            Some(marker) if marker.rebooting => State::Rebooting,
            Some(_) => State::Started,
        }
    }

    pub fn marker(&self, id: &DeploymentId) -> Option<Marker> {
        fs::read(self.marker_path(id)).ok().map(|bytes| parse_marker(&bytes))
    }

    /// The ids that have a marker, in order.
    pub fn unfinished(&self) -> Vec<DeploymentId> {
        ids(&self.unfinished, "")
    }

    /// The ids that have started at some time.
    pub fn recorded(&self) -> Vec<DeploymentId> {
        ids(&self.deployed, ".json")
    }

    /// The deployment as it ran. The Python agent may have left the file empty.
    pub fn record(&self, id: &DeploymentId) -> Deployment {
        let document = document::read_json(&self.record_path(id)).unwrap_or_default();
        Deployment { id: id.clone(), ..Deployment::new(document) }
    }

    pub fn result(&self, id: &DeploymentId) -> Result<Outcome> {
        let path = self.result_path(id);
        let result = serde_json::from_value(document::read_json(&path)?);
        result.with_context(|| format!("{} is not a result", path.display()))
    }

    /// Durably notes that a hook is about to run. The marker comes first: a record without one
    /// would read as done.
    pub fn start(&self, deployment: &Deployment, reboots: u32) -> Result<()> {
        let id = &deployment.id;
        let _not_being_sent = self.claim(id);
        files::remove(&self.result_path(id))?;
        // Flushing the record first takes the marker along on most file systems, which makes
        // the marker's own flush free.
        let path = self.record_path(id);
        self.mark(id, &Marker { reboots, ..Marker::default() })?;
        let mut record = files::draft(&path, 0o600)?;
        (record.write_all(json::indented(&deployment.document, 2).as_bytes()))
            .and_then(|()| record.as_file().sync_all())
            .and_then(|()| files::sync_parent(&self.marker_path(id)))
            .and_then(|()| Ok(record.persist(&path)?))
            .and_then(|_| files::sync_parent(&path))
            .with_context(|| format!("failed to write {}", path.display()))
    }

    /// For a deployment that will not run. On a full disk it leaves empty files, which take no space.
    pub fn start_as_far_as_possible(&self, deployment: &Deployment) {
        if self.start(deployment, 0).is_err() {
            let _ = touch(&self.marker_path(&deployment.id))
                .and_then(|()| touch(&self.record_path(&deployment.id)));
        }
    }

    fn mark(&self, id: &DeploymentId, marker: &Marker) -> Result<()> {
        let path = self.marker_path(id);
        if *marker == Marker::default() {
            return touch(&path).with_context(|| format!("failed to write {}", path.display()));
        }
        files::write(&path, serde_json::to_vec(marker)?, 0o600)
    }

    /// Stores a result. Its name reaches the disk with the next [`start`](Self::start), or in
    /// [`claim`](Self::claim), so the pass need not wait for that.
    pub fn finish(&self, id: &DeploymentId, outcome: &Outcome) -> Result<()> {
        let body = json::indented(&Value::Object(outcome.0.clone()), 2);
        files::write_content(&self.result_path(id), body, 0o600)
    }

    /// Leaves an empty result, which takes no space, so that `status` does not call it complete.
    pub fn note_unstored_failure(&self, id: &DeploymentId) {
        let _ = touch(&self.result_path(id));
    }

    /// Nothing is left to do. If a crash undoes this, Heat ignores the second signal.
    pub fn settle(&self, id: &DeploymentId) -> Result<()> {
        files::remove(&self.marker_path(id))
    }

    /// Makes the deployment new again.
    pub fn forget(&self, id: &DeploymentId) -> Result<()> {
        let _not_being_sent = self.claim(id);
        files::remove(&self.record_path(id))?;
        self.settle(id)
    }

    /// Waits until nobody else is sending this result. `None` if there is no marker by then.
    pub fn claim(&self, id: &DeploymentId) -> Option<Claim> {
        let path = self.marker_path(id);
        let file = OpenOptions::new().read(true).write(true).open(&path).ok()?;
        file.lock().ok()?;
        // Heat must not hear a result that a power cut could turn into an interruption.
        let _ = files::sync_parent(&self.result_path(id));
        path.exists().then_some(Claim(file))
    }
}

/// The sole right to send one result.
pub struct Claim(File);

impl Claim {
    /// Notes a failed attempt, in place so that the lock holds. Returns whether it is news.
    pub fn note(&mut self, error: &str, undeliverable: bool) -> bool {
        let mut bytes = Vec::new();
        let _ = self.0.read_to_end(&mut bytes);
        let old = parse_marker(&bytes);
        let new = Marker { error: Some(error.into()), undeliverable, ..old.clone() };
        if new != old {
            let text = serde_json::to_vec(&new).unwrap_or_default();
            let _ = self.0.set_len(0).and(self.0.rewind()).and(self.0.write_all(&text));
        }
        new != old
    }
}

fn parse_marker(bytes: &[u8]) -> Marker {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn touch(path: &Path) -> std::io::Result<()> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path).map(drop)
}

fn ids(dir: &Path, suffix: &str) -> Vec<DeploymentId> {
    let id = |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(suffix)?.parse().ok();
    files::list(dir).unwrap_or_default().iter().filter_map(id).collect()
}
