use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use super::listing::Listing;
use super::{Courier, Handover};
use crate::catalog::is_this_binary;
use crate::http::Client;
use crate::journal::Journal;
use crate::paths::{self, Paths};
use crate::policy::Policy;
use crate::settings::Settings;
use crate::signal::Sender;

/// All that a pass reads before it starts.
pub struct Setup {
    pub paths: Paths,
    pub policy: Policy,
    /// Why there is no policy. Every new deployment then fails with this.
    pub policy_error: Option<String>,
    pub client: Client,
    /// Absent if they are unusable, which must not keep a result from Heat.
    settings: Option<Settings>,
    /// With this, Heat is asked before each signal whether it still wants the result.
    pub handover: Option<Handover>,
    /// Whether an agent is there to send what this pass leaves undelivered.
    pub agent_resends: bool,
    /// `HEAT_CONFIG_NOTIFY`: a program that signals in our place.
    pub notify_program: Option<PathBuf>,
}

impl Setup {
    /// For a person, who can mend bad policy and try again.
    pub fn load(paths: &Paths) -> Result<Self> {
        Ok(Self::new(paths, Ok(Policy::load(paths)?), None))
    }

    /// For a pass that nobody watches. Bad policy runs nothing, and Heat is told why.
    pub fn unattended(paths: &Paths) -> Self {
        Self::under(paths, Handover::from_environment())
    }

    /// Like [`unattended`](Self::unattended), for the agent that made `handover`.
    pub fn under(paths: &Paths, handover: Option<Handover>) -> Self {
        Self::new(paths, Policy::load(paths), handover)
    }

    fn new(paths: &Paths, policy: Result<Policy>, handover: Option<Handover>) -> Self {
        let arguments = handover.as_ref().map(|handover| handover.arguments.clone());
        let settings = Settings::load(paths, &arguments.unwrap_or_default()).ok();
        Self {
            paths: paths.clone(),
            policy_error: policy.as_ref().err().map(|error| format!("{error:#}")),
            policy: policy.unwrap_or_default(),
            client: Client::new(settings.iter().flat_map(|set| set.ca_files.clone()).collect()),
            settings,
            agent_resends: handover.as_ref().is_some_and(|handover| handover.resends),
            handover,
            notify_program: paths::from_env("HEAT_CONFIG_NOTIFY")
                .filter(|program| !is_this_binary(program)),
        }
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.settings.as_ref()
    }

    /// An error if policy did not load.
    pub fn check_policy(&self) -> Result<()> {
        match &self.policy_error {
            Some(error) => bail!("nothing runs until the server's policy is mended: {error}"),
            None => Ok(()),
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
            settings: self.settings.clone(),
        }
    }

    pub fn courier(&self) -> Courier {
        Courier {
            journal: Journal::new(&self.paths),
            sender: self.sender(),
            listing: self.handover.clone().map(|handover| Listing::new(&self.paths, handover)),
            notify_program: self.notify_program.clone(),
        }
    }
}
