//! The threads of one simulated process. They are real threads, but only one goes at a time and the
//! schedule's seed picks which, so every interleaving can be repeated.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread::Scope;

use super::world::{Killed, Shared};

thread_local! {
    /// The thread that a process starts with is 0.
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Threads {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    current: usize,
    /// The threads but the first that have not ended.
    others: Vec<usize>,
    /// Those that are waiting for something slow, such as a hook.
    resting: Vec<usize>,
    started: usize,
    broken_rule: Option<Box<dyn std::any::Any + Send>>,
}

impl Shared {
    fn threads(&self) -> MutexGuard<'_, State> {
        self.threads.state.lock().unwrap()
    }

    pub fn spawn<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() + Send + 'scope,
    ) {
        let mut threads = self.threads();
        threads.started += 1;
        let (shared, number) = (self.clone(), threads.started);
        threads.others.push(number);
        scope.spawn(move || {
            NUMBER.set(number);
            let ended = catch_unwind(AssertUnwindSafe(|| {
                shared.await_turn();
                work();
            }));
            let mut threads = shared.threads();
            if let Some(broken_rule) = ended.err().filter(|cause| !cause.is::<Killed>()) {
                shared.world().is_dead = true;
                threads.broken_rule.get_or_insert(broken_rule);
            }
            threads.others.retain(|other| *other != number);
            shared.pass_on(threads);
        });
    }

    /// Does the first thread's work, and then lets the others end, even if it is killed.
    pub fn lead<T>(&self, work: impl FnOnce() -> T) -> T {
        let ended = catch_unwind(AssertUnwindSafe(work));
        self.world().is_dead |= ended.is_err();
        while self.has_other_threads() {
            let _ = catch_unwind(AssertUnwindSafe(|| self.rest()));
        }
        let broken_rule = self.threads().broken_rule.take();
        match (ended, broken_rule) {
            (_, Some(cause)) | (Err(cause), None) => resume_unwind(cause),
            (Ok(_), None) if self.world().is_dead => resume_unwind(Box::new(Killed)),
            (Ok(value), None) => value,
        }
    }

    pub fn has_other_threads(&self) -> bool {
        !self.threads().others.is_empty()
    }

    /// Lets any thread go on, which may be this one.
    pub fn switch(&self) {
        let threads = self.threads();
        if !threads.others.is_empty() && !std::thread::panicking() {
            self.pass_on(threads);
            self.await_turn();
        }
    }

    /// The same, for a thread that waits for something slow.
    pub fn rest(&self) {
        self.threads().resting.push(NUMBER.get());
        let switched = catch_unwind(AssertUnwindSafe(|| self.switch()));
        self.threads().resting.retain(|other| *other != NUMBER.get());
        switched.unwrap_or_else(|killed| resume_unwind(killed));
    }

    /// Whether no other thread is in the middle of something quick. Only then does time pass, since
    /// the rules allow for no process that stands still between a look at Heat and its next step.
    pub fn others_rest(&self) -> bool {
        let threads = self.threads();
        threads.resting.len() == threads.others.len()
    }

    fn pass_on(&self, mut threads: MutexGuard<'_, State>) {
        let chosen = self.world().random.usize(..=threads.others.len());
        threads.current = threads.others.get(chosen).copied().unwrap_or(0);
        self.threads.changed.notify_all();
    }

    fn await_turn(&self) {
        let is_anothers = |threads: &mut State| threads.current != NUMBER.get();
        drop(self.threads.changed.wait_while(self.threads(), is_anothers).unwrap());
        if self.world().is_dead {
            resume_unwind(Box::new(Killed));
        }
    }
}
