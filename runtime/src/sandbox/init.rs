//! A run's init process: the parent of its confined programs, which cannot outlive it.
//!
//! The kernel hands orphans to init, so all that a program starts stays below it. Init kills them
//! when the pass says so, or when the socket to the pass closes for any reason. If init itself is
//! killed, its orphans go to the pass, which kills them instead. In a private view, init is the
//! first process of a namespace, and the kernel does that.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use serde::{Deserialize, Serialize};

use super::usage::process_breach;
use super::view::Entry;
use super::{Helper, Launch};
use crate::capability::programs;
use crate::confine::notify::{self, Listener};
use crate::confine::{self, Wall, namespaces, path_of, tree};
use crate::policy::{Limit, Limits};
use crate::worker::protocol;

/// The kernel's limit lies this far above ours, so that a breach is seen and named.
const SPARE_TASKS: u64 = 16;

/// The first message to init.
#[derive(Deserialize, Serialize)]
struct Spec {
    wall: Wall,
    limits: Limits,
    view: Option<Entry>,
    /// The system calls that wait for the pass. If there are any, their listener follows `Ready`.
    held_calls: Vec<libc::c_long>,
}

#[derive(Deserialize, Serialize)]
enum Request {
    /// The program's stdout and stderr follow this.
    Start(Launch),
    Terminate,
    Kill,
}

#[derive(Deserialize, Serialize)]
enum Event {
    /// Init has moved into its view, or says why it could not.
    Ready(Result<(), String>),
    Exited(Exit),
    /// No process is left. Each `Start` is answered with this exactly once.
    Empty,
}

/// How a program ended.
#[derive(Deserialize, Serialize)]
pub enum Exit {
    /// Its exit status, or the negative of the signal that killed it.
    Code(i32),
    Breach(Limit),
    NotStarted(programs::Error),
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self::Code(status.code().unwrap_or(-status.signal().unwrap_or(1)))
    }
}

/// The pass's handle on an init process.
pub(super) struct Init {
    process: Helper,
    uid: Option<u32>,
    has_processes: bool,
    holds_calls: bool,
    /// Whether its orphans would come to the pass. Runs with a view may go on beside this one, and
    /// must leave the pass's other children alone.
    leaves_orphans: bool,
}

/// An init process that is being started in new namespaces, which takes the kernel a while.
pub(super) struct Namespaces(JoinHandle<Result<(Helper, OwnedFd)>>);

impl Namespaces {
    pub fn start() -> Self {
        Self(thread::spawn(|| {
            let network =
                namespaces::unshare_network_and_processes().context("failed to make namespaces")?;
            Ok((Helper::start("__init", Stdio::null(), Stdio::null())?, network))
        }))
    }

    /// The process, which still waits for its spec, and its network namespace.
    pub fn finish(self) -> Result<(Helper, OwnedFd)> {
        self.0.join().map_err(|_| anyhow!("making its namespaces crashed"))?
    }
}

impl Init {
    pub fn start(wall: Wall, limits: &Limits) -> Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let process = Helper::start("__init", Stdio::null(), Stdio::null())?;
        let spec = Spec { wall, limits: limits.clone(), view: None, held_calls: Vec::new() };
        Self::with_spec(process, &spec)
    }

    /// Has `process` move into a view. The caller is to [`await_ready`](Self::await_ready).
    pub fn in_view(
        process: Helper,
        view: &Entry,
        wall: Wall,
        limits: &Limits,
        held_calls: Vec<libc::c_long>,
    ) -> Result<Self> {
        let view = Some(view.clone());
        Self::with_spec(process, &Spec { wall, limits: limits.clone(), view, held_calls })
    }

    fn with_spec(mut process: Helper, spec: &Spec) -> Result<Self> {
        protocol::send(&mut process.socket, spec)?;
        let root_of_copy = spec.view.as_ref().and_then(|view| view.root_uid);
        let uid = root_of_copy.or(spec.wall.user.map(|user| user.uid));
        let (holds_calls, leaves_orphans) = (!spec.held_calls.is_empty(), spec.view.is_none());
        Ok(Self { process, uid, has_processes: false, holds_calls, leaves_orphans })
    }

    /// Gives the listener for the held calls, if there are any.
    pub fn await_ready(&mut self) -> Result<Option<Listener>> {
        let Ok(Event::Ready(outcome)) = protocol::receive(&mut self.process.socket) else {
            return Err(anyhow!("the run's init process ended at its start"));
        };
        outcome.map_err(|cause| anyhow!(cause))?;
        let listener = self.holds_calls.then(|| protocol::receive_fds(self.fd())).transpose()?;
        Ok(listener.map(|[fd]| Listener(fd)))
    }

    pub fn pid(&self) -> Pid {
        self.process.pid
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.process.socket.as_fd()
    }

    pub fn spawn(&mut self, launch: Launch, [stdout, stderr]: [OwnedFd; 2]) -> Result<()> {
        // Only a pipe's owner can open it again as /dev/stdout.
        fchown(&stdout, self.uid, None).and(fchown(&stderr, self.uid, None))?;
        self.has_processes = true;
        protocol::send(&mut self.process.socket, &Request::Start(launch))?;
        Ok(protocol::send_fds(self.fd(), &[stdout.as_fd(), stderr.as_fd()])?)
    }

    pub fn exit(&mut self) -> Result<Option<Exit>> {
        if is_readable(self.fd()) { self.receive() } else { Ok(None) }
    }

    pub fn terminate(&mut self) {
        let _ = protocol::send(&mut self.process.socket, &Request::Terminate);
    }

    pub fn has_processes(&mut self) -> bool {
        while self.has_processes && is_readable(self.fd()) {
            let _ = self.receive();
        }
        self.has_processes
    }

    pub fn end_program(&mut self) {
        if self.has_processes {
            // A program that shares init's uid may have stopped it.
            let _ = process::kill_process(self.pid(), Signal::CONT);
            let _ = protocol::send(&mut self.process.socket, &Request::Kill);
        }
        while self.has_processes {
            let _ = self.receive();
        }
    }

    fn receive(&mut self) -> Result<Option<Exit>> {
        let event = protocol::receive(&mut self.process.socket);
        self.has_processes = matches!(event, Ok(Event::Exited(_)));
        match event {
            Ok(Event::Exited(exit)) => Ok(Some(exit)),
            Ok(Event::Empty | Event::Ready(_)) => Ok(None),
            Err(_) => {
                self.process.kill();
                let status = self.process.wait();
                // Each confined program has a session of its own, and our helpers share ours.
                let ours = tree::Process::read(process::getpid()).and_then(|us| us.session);
                kill_children(|child| self.leaves_orphans && child.session != ours);
                anyhow::bail!("the run's init process ended before its program did ({})", status?)
            }
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.end_program();
        if self.leaves_orphans {
            let _ = process::set_child_subreaper(None);
        }
    }
}

pub(super) fn is_readable(fd: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::from_borrowed_fd(fd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

/// The init process itself.
pub fn main() -> Result<()> {
    let mut pass = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut spec: Spec = protocol::receive(&mut pass)?;
    // The kernel counts all of a user's tasks, and without root that user is the caller. Root of a
    // copy is counted in its own namespace.
    let uid = spec.wall.user.map_or(process::geteuid().as_raw(), |user| user.uid);
    let others = if spec.wall.root_of.is_some() { Vec::new() } else { tree::all() };
    let other_tasks = others.iter().filter(|one| one.uid == uid).map(|one| one.threads).sum();
    let user_namespace = spec.wall.root_of.as_ref().map(File::open).transpose()?;
    if let Some(view) = &spec.view {
        let hold =
            || notify::hold(&spec.held_calls).context("failed to install a seccomp listener");
        let moved =
            view.move_in().and_then(|()| (!spec.held_calls.is_empty()).then(hold).transpose());
        // Puppet chooses how to manage services by the name of process 1.
        if user_namespace.is_some() && Path::new("/run/systemd/system").exists() {
            let _ = rustix::thread::set_name(c"systemd");
        }
        let told = moved.as_ref().map(|_| ()).map_err(|error| format!("{error:#}"));
        if let Some(listener) = protocol::send(&mut pass, &Event::Ready(told)).and(moved)? {
            protocol::send_fds(&pass, &[listener.as_fd()])?;
        }
        (spec.wall.view, spec.wall.root_of) =
            (Some("/".into()), user_namespace.as_ref().map(path_of));
    }
    process::set_child_subreaper(Some(process::getpid()))?;
    let (child_exits, notifier) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(libc::SIGCHLD, notifier)?;

    let mut server = Server { pass, child_exits, spec, other_tasks };
    let served = server.serve();
    kill_children(|_| true);
    served
}

struct Server {
    pass: File,
    child_exits: UnixStream,
    spec: Spec,
    /// How many tasks the programs' user had on the machine when the run began.
    other_tasks: u64,
}

impl Server {
    /// Returns with an error when the pass hangs up.
    fn serve(&mut self) -> Result<()> {
        loop {
            // A request to end a program may cross the word that it has ended.
            let Request::Start(launch) = protocol::receive(&mut self.pass)? else { continue };
            let streams = protocol::receive_fds(&self.pass)?;
            match self.start(launch, streams) {
                Ok(program) => self.follow(program)?,
                Err(error) => self.tell(Event::Exited(Exit::NotStarted(error)))?,
            }
            self.tell(Event::Empty)?;
        }
    }

    fn start(
        &self,
        launch: Launch,
        [stdout, stderr]: [OwnedFd; 2],
    ) -> Result<Pid, programs::Error> {
        let unconfined = |cause| programs::Error::Failed(format!("failed to confine it: {cause}"));
        let launch = launch.located()?;
        let mut command = launch.command().map_err(|error| launch.explain(&error))?;
        let confined = confine::program(command.stdout(stdout).stderr(stderr), &self.wall());
        confined.map_err(|error| unconfined(format!("{error:#}")))?;
        let program = Pid::from_child(&command.spawn().map_err(|error| launch.explain(&error))?);
        // If the machine runs short of memory, the kernel should pick the tenant first.
        let _ = fs::write(format!("/proc/{}/oom_score_adj", program.as_raw_nonzero()), "1000");
        Ok(program)
    }

    /// Polling names a breach. These kernel limits stop one that is quicker than the polling.
    fn wall(&self) -> Wall {
        let Spec { wall, limits, .. } = &self.spec;
        Wall {
            tasks: limits
                .processes
                .map(|tasks| tasks.saturating_add(self.other_tasks + SPARE_TASKS)),
            // Runtimes reserve far more than they touch.
            data: limits.memory.map(|bytes| bytes.saturating_mul(2).saturating_add(2 << 30)),
            open_files: Some(limits.handles),
            ..wall.clone()
        }
    }

    /// Reaps the program and its orphans until none is left.
    fn follow(&mut self, program: Pid) -> Result<()> {
        while has_children() {
            let mut fds = [self.pass.as_fd(), self.child_exits.as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            retry_on_intr(|| poll(&mut fds, None))?;
            if fds[0].revents().is_empty() {
                self.reap(program)?;
            } else if let Request::Terminate = protocol::receive(&mut self.pass)? {
                // One that is stopped could not end, so it is also continued.
                if !(self.signal_all(Signal::TERM) && self.signal_all(Signal::CONT)) {
                    super::host::terminate(&tree::descendants(process::getpid()));
                }
            } else {
                self.signal_all(Signal::KILL);
                kill_children(|_| true);
            }
        }
        Ok(())
    }

    /// Signals all of the run's processes in one call, if they have a namespace of their own. Init
    /// shares their `cpu`, so while they spin it would take minutes to find them one by one.
    fn signal_all(&self, signal: Signal) -> bool {
        let has_namespace = self.spec.view.is_some() && process::getpid().is_init();
        // This is `kill(-1)`, which reaches every process that the caller can see, but for itself.
        has_namespace && process::kill_process_group(Pid::INIT, signal).is_ok()
    }

    fn reap(&mut self, program: Pid) -> Result<()> {
        let _ = self.child_exits.read(&mut [0; 4096]).context("failed to wait for children")?;
        // The loop is bounded, so that an endless supply of orphans cannot keep us from the socket.
        for _ in 0..4096 {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == program => {
                    let exit = self.judge(ExitStatus::from_raw(status.as_raw()));
                    self.tell(Event::Exited(exit))?;
                }
                Ok(Some(_)) => {}
                _ => break,
            }
        }
        Ok(())
    }

    fn judge(&self, status: ExitStatus) -> Exit {
        let left = if has_children() { tree::descendants(process::getpid()) } else { Vec::new() };
        let cut_off = (status.signal() == Some(libc::SIGXFSZ)).then_some(Limit::Disk);
        process_breach(&left, &self.spec.limits).or(cut_off).map_or(status.into(), Exit::Breach)
    }

    fn tell(&mut self, event: Event) -> Result<()> {
        protocol::send(&mut self.pass, &event)
    }
}

fn has_children() -> bool {
    let how = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, how).is_ok()
}

/// Kills each chosen child, whereupon its children become ours, until none is left.
///
/// Nobody is reaped before the end. The dead thus keep their pids and count against the limit on
/// tasks, so even a process that forks and exits without pause runs out of room.
fn kill_children(chosen: impl Fn(&tree::Process) -> bool) {
    let (us, mut dead) = (Some(process::getpid()), HashSet::new());
    loop {
        let children = tree::all().into_iter().filter(|one| one.parent == us && chosen(one));
        let new: Vec<Pid> =
            children.map(|child| child.pid).filter(|pid| dead.insert(*pid)).collect();
        if new.is_empty() {
            break;
        }
        for pid in &new {
            let _ = process::kill_process(*pid, Signal::KILL);
        }
        for pid in &new {
            let how = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| process::waitid(WaitId::Pid(*pid), how));
        }
    }
    for pid in dead {
        let _ = process::waitpid(Some(pid), WaitOptions::NOHANG);
    }
}
