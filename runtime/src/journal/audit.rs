//! What ran for a deployment, with what authority, and what it did with it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::files;
use crate::model::{DeploymentId, Digest, Exec};
use crate::policy::{Grant, SandboxSpec};
use crate::run::Activity;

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
    /// The key that signed the deployment, and its file. `signer` signed the hook.
    pub signed_by: Option<String>,
    pub grant: Option<Grant>,
    /// The sandbox that the run was given. Its grant is also above, where readers expect it.
    pub spec: Option<SandboxSpec>,
    /// The walls that were not in force, each as a sentence.
    pub missing_walls: Vec<String>,
    /// What the run may have done or been refused without it showing here, each as a sentence.
    pub unrecorded: Vec<String>,
    /// The hook's or the host's word on a failure.
    pub error: Option<String>,
    #[serde(flatten)]
    pub activity: Activity,
}

impl Audit {
    /// For a deployment that was answered without running its hook.
    pub fn of_refusal(message: &str) -> Self {
        Self { started: crate::log::now(), error: Some(message.into()), ..Self::default() }
    }

    pub fn of_run(spec: &SandboxSpec, activity: Activity) -> Self {
        let mut missing_walls = spec.missing_walls.clone();
        if activity.landlock_abi < spec.landlock_abi {
            missing_walls.push("the kernel enforced only a part of Landlock".into());
        }
        if activity.limited_by != spec.limited_by {
            missing_walls.push("the run got no cgroup, so it had only polling and no `cpu`".into());
        }
        let of_programs = match spec.grant.exec {
            _ if activity.programs.is_empty() => None,
            Exec::Host => Some("what its programs did is not recorded"),
            _ => Some("the kernel's refusals of what its programs tried are not recorded"),
        };
        let of_lists = activity.is_partial.then_some("entries past the 32nd are not recorded");
        let unrecorded = of_programs.into_iter().chain(of_lists).map(String::from).collect();
        let (grant, spec) = (Some(spec.grant.clone()), Some(spec.clone()));
        Self { grant, spec, missing_walls, unrecorded, activity, ..Self::default() }
    }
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
