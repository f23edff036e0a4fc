//! The parallel pass: the process that runs what passes have put in the [`Queue`]. The agent starts
//! it when there is work, and it exits when there is none, so an idle tenant costs nothing.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use tracing::Level;

use super::daemon::Event;
use super::status_socket::{self, Call};
use super::{adoption, command, held};
use crate::collect::{self, Stamp};
use crate::deploy::parallel::{Audience, Place, Queue, Runs};
use crate::deploy::{Flow, Handover, Setup};
use crate::journal::Journal;
use crate::log;
use crate::model::{DeploymentId, Entry, Kind};
use crate::mutex::locked;
use crate::paths::{Paths, THIS_BINARY};
use crate::policy::Policy;
use crate::run::stop;

/// How often a group is looked at that has stopped at a hold, or at a journal that took nothing.
const HELD_POLL: Duration = Duration::from_millis(500);
const SUSPENDED_POLL: Duration = Duration::from_secs(10);
/// The logs are held to their bound no more often than this while runs go on.
const PRUNING: Duration = Duration::from_secs(5);

/// The agent's side.
pub struct Starter {
    paths: Paths,
    queue: Queue,
    /// How many that this agent started are still there. All but one only send their last results.
    pub running: usize,
    /// What was queued at the last look. The same again gets a process only at the pace of polls.
    seen: Vec<Place>,
}

impl Starter {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), queue: Queue::new(paths), running: 0, seen: Vec::new() }
    }

    /// Lets the next look start a process even if the queue is as it was.
    pub fn forget(&mut self) {
        self.seen.clear();
    }

    /// `since` is when the agent started.
    pub fn start_if_due(
        &mut self,
        handover: &Handover,
        since: SystemTime,
        events: &Sender<Event>,
    ) -> Result<()> {
        // Before its first round, the agent cannot tell the process what Heat lists.
        if handover.files.is_empty() || self.queue.is_served() {
            return Ok(());
        }
        let places = self.queue.places();
        let is_due = places != self.seen
            && self.has_work(&places)
            && !Journal::new(&self.paths).awaits_reboot(since);
        self.seen = places;
        if !is_due {
            return Ok(());
        }
        let mut command = Command::new(THIS_BINARY);
        // With the lock taken here, there is no moment in which the queue looks abandoned.
        command.arg0("heatshield").arg("__parallel").stdin(self.queue.lock()?);
        let handover = Handover { decisions: None, ..handover.clone() };
        let attachments = command::detach(&mut command, &self.paths, &handover)?;
        let mut child = command.spawn().context("failed to start the parallel pass")?;
        let events = events.clone();
        self.running += 1;
        thread::spawn(move || {
            if let Some(status) = child.wait().ok().filter(|status| !status.success()) {
                tracing::error!("the parallel pass failed ({status})");
            }
            drop(attachments);
            events.send(Event::ParallelPassEnded)
        });
        Ok(())
    }

    /// Whether some group's first deployment waits for no person.
    fn has_work(&self, places: &[Place]) -> bool {
        let (journal, mut groups) = (Journal::new(&self.paths), HashSet::new());
        places.iter().any(|place| match self.queue.read(place) {
            Some(entry @ Entry { kind: Kind::Hook(_), .. }) => {
                groups.insert(entry.kind.clone()) && !is_held(&entry, &self.paths, &journal)
            }
            _ => true,
        })
    }
}

fn is_held(entry: &Entry, paths: &Paths, journal: &Journal) -> bool {
    journal.hold(&entry.id).is_some()
        && held::waits(entry, journal, held::usable_policy(paths).as_ref())
}

/// The process itself. Its stdin is the queue's lock.
pub fn main() -> Result<()> {
    let lock = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    log::start(Level::INFO);
    stop::on_signals()?;
    let paths = Paths::new(None, None)?;
    let (queue, journal) = (Queue::new(&paths), Journal::new(&paths));
    let setups = Arc::new(Setups::new(&paths));
    let runs = Runs::new(Audience::Log, {
        let setups = setups.clone();
        move || setups.current()
    });

    let mut taken: HashMap<DeploymentId, Place> = HashMap::new();
    let (mut for_holds, mut for_journal) = (Timer::new(HELD_POLL), Timer::new(SUSPENDED_POLL));
    let mut for_logs = Timer::new(PRUNING);
    loop {
        let new = take_new(&queue, &mut taken);
        let (looks_at_holds, tries_again) = (for_holds.is_due(), for_journal.is_due());
        runs.update(|schedule| {
            new.into_iter().for_each(|entry| schedule.push(entry));
            schedule.resume(|entry, flow| match flow {
                Flow::Held => looks_at_holds && !is_held(entry, &paths, &journal),
                _ => tries_again,
            });
        });
        let Some(finished) = runs.wait() else { break };
        for id in &finished {
            // One that cannot be removed stays taken, or it would be finished with over and over.
            if taken.get(id).is_some_and(|place| queue.remove(place).is_ok()) {
                taken.remove(id);
            }
        }
        if finished.iter().any(|id| journal.state(id).has_ended()) {
            status_socket::notify(&paths, Call::Signalled);
            if for_logs.is_due() {
                journal.prune_logs();
            }
        }
    }
    journal.prune_logs();
    // A result that Heat is slow to take must not keep the next parallel pass from starting.
    drop(lock);
    setups.finish();
    Ok(())
}

/// The deployments that have been queued or changed since the last call, in order.
fn take_new(queue: &Queue, taken: &mut HashMap<DeploymentId, Place>) -> Vec<Entry> {
    let mut new = Vec::new();
    for place in queue.places() {
        if taken.get(&place.id) == Some(&place) {
            continue;
        }
        match queue.read(&place).filter(|entry| matches!(entry.kind, Kind::Hook(_))) {
            Some(entry) => {
                taken.insert(entry.id.clone(), place);
                new.push(entry);
            }
            // If Heat still wants it, the agent's next pass queues it again.
            None => _ = queue.remove(&place),
        }
    }
    new
}

type Stamps = Vec<Option<Stamp>>;

/// A busy lab keeps this process for hours, and each run must go by the policy of its own start.
struct Setups {
    paths: Paths,
    handover: Option<Handover>,
    /// Each with how its files looked. Earlier ones may still have results to send.
    loaded: Mutex<Vec<(Stamps, Arc<Setup>)>>,
}

impl Setups {
    fn new(paths: &Paths) -> Self {
        let (handover, loaded) = (Handover::from_environment(), Mutex::default());
        Self { paths: paths.clone(), handover, loaded }
    }

    fn current(&self) -> Arc<Setup> {
        let mut files = Policy::files(&self.paths).unwrap_or_default();
        // `hook disable` changes only the directory.
        files.push(self.paths.policy_dir());
        let stamps = files.iter().map(|file| collect::stamp(file));
        let stamps = Vec::from_iter(stamps.chain([adoption::stamp(&self.paths)]));
        let mut loaded = locked(&self.loaded);
        let is_current =
            |(then, setup): &&(_, Arc<Setup>)| *then == stamps && setup.policy_error.is_none();
        if let Some((_, setup)) = loaded.last().filter(is_current) {
            return setup.clone();
        }
        loaded.retain(|(_, setup)| Arc::strong_count(setup) > 1 || setup.has_delivery());
        let setup = Arc::new(Setup::under(&self.paths, self.handover.clone()));
        loaded.push((stamps, setup.clone()));
        setup
    }

    fn finish(&self) {
        let loaded = locked(&self.loaded);
        loaded.iter().for_each(|(_, setup)| setup.finish_unattended());
    }
}

struct Timer {
    period: Duration,
    last: Instant,
}

impl Timer {
    fn new(period: Duration) -> Self {
        Self { period, last: Instant::now() }
    }

    /// True once in each period.
    fn is_due(&mut self) -> bool {
        let is_due = self.last.elapsed() >= self.period;
        if is_due {
            self.last = Instant::now();
        }
        is_due
    }
}
