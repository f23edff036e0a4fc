//! Runs deployments that cannot change the machine side by side, each in a thread of its own.
//!
//! A pass only hands them over, and goes on down its list. If an agent is running, they go through
//! the [`Queue`] to a process that outlasts the pass, so that the next list waits for none of them.
//! Otherwise the pass's own process has the [`Runs`], and waits for them before it exits.

mod queue;
mod schedule;
mod transcript;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

pub use queue::{Place, Queue, Writer};
pub use schedule::Schedule;
use transcript::Transcript;

use super::advance::{Advance, Flow};
use super::step::Occasion;
use super::{Logged, Observer, Report, Runner, Server, Setup};
use crate::model::{DeploymentId, Entry};
use crate::mutex::locked;
use crate::run::stop;

/// How soon a waiting caller notices output, or a request to stop.
const TICK: Duration = Duration::from_millis(50);

/// Who is told what the runs do.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The process's log, at once.
    Log,
    /// The observer that is given to [`Runs::finish`].
    Person,
}

pub struct Runs(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    audience: Audience,
    began: SystemTime,
}

struct State {
    schedule: Schedule,
    /// Gives the policy and the way to Heat for a run that starts now.
    setup: Box<dyn FnMut() -> Arc<Setup> + Send>,
    /// A thread outlasts its slot while it clears up.
    threads: usize,
    finished: Vec<DeploymentId>,
    transcripts: Vec<Transcript>,
}

impl Runs {
    pub fn new(audience: Audience, setup: impl FnMut() -> Arc<Setup> + Send + 'static) -> Self {
        let (schedule, finished, transcripts) = Default::default();
        let state = State { schedule, setup: Box::new(setup), threads: 0, finished, transcripts };
        let (changed, began) = (Condvar::new(), SystemTime::now());
        Self(Arc::new(Shared { state: state.into(), changed, audience, began }))
    }

    /// Changes the schedule, and starts whatever can start then.
    pub fn update(&self, change: impl FnOnce(&mut Schedule)) {
        let mut state = self.0.lock();
        change(&mut state.schedule);
        self.0.start_ready(&mut state);
    }

    pub fn has(&self, id: &DeploymentId) -> bool {
        self.0.lock().schedule.has(id)
    }

    /// Waits a moment for deployments to be finished with, and returns those. `None` once nothing
    /// runs and nothing can start.
    pub fn wait(&self) -> Option<Vec<DeploymentId>> {
        let mut state = self.0.lock();
        if state.finished.is_empty() {
            if state.threads == 0 {
                return None;
            }
            let waited = self.0.changed.wait_timeout(state, TICK);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        Some(std::mem::take(&mut state.finished))
    }

    /// Waits for all of them. `observer` sees each run whole when it has ended, or as it happens if
    /// it is the only one.
    pub fn finish(&self, observer: &mut dyn Observer) -> Flow {
        let mut shown: Option<Transcript> = None;
        loop {
            let is_over = self.wait().is_none();
            while let Some(transcript) = shown.take().or_else(|| self.next_to_show()) {
                if !transcript.replay(observer) {
                    shown = Some(transcript);
                    break;
                }
            }
            if is_over {
                break;
            }
        }
        let (flow, rest) = std::mem::take(&mut self.0.lock().schedule).into_rest();
        rest.iter().for_each(|entry| observer.finished(Report::not_reached(&entry.open())));
        flow
    }

    fn next_to_show(&self) -> Option<Transcript> {
        let transcripts = &mut self.0.lock().transcripts;
        let ended = transcripts.iter().position(Transcript::is_closed);
        let index = ended.or((transcripts.len() == 1).then_some(0))?;
        Some(transcripts.remove(index))
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn start_ready(self: &Arc<Self>, state: &mut State) {
        if !state.schedule.has_ready() || stop::requested() {
            return;
        }
        let setup = (state.setup)();
        while let Some(entry) = state.schedule.start(setup.policy.parallel()) {
            let transcript = Transcript::default();
            let (shared, setup) = (self.clone(), setup.clone());
            let (theirs, to_write) = (entry.clone(), transcript.clone());
            let run = move || shared.run(&setup, &theirs, to_write);
            if let Err(error) = thread::Builder::new().spawn(run) {
                tracing::error!(deployment = %entry.id, "failed to start a thread: {error}");
                state.schedule.end(&entry, Flow::Suspended);
                continue;
            }
            state.threads += 1;
            state.transcripts.extend((self.audience == Audience::Person).then_some(transcript));
        }
    }

    /// One deployment's thread. Its workers would die with it, so it ends after them.
    fn run(self: Arc<Self>, setup: &Setup, entry: &Entry, mut transcript: Transcript) {
        let mut runner = None;
        let observer: &mut dyn Observer = match self.audience {
            Audience::Log => &mut Logged,
            Audience::Person => &mut transcript,
        };
        let advance = || self.advance(setup, runner.insert(Runner::new(setup)), entry, observer);
        // After a panic its claim is free, so the next look at it finds it interrupted.
        let flow = catch_unwind(AssertUnwindSafe(advance)).unwrap_or(Flow::Suspended);
        transcript.close();

        let mut state = self.lock();
        state.schedule.end(entry, flow);
        state.finished.extend((flow == Flow::Finished).then(|| entry.id.clone()));
        self.start_ready(&mut state);
        drop(state);
        self.changed.notify_all();

        drop(runner);
        self.lock().threads -= 1;
        self.changed.notify_all();
    }

    fn advance<'a>(
        &self,
        setup: &'a Setup,
        runner: &mut Runner<'a>,
        entry: &Entry,
        observer: &mut dyn Observer,
    ) -> Flow {
        // Policy has changed since it was queued. It may now change the machine, which it must not
        // do out of turn, so it is left to a pass. Under a broken policy it runs nothing, and fails here.
        if !setup.policy.runs_in_parallel(&entry.kind) && !setup.is_policy_broken_for(&entry.kind) {
            tracing::info!(deployment = %entry.id, "policy no longer lets it run beside others");
            return Flow::Finished;
        }
        let (journal, deployment) = (&setup.journal, &entry.open());
        if journal.awaits_reboot(self.began) {
            observer.finished(Report::unfinished(deployment, "it waits for the reboot"));
            return Flow::Suspended;
        }
        let host = &mut Server { setup, runner, observer };
        Advance { journal, host, deployment, occasion: Occasion::Turn, refresh: None }.go()
    }
}
