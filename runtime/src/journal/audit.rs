//! What ran for a deployment, with what authority, and what it did with it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::files;
use crate::model::{DeploymentId, Digest};
use crate::policy::Grant;
use crate::supervise::Activity;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Audit {
    /// RFC 3339.
    pub started: String,
    pub duration_ms: u64,
    /// These are absent if the deployment was refused before a hook was found.
    pub source: Option<String>,
    pub digest: Option<Digest>,
    pub signer: Option<String>,
    pub grant: Option<Grant>,
    /// The hook's or the host's word on a failure.
    pub error: Option<String>,
    #[serde(flatten)]
    pub activity: Activity,
}

impl Journal {
    fn audit_path(&self, id: &DeploymentId) -> PathBuf {
        self.logs.join(format!("{id}.audit"))
    }

    /// Atomic but not flushed: no later step relies on it.
    pub fn write_audit(&self, id: &DeploymentId, audit: &Audit) -> Result<()> {
        files::replace(&self.audit_path(id), serde_json::to_vec_pretty(audit)?, 0o600)
    }

    pub fn audit(&self, id: &DeploymentId) -> Option<Audit> {
        serde_json::from_slice(&std::fs::read(self.audit_path(id)).ok()?).ok()
    }
}
