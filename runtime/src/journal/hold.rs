//! Deployments that are held for approval, and their approvals.
//!
//! A hold is a file beside the deployment's state, which stays what it was. Only an intact hold
//! that says so approves anything, so a lost or damaged one merely holds the deployment again.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{Claim, Journal};
use crate::model::{Deployment, DeploymentId, Digest};

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct Hold {
    version: u32,
    /// The content that is held, and so the only content that an approval is for.
    pub digest: Digest,
    pub approved: bool,
    pub held_by: HeldBy,
    /// Whether a person has asked for another run. The earlier one stands until that is approved.
    #[serde(default)]
    pub is_rerun: bool,
    /// No list has it once `apply` has ended.
    deployment: Box<RawValue>,
}

/// What brought a held deployment, and so what runs it once it is approved.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HeldBy {
    /// A pass over the server's own list.
    Refresh,
    /// `apply` or `retry`.
    Person,
}

impl Hold {
    fn new(deployment: &Deployment, held_by: HeldBy) -> Result<Self> {
        let (digest, deployment) = (deployment.digest(), to_raw_value(&deployment.document)?);
        Ok(Self { version: VERSION, digest, approved: false, held_by, is_rerun: false, deployment })
    }

    pub fn deployment(&self, id: &DeploymentId) -> Deployment {
        let document = serde_json::from_str(self.deployment.get()).unwrap_or_default();
        Deployment { id: id.clone(), ..Deployment::new(document) }
    }
}

impl Journal {
    fn hold_path(&self, id: &DeploymentId) -> PathBuf {
        self.held.join(format!("{id}.json"))
    }

    /// The ids that may have a hold, approved or not.
    pub fn holds(&self) -> Vec<DeploymentId> {
        self.ids_in(&self.held, ".json")
    }

    /// The hold under this id, whatever content it is for.
    pub fn hold(&self, id: &DeploymentId) -> Option<Hold> {
        let hold: Hold = serde_json::from_slice(&self.disk.read(&self.hold_path(id)).ok()?).ok()?;
        (hold.version == VERSION).then_some(hold)
    }

    /// The hold of this very content.
    pub fn hold_of(&self, deployment: &Deployment) -> Option<Hold> {
        self.hold(&deployment.id).filter(|hold| hold.digest == deployment.digest())
    }

    /// The hold on another run under this id.
    pub fn held_rerun(&self, id: &DeploymentId) -> Option<Hold> {
        self.hold(id).filter(|hold| hold.is_rerun)
    }

    pub fn is_approved(&self, deployment: &Deployment) -> bool {
        self.hold_of(deployment).is_some_and(|hold| hold.approved)
    }

    /// Whether a pass has held it, and nobody has approved or cancelled it since.
    pub fn is_held(&self, deployment: &Deployment) -> bool {
        self.hold_of(deployment).is_some_and(|hold| !hold.approved)
            && !self.state(&deployment.id).has_ended()
    }
}

impl Claim {
    /// Takes the place of any hold or approval of other content. Returns whether this is news.
    pub fn hold(&self, deployment: &Deployment, held_by: HeldBy) -> Result<bool> {
        // A `retry` does not take a deployment out of Heat's hands.
        if let Some(old) = self.journal.hold_of(deployment)
            && (old.held_by == held_by || held_by == HeldBy::Person)
        {
            return Ok(false);
        }
        self.write_hold(&Hold::new(deployment, held_by)?)?;
        Ok(true)
    }

    pub fn hold_rerun(&self, deployment: &Deployment) -> Result<()> {
        self.write_hold(&Hold { is_rerun: true, ..Hold::new(deployment, HeldBy::Person)? })
    }

    /// Makes the deployment new again, and turns the approved `rerun` into the approval of its run.
    pub fn begin_rerun(self, rerun: Hold) -> Result<()> {
        self.write_hold(&Hold { is_rerun: false, ..rerun })?;
        self.remove_record()
    }

    pub fn approve(&self, hold: Hold) -> Result<()> {
        self.write_hold(&Hold { approved: true, ..hold })
    }

    /// Removes the hold, and with it any approval. A power cut may bring it back.
    pub fn remove_hold(&self) -> io::Result<()> {
        self.remove(&self.journal.hold_path(&self.id)).map(drop)
    }

    pub(super) fn remove_hold_durably(&self) -> io::Result<()> {
        self.remove_hold()?;
        match self.journal.disk.sync(&self.journal.held) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            synced => synced,
        }
    }

    fn write_hold(&self, hold: &Hold) -> Result<()> {
        let (disk, dir) = (&self.journal.disk, &self.journal.held);
        let path = self.journal.hold_path(&self.id);
        let write = || {
            self.check_lock()?;
            disk.create_dir(dir)?;
            self.replace(&path, &serde_json::to_vec(hold)?)?;
            disk.sync(dir)
        };
        write().with_context(|| format!("failed to write {}", path.display()))
    }
}
