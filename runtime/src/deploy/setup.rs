//! All that a pass reads before it starts, and the way to Heat that follows from it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::parallel::{Audience, Runs};
use super::{Flow, Handover, Observer};
use crate::catalog::is_this_binary;
use crate::delivery::{Attempt, Delivery, Listing, RealClock, RealHeat, Verdict};
use crate::http::Client;
use crate::journal::{HeldBy, Journal};
use crate::model::{DeploymentId, Kind};
use crate::paths::{self, Paths};
use crate::policy::{OnInterrupt, Policy};
use crate::settings::Settings;
use crate::signal::Sender;

/// How long a pass with no agent behind it keeps trying, which is as long as the Python agent does.
pub const PATIENCE_ALONE: Duration = Duration::from_secs(370);

/// Clones share the way to Heat, and the results that are on it.
#[derive(Clone)]
pub struct Setup {
    pub paths: Paths,
    pub policy: Policy,
    /// Why there is no policy. Every new deployment then fails with this.
    pub policy_error: Option<String>,
    pub client: Client,
    pub journal: Journal,
    /// Absent if they are unusable, which must not keep a result from Heat.
    settings: Option<Settings>,
    /// With this, Heat is asked before each run and each signal whether it still wants them.
    pub handover: Option<Handover>,
    /// Whether an agent is there to send what this pass leaves undelivered.
    pub agent_resends: bool,
    /// Whether a person has asked for the run, so that it goes ahead whatever Heat lists.
    pub ignores_withdrawals: bool,
    /// What must be repeated to run a deployment that this pass holds for approval.
    pub held_by: HeldBy,
    /// `HEAT_CONFIG_NOTIFY`: a program that signals in our place.
    pub notify_program: Option<PathBuf>,
    way_to_heat: Arc<OnceLock<WayToHeat>>,
    delivery: Arc<OnceLock<Delivery>>,
    began_waiting: OnceLock<Instant>,
    /// The parallel deployments that this process runs itself.
    runs: Arc<OnceLock<Runs>>,
}

type WayToHeat = (Arc<RealHeat>, Option<Arc<Listing>>);

impl Setup {
    /// For a person, who can mend bad policy and try again.
    pub fn load(paths: &Paths) -> Result<Self> {
        Ok(Self { held_by: HeldBy::Person, ..Self::new(paths, Ok(Policy::load(paths)?), None) })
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
            journal: Journal::new(paths),
            settings,
            agent_resends: handover.as_ref().is_some_and(|handover| handover.resends),
            ignores_withdrawals: false,
            held_by: HeldBy::Refresh,
            handover,
            notify_program: paths::from_env("HEAT_CONFIG_NOTIFY")
                .filter(|program| !is_this_binary(program)),
            way_to_heat: Arc::default(),
            delivery: Arc::default(),
            began_waiting: OnceLock::new(),
            runs: Arc::default(),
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

    /// Whether a mistake in policy fails the deployments of this kind.
    pub(super) fn is_policy_broken_for(&self, kind: &Kind) -> bool {
        self.policy_error.is_some()
            || matches!(kind, Kind::Hook(group) if self.policy.table(group).is_err())
    }

    pub fn on_interrupt(&self, kind: &Kind) -> OnInterrupt {
        let Kind::Hook(group) = kind else { return OnInterrupt::default() };
        self.policy.table(group).ok().flatten().map(|rules| rules.on_interrupt).unwrap_or_default()
    }

    pub fn polling_interval(&self) -> Duration {
        self.settings().map_or(Duration::MAX, |settings| settings.polling_interval)
    }

    pub fn sender(&self) -> Sender {
        Sender {
            client: self.client.clone(),
            policy: self.policy.clone(),
            settings: self.settings.clone(),
        }
    }

    fn way_to_heat(&self) -> &WayToHeat {
        self.way_to_heat.get_or_init(|| {
            let heat = RealHeat::new(&self.paths, self.sender(), self.notify_program.clone());
            let Some(agent) = &self.handover else { return (heat.into(), None) };
            let heat =
                heat.polling_as(agent.arguments.clone(), agent.always_merge, agent.files.clone());
            let heat = Arc::new(heat);
            let listing = Listing::new(heat.clone(), Arc::new(RealClock), agent.reached_heat);
            (heat, Some(listing.into()))
        })
    }

    /// How to learn that Heat has withdrawn a deployment. `None` if the list in hand is all there is.
    pub fn withdrawals(&self) -> Option<&Arc<Listing>> {
        self.way_to_heat().1.as_ref().filter(|_| !self.ignores_withdrawals)
    }

    pub fn attempt(&self) -> Attempt {
        let (heat, listing) = self.way_to_heat().clone();
        Attempt { journal: self.journal.clone(), heat, listing, clock: Arc::new(RealClock) }
    }

    pub fn delivery(&self) -> &Delivery {
        self.delivery.get_or_init(|| {
            let attempt = self.attempt();
            Delivery::start(move |pending| attempt.make(pending))
        })
    }

    /// Whether it has been given a result to send.
    pub fn has_delivery(&self) -> bool {
        self.delivery.get().is_some()
    }

    /// Whether an agent sees to the parallel deployments, so that this process need not.
    pub(super) fn agent_serves_queue(&self) -> bool {
        self.handover.as_ref().is_some_and(|agent| agent.serves_queue)
    }

    pub(super) fn runs(&self, audience: Audience) -> &Runs {
        self.runs.get_or_init(|| {
            let theirs = Arc::new(Self { runs: Arc::default(), ..self.clone() });
            Runs::new(audience, move || theirs.clone())
        })
    }

    pub(super) fn has_runs(&self) -> bool {
        self.runs.get().is_some()
    }

    pub(super) fn is_among_runs(&self, id: &DeploymentId) -> bool {
        self.runs.get().is_some_and(|runs| runs.has(id))
    }

    /// Waits for the parallel deployments that this process runs itself. Whoever has had a pass go
    /// down a list calls this, once all else is done.
    pub fn finish_parallel(&self, observer: &mut dyn Observer) -> Flow {
        let Some(runs) = self.runs.get() else { return Flow::Finished };
        let flow = runs.finish(observer);
        self.journal.prune_logs();
        flow
    }

    /// Does in the background what would slow the first signal.
    pub(super) fn warm_up(&self) {
        let client = self.client.clone();
        std::thread::spawn(move || client.warm_up());
    }

    /// On one core, the tidying after a pass would otherwise come before its last signal.
    pub(super) fn give_results_a_head_start(&self) {
        self.delivery.get().inspect(|delivery| delivery.wait_briefly(Duration::from_millis(5)));
    }

    /// Lets the results go out before something else runs. With an agent to fall back on, a signal
    /// that is slow goes on beside that.
    pub fn let_results_out(&self) {
        match self.delivery.get() {
            Some(delivery) if self.agent_resends => {
                delivery.wait_briefly(Duration::from_millis(500))
            }
            _ => self.finish_unattended(),
        }
    }

    /// Waits for the results as long as a pass that nobody watches should, which is only once.
    pub fn finish_unattended(&self) {
        let began = *self.began_waiting.get_or_init(Instant::now);
        let patience = if self.agent_resends { Duration::ZERO } else { PATIENCE_ALONE };
        self.finish_delivery(patience.saturating_sub(began.elapsed()));
    }

    /// Waits up to `patience` for Heat to take what is left. Returns what it has not taken.
    pub fn finish_delivery(&self, patience: Duration) -> Vec<(DeploymentId, Verdict)> {
        self.delivery.get().map(|delivery| delivery.finish(patience)).unwrap_or_default()
    }
}
