//! Holds a run's processes still, while the pass reads its copy.
//!
//! It uses signals and not a cgroup's freezer. Those work on every machine, and they leave init
//! running, which must end the run if the pass is killed meanwhile.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::confine::tree::{self, Process};

const PATIENCE: Duration = Duration::from_secs(30);

/// The processes that we stopped. One that the run had stopped by itself is not among them.
#[derive(Default)]
pub struct Paused(Vec<Pid>);

impl Paused {
    /// Stops the worker, and all that is below `init`.
    pub fn pause(&mut self, worker: Pid, init: Option<Pid>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let all = tree::with_descendants(|one| {
                one.pid == worker || init.is_some() && one.parent == init
            });
            // After `vfork`, a parent cannot stop until its child goes on, but it cannot run either.
            let awaits_child = |parent: &Process| {
                let is_held =
                    |child: &Process| child.parent == Some(parent.pid) && child.is_stopped;
                parent.is_blocked && self.0.contains(&parent.pid) && all.iter().any(is_held)
            };
            let running =
                all.iter().filter(|one| one.is_alive && !one.is_stopped && !awaits_child(one));
            let running = Vec::from_iter(running);
            if running.is_empty() {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the run's processes did not stop within 30 s");
            // A parent such as `su` stops itself for good if it sees its child stop, so it goes first.
            let may_see =
                running.iter().filter(|one| !(one.is_blocked && self.0.contains(&one.pid)));
            let may_see: HashSet<Option<Pid>> = may_see.map(|one| Some(one.pid)).collect();
            for pid in
                running.iter().filter(|one| !may_see.contains(&one.parent)).map(|one| one.pid)
            {
                if kill_process(pid, Signal::STOP).is_ok() && !self.0.contains(&pid) {
                    self.0.push(pid);
                }
            }
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Children go first, so that no parent finds one stopped.
    pub fn resume(&mut self) {
        self.0.drain(..).rev().for_each(|pid| _ = kill_process(pid, Signal::CONT));
    }
}
