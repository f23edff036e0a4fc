//! Programs with `exec = "host"`. They stay outside the run's init process, since the services that
//! they start must outlive the run. To end them, we have to find them among the machine's processes.

use std::collections::HashSet;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};

use super::init::is_readable;
use super::{Exit, GRACE_PERIOD, Launch};
use crate::capability::programs;
use crate::confine::mark::Mark;
use crate::confine::tree::{self, Process};

/// A run's processes inherit its tag as this variable and as a [`Mark`]. Few lose both.
const TAG_VARIABLE: &str = "HEATSHIELD_RUN";
/// A process that is stuck in the kernel outlasts SIGKILL, but it can run no more of its own code.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// How to find a run's processes. The journal keeps it, for the pass after one that was killed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Trace {
    tag: String,
    boot_id: Option<String>,
    /// The session of the pass, which a daemon leaves.
    session: i32,
    /// The pid and start time of the latest program, in case it clears its environment.
    program: Option<(i32, u64)>,
}

/// Which of a run's processes are meant.
#[derive(Clone, Copy)]
pub enum Scope {
    /// The latest program, its process group, and what is below them.
    Program,
    /// Also whatever has the tag and has not become a daemon.
    Foreground,
    Everything,
}

/// Finds processes again and again. It remembers them, since a child whose parent has died may
/// have nothing else that marks it.
struct Search {
    trace: Trace,
    scope: Scope,
    known: HashSet<(Pid, Option<u64>)>,
}

pub(super) struct HostPrograms {
    trace: Trace,
    /// The running program, and a pipe that closes when it exits.
    running: Option<(Child, PipeReader)>,
    terminated: Option<Search>,
    /// Of the programs that have ended, and the children that they waited for.
    pub cpu_time: Duration,
}

impl HostPrograms {
    pub fn new() -> Self {
        let trace = Trace {
            tag: uuid::Uuid::new_v4().simple().to_string(),
            boot_id: tree::boot_id(),
            session: Process::read(process::getpid()).map_or(0, |us| Pid::as_raw(us.session)),
            program: None,
        };
        Self { trace, running: None, terminated: None, cpu_time: Duration::ZERO }
    }

    pub fn spawn(
        &mut self,
        launch: &Launch,
        [stdout, stderr]: [OwnedFd; 2],
        record: &mut dyn FnMut(&Trace),
    ) -> io::Result<Result<(), programs::Error>> {
        let mut command = launch.command()?;
        // In a group of its own, a script's `kill 0` cannot take the pass with it.
        command.process_group(0).env(TAG_VARIABLE, &self.trace.tag).stdout(stdout).stderr(stderr);
        let (exit, alive) = io::pipe()?;
        record(&self.trace);
        let child = match Mark::from_tag(&self.trace.tag).give(|| command.spawn()) {
            Ok(child) => child,
            Err(error) => return Ok(Err(launch.explain_to_operator(&error))),
        };
        let pid = Pid::from_child(&child);
        self.trace.program = tree::start_time(pid).map(|started| (pid.as_raw_pid(), started));
        record(&self.trace);
        thread::spawn(move || {
            // Not reaping it keeps the pid from being reused while it may still be signalled.
            let how = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), how));
            drop(alive);
        });
        self.running = Some((child, exit));
        Ok(Ok(()))
    }

    pub fn pid(&self) -> Option<Pid> {
        self.running.as_ref().map(|(child, _)| Pid::from_child(child))
    }

    pub fn exit_fd(&self) -> Option<BorrowedFd<'_>> {
        self.running.as_ref().map(|(_, exit)| exit.as_fd())
    }

    pub fn exit(&mut self) -> io::Result<Option<Exit>> {
        let ended = self.running.take_if(|(_, exit)| is_readable(exit.as_fd()));
        ended.map(|(child, _)| self.reap(child)).transpose()
    }

    pub fn end_program(&mut self) {
        if let Some((mut child, _)) = self.running.take() {
            Search::new(&self.trace, Scope::Program).kill();
            let _ = child.kill().and(self.reap(child));
        }
    }

    fn reap(&mut self, mut child: Child) -> io::Result<Exit> {
        self.cpu_time += tree::cpu_time(Pid::from_child(&child)).unwrap_or_default();
        child.wait().map(Exit::from)
    }

    pub fn terminate(&mut self) {
        terminate(&self.terminated.insert(Search::new(&self.trace, Scope::Everything)).find());
    }

    pub fn has_processes(&mut self) -> bool {
        self.terminated.as_mut().is_some_and(|search| !search.find().is_empty())
    }

    pub fn kill(&mut self) {
        self.terminated.iter_mut().for_each(Search::kill);
    }
}

impl Drop for HostPrograms {
    fn drop(&mut self) {
        self.end_program();
    }
}

impl Trace {
    /// Ends what a killed pass left running, as cancelling the run would have.
    pub fn end(&self, scope: Scope) {
        // After a reboot, the same pid and start time may well be another process's.
        if self.boot_id != tree::boot_id() {
            return;
        }
        let (mut search, deadline) = (Search::new(self, scope), Instant::now() + GRACE_PERIOD);
        terminate(&search.find());
        while !search.find().is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(25));
        }
        search.kill();
    }
}

impl Search {
    fn new(trace: &Trace, scope: Scope) -> Self {
        Self { trace: trace.clone(), scope, known: HashSet::new() }
    }

    fn find(&mut self) -> Vec<Process> {
        let (tag, session) = (format!("{TAG_VARIABLE}={}", self.trace.tag), self.trace.session);
        let mark = Some(Mark::from_tag(&self.trace.tag));
        // Once the program is gone, its pid may be given to another process and name its group.
        let program = self.trace.program.and_then(|(pid, started)| {
            Pid::from_raw(pid).filter(|pid| tree::start_time(*pid).is_none_or(|now| now == started))
        });
        let mut found = tree::with_descendants(|process| {
            let in_session = Pid::as_raw(process.session) == session;
            let in_group = program.is_some() && process.group == program && in_session;
            let may_have_tag = match self.scope {
                Scope::Program => false,
                Scope::Foreground => in_session,
                Scope::Everything => true,
            };
            Some(process.pid) == program
                || in_group
                || may_have_tag
                    && (Mark::of(process.pid) == mark || tree::has_variable(process.pid, &tag))
                || self.known.contains(&(process.pid, tree::start_time(process.pid)))
        });
        // A script may have started a new agent, or the very `cancel` that this process is.
        let spared: Vec<Pid> = tree::ancestors().chain([process::getpid()]).collect();
        found.retain(|process| process.is_alive && !spared.contains(&process.pid));
        found.retain(|process| Mark::of(process.pid) != Some(Mark::AGENT));
        self.known.extend(found.iter().map(|process| (process.pid, tree::start_time(process.pid))));
        found
    }

    fn kill(&mut self) {
        let deadline = Instant::now() + KILL_PATIENCE;
        while Instant::now() < deadline {
            // All are stopped first, so that none forks unseen or acts on another's death.
            send(&self.find(), Signal::STOP);
            let found = self.find();
            if found.is_empty() {
                return;
            }
            send(&found, Signal::KILL);
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Asks processes to end. One that is stopped could not, so it is also continued.
pub(super) fn terminate(processes: &[Process]) {
    send(processes, Signal::TERM);
    send(processes, Signal::CONT);
}

fn send(processes: &[Process], signal: Signal) {
    for process in processes {
        let _ = process::kill_process(process.pid, signal);
    }
}
