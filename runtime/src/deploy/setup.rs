use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Courier;
use crate::catalog::is_this_binary;
use crate::http::Client;
use crate::journal::Journal;
use crate::paths::{self, Paths};
use crate::policy::Policy;
use crate::signal::{OwnCredentials, Sender};

/// All that a pass reads before it starts.
pub struct Setup {
    pub paths: Paths,
    pub policy: Policy,
    /// Why there is no policy. Every new deployment then fails with this.
    pub policy_error: Option<String>,
    pub client: Client,
    /// Whether an agent is there to send what this pass leaves undelivered.
    pub agent_resends: bool,
    /// `HEAT_CONFIG_NOTIFY`: a program that signals in our place.
    pub notify_program: Option<PathBuf>,
}

impl Setup {
    /// For a person, who can mend bad policy and try again.
    pub fn load(paths: &Paths) -> Result<Self> {
        Ok(Self::new(paths, Policy::load(paths)?, None))
    }

    /// For a pass that nobody watches. Bad policy runs nothing, and Heat is told why.
    pub fn unattended(paths: &Paths) -> Self {
        match Policy::load(paths) {
            Ok(policy) => Self::new(paths, policy, None),
            Err(error) => Self::new(paths, Policy::default(), Some(format!("{error:#}"))),
        }
    }

    fn new(paths: &Paths, policy: Policy, policy_error: Option<String>) -> Self {
        let notify_program =
            paths::from_env("HEAT_CONFIG_NOTIFY").filter(|program| !is_this_binary(program));
        Self {
            paths: paths.clone(),
            policy,
            policy_error,
            client: Client::new(Vec::new()),
            agent_resends: false,
            notify_program,
        }
    }

    /// How long an unattended pass waits for Heat to take its results.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(if self.agent_resends { 0 } else { 370 })
    }

    pub fn sender(&self) -> Sender {
        Sender {
            client: self.client.clone(),
            policy: self.policy.clone(),
            own: OwnCredentials::default(),
            interface: "public".into(),
        }
    }

    pub fn courier(&self) -> Courier {
        Courier {
            journal: Journal::new(&self.paths),
            sender: self.sender(),
            listing: None,
            notify_program: self.notify_program.clone(),
        }
    }
}
