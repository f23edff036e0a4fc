//! What is true in one schedule: the time, the disk, Heat's list, and all that has really happened.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use heatshield::collect::Source;
use heatshield::delivery::{Clock, Heat, Lists};
use heatshield::http::{self, Error, Kind, StatusCode};
use heatshield::model::{Deployment, DeploymentId, Entry, Outcome};
use heatshield::policy::OnInterrupt;

use super::disk::Files;
use super::threads::Threads;

/// What a process unwinds with when it is killed.
pub struct Killed;

/// One deployment, and what has really become of it.
pub struct Facts {
    pub entry: Entry,
    /// Whether it runs beside others. Its processes then end with its pass.
    pub is_tenant: bool,
    pub is_awaited: bool,
    pub on_interrupt: OnInterrupt,
    pub needs_approval: bool,
    /// Whether `approve` has been tried. One that is killed may have stored the approval.
    pub may_be_approved: bool,
    pub is_listed: bool,
    pub withdrawn_at: Option<Duration>,
    pub starts: u32,
    /// How many starts are right: one, and one more for each reboot that it asked for.
    pub allowed_starts: u32,
    pub was_applied: bool,
    /// Whether its script is running, perhaps with no pass above it.
    pub is_running: bool,
    pub was_cancelled: bool,
    /// Whether a process has had a result for it that the disk would not take.
    pub was_unstored: bool,
    /// Whether a live process has its success in memory, and is still trying to send that.
    pub is_held: bool,
    /// Every result that has reached Heat. The first one is the one that counts.
    pub answers: Vec<Outcome>,
}

pub struct World {
    pub random: fastrand::Rng,
    pub files: Files,
    pub elapsed: Duration,
    pub deployments: Vec<Facts>,
    /// Policy's `parallel`, which is 0 on a server that has no tenants.
    pub slots: usize,
    /// The most tenants' runs that a killed process had under way.
    pub most_killed: usize,
    /// The list in the metadata cache, which is `None` if that is lost or holds no list.
    pub cached: Option<Vec<Entry>>,
    pub last_whole_list: Option<Duration>,
    pub last_failed_poll: Option<Duration>,
    pub heat_is_reliable: bool,
    /// Whether the disk has ever been anything but healthy.
    pub disk_has_failed: bool,
    /// How many more steps the processes take before they are killed.
    pub steps_left: Option<u32>,
    pub is_dead: bool,
    /// What to print if a rule is broken.
    pub history: Vec<String>,
}

#[derive(Clone)]
pub struct Shared {
    world: Arc<Mutex<World>>,
    pub threads: Arc<Threads>,
    began: Instant,
}

impl World {
    pub fn facts(&mut self, id: &DeploymentId) -> &mut Facts {
        self.deployments.iter_mut().find(|facts| facts.entry.id == *id).unwrap()
    }

    pub fn note(&mut self, event: String) {
        self.history.push(format!("{:7.2} {event}", self.elapsed.as_secs_f64()));
    }

    pub fn is_known_withdrawn(&self, id: &DeploymentId) -> bool {
        self.cached.as_ref().is_some_and(|list| list.iter().all(|entry| entry.id != *id))
    }

    /// Whether Heat withdrew it over a second ago, and would have said so if it had been asked.
    pub fn could_know_withdrawn(&mut self, id: &DeploymentId) -> bool {
        let now = self.elapsed;
        let is_old = |time: Duration| now - time > Duration::from_secs(1);
        let heat_answers = self.cached.is_some() && self.last_failed_poll.is_none_or(is_old);
        self.is_known_withdrawn(id)
            || heat_answers && self.facts(id).withdrawn_at.is_some_and(is_old)
    }

    /// A tenant's deployment is about to start: there must be a slot, and it must be next in its group.
    pub fn check_turn(&mut self, id: &DeploymentId) {
        let (is_tenant, kind) = (self.facts(id).is_tenant, self.facts(id).entry.kind.clone());
        if !is_tenant {
            return;
        }
        assert!(self.running_tenants() < self.slots, "{id} started with no slot free");
        let mut of_group = self.deployments.iter().filter(|facts| facts.entry.kind == kind);
        assert!(of_group.clone().all(|facts| !facts.is_running), "{id} runs beside its own tenant");
        let is_first_start = of_group.find(|facts| facts.entry.id == *id).unwrap().starts == 0;
        let is_overtaken = of_group.any(|later| later.starts > 0);
        // An entry whose journal cannot be read is passed over, here as in any list.
        assert!(!(is_first_start && is_overtaken) || self.disk_has_failed, "{id} was overtaken");
    }

    /// A kill at a random step would seldom find every slot taken.
    pub fn maybe_kill_when_full(&mut self) {
        if self.slots > 1 && self.running_tenants() == self.slots && self.chance(3) {
            self.steps_left = Some(0);
        }
    }

    pub fn running_tenants(&self) -> usize {
        self.deployments.iter().filter(|facts| facts.is_tenant && facts.is_running).count()
    }

    fn chance(&mut self, one_in: u8) -> bool {
        !self.heat_is_reliable && self.random.u8(..one_in) == 0
    }

    /// Heat takes a result, and we check at once that it is true.
    fn receive(&mut self, deployment: &Deployment, outcome: &Outcome) {
        let (id, now, disk_has_failed) = (&deployment.id, self.elapsed, self.disk_has_failed);
        let text = outcome.text(Outcome::STDERR);
        self.note(format!("Heat hears of {id}: {:?} {text:?}", outcome.status()));
        assert!(
            !self.is_known_withdrawn(id),
            "a result was sent for {id}, which we knew was replaced"
        );
        let facts = self.facts(id);
        let is_long_gone =
            facts.withdrawn_at.is_some_and(|time| now - time > Duration::from_secs(61));
        assert!(!is_long_gone, "a result was sent for {id}, which was replaced long ago");
        let is_success = outcome.failure_reason(deployment).is_none();
        assert!(!is_success || facts.was_applied, "{id} succeeded without being applied");
        assert!(is_success || !facts.is_held, "{id} failed while its success was at hand");
        let denies = ["did not run", "not started", "refuses"].iter().any(|one| text.contains(one));
        assert!(
            !denies || text.contains("a part of its work") || facts.starts == 0,
            "{id} did run"
        );
        assert!(!facts.is_running || disk_has_failed, "{id} was answered while its script ran");
        let is_consistent = facts.answers.first().is_none_or(|first| first == outcome);
        assert!(
            is_consistent || facts.was_unstored && !is_success,
            "{id} had two different answers"
        );
        facts.answers.push(outcome.clone());
    }
}

impl Shared {
    pub fn new(seed: u64) -> Self {
        let world = World {
            random: fastrand::Rng::with_seed(seed),
            files: Files::default(),
            elapsed: Duration::ZERO,
            deployments: Vec::new(),
            slots: 0,
            most_killed: 0,
            cached: None,
            last_whole_list: None,
            last_failed_poll: None,
            heat_is_reliable: false,
            disk_has_failed: false,
            steps_left: None,
            is_dead: false,
            history: Vec::new(),
        };
        Self { world: Arc::new(world.into()), threads: Arc::default(), began: Instant::now() }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn roll(&self, sides: u32) -> u32 {
        self.world().random.u32(..sides)
    }

    /// A moment at which the processes may be killed. Returns false in the destructors that run
    /// after that, which must do nothing.
    pub fn step(&self) -> bool {
        let mut world = self.world();
        match world.steps_left {
            _ if world.is_dead => return false,
            Some(0) if !std::thread::panicking() => world.is_dead = true,
            _ => {
                world.steps_left = world.steps_left.map(|left| left.saturating_sub(1));
                return true;
            }
        }
        drop(world);
        std::panic::resume_unwind(Box::new(Killed))
    }
}

impl Clock for Shared {
    fn now(&self) -> Instant {
        self.began + self.world().elapsed
    }

    fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.world().elapsed
    }
}

fn status(code: StatusCode) -> Error {
    Error { status: Some(code), ..Error::new(Kind::Status, code.to_string()) }
}

impl Heat for Shared {
    fn poll(&self) -> http::Result<()> {
        self.step();
        let mut world = self.world();
        if world.chance(4) {
            world.last_failed_poll = Some(world.elapsed);
            return Err(status(StatusCode::SERVICE_UNAVAILABLE));
        } else if world.chance(12) {
            world.note("Heat sends metadata with no list".into());
            world.cached = None;
            return Ok(());
        }
        let listed = world.deployments.iter().filter(|facts| facts.is_listed);
        world.cached = Some(listed.map(|facts| facts.entry.clone()).collect());
        world.last_whole_list = Some(world.elapsed);
        Ok(())
    }

    /// Cloud-init's empty list is always there.
    fn lists(&self) -> Arc<Lists> {
        let from_heat = self.world().cached.clone().map(|list| (Source::Heat, list));
        Lists::with_transport([(Source::Boot, Vec::new())].into_iter().chain(from_heat).collect())
            .into()
    }

    fn awaits(&self, deployment: &Deployment) -> bool {
        self.world().facts(&deployment.id).is_awaited
    }

    fn signal(&self, deployment: &Deployment, outcome: &Outcome) -> http::Result<()> {
        self.step();
        let mut world = self.world();
        if world.chance(5) {
            let retry_after = world.random.bool().then_some(Duration::from_secs(3));
            return Err(Error { retry_after, ..status(StatusCode::TOO_MANY_REQUESTS) });
        } else if world.chance(25) {
            return Err(status(StatusCode::NOT_FOUND));
        }
        world.receive(deployment, outcome);
        if world.chance(8) {
            // A proxy has sent the request twice.
            world.receive(deployment, outcome);
        }
        let is_reply_lost = world.chance(5);
        drop(world);
        self.step();
        if is_reply_lost { Err(Error::new(Kind::Timeout, "the reply was lost")) } else { Ok(()) }
    }
}
