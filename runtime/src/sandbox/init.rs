//! A run's init process: the parent of its confined programs, which cannot outlive it.
//!
//! The kernel hands orphans to init, so all that a program starts stays below it. Init kills them
//! when the pass says so, or when the socket to the pass closes for any reason. If init itself is
//! killed, its orphans go to the pass, which kills them instead.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use cap_std::fs::Dir;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use serde::{Deserialize, Serialize};

use super::usage::process_breach;
use super::{Helper, Launch};
use crate::capability::programs;
use crate::confine::{self, Wall, tree};
use crate::policy::{Limit, Limits};
use crate::worker::protocol;

/// The kernel's limit lies this far above ours, so that a breach is seen and named.
const SPARE_TASKS: u64 = 16;

/// The first message to init.
#[derive(Deserialize, Serialize)]
struct Spec {
    wall: Wall,
    limits: Limits,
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
}

impl Init {
    pub fn start(wall: Wall, limits: &Limits) -> Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let process = Helper::start("__init", Stdio::null(), Stdio::null())?;
        let mut init = Self { process, uid: wall.user.map(|user| user.uid), has_processes: false };
        protocol::send(&mut init.process.socket, &Spec { wall, limits: limits.clone() })?;
        Ok(init)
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
            Ok(Event::Empty) => Ok(None),
            Err(_) => {
                self.process.kill();
                let status = self.process.wait();
                // Each confined program has a session of its own, and our helpers share ours.
                let ours = tree::Process::read(process::getpid()).and_then(|us| us.session);
                kill_children(|child| child.session != ours);
                anyhow::bail!("the run's init process ended before its program did ({})", status?)
            }
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.end_program();
        let _ = process::set_child_subreaper(None);
    }
}

pub(super) fn is_readable(fd: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::from_borrowed_fd(fd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

/// The init process itself.
pub fn main() -> Result<()> {
    let mut pass = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let spec: Spec = protocol::receive(&mut pass)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    let (child_exits, notifier) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(libc::SIGCHLD, notifier)?;
    // This is opened before the mounts become read-only.
    let proc = Dir::open_ambient_dir("/proc", cap_std::ambient_authority())?;

    let writable =
        Vec::from_iter(spec.wall.home.iter().chain(&spec.wall.write).map(PathBuf::as_path));
    let mounted = spec.wall.read_only_outside.then(|| confine::make_read_only_except(&writable));
    let mount_error = mounted.and_then(Result::err).map(|error| format!("{error:#}"));
    let mut server = Server { pass, child_exits, proc, spec, mount_error };
    let served = server.serve();
    kill_children(|_| true);
    served
}

struct Server {
    pass: File,
    child_exits: UnixStream,
    proc: Dir,
    spec: Spec,
    /// With this, no program starts, since it would be behind less than the spec says.
    mount_error: Option<String>,
}

impl Server {
    /// Returns with an error when the pass hangs up.
    fn serve(&mut self) -> Result<()> {
        loop {
            // A request to end a program may cross the word that it has ended.
            let Request::Start(launch) = protocol::receive(&mut self.pass)? else { continue };
            let streams = protocol::receive_fds(&self.pass)?;
            match self.start(&launch, streams) {
                Ok(program) => self.follow(program)?,
                Err(error) => self.tell(Event::Exited(Exit::NotStarted(error)))?,
            }
            self.tell(Event::Empty)?;
        }
    }

    fn start(
        &self,
        launch: &Launch,
        [stdout, stderr]: [OwnedFd; 2],
    ) -> Result<Pid, programs::Error> {
        let unconfined = |cause| programs::Error::Failed(format!("failed to confine it: {cause}"));
        self.mount_error.clone().map_or(Ok(()), |cause| Err(unconfined(cause)))?;
        let mut command = launch.command().map_err(|error| launch.explain(&error))?;
        let confined = confine::program(command.stdout(stdout).stderr(stderr), &self.wall());
        confined.map_err(|error| unconfined(format!("{error:#}")))?;
        let program = Pid::from_child(&command.spawn().map_err(|error| launch.explain(&error))?);
        // If the machine runs short of memory, the kernel should pick the tenant first.
        let score = format!("{}/oom_score_adj", program.as_raw_nonzero());
        let score = self.proc.open_with(score, cap_std::fs::OpenOptions::new().write(true));
        let _ = score.and_then(|mut score| score.write_all(b"1000"));
        Ok(program)
    }

    /// Polling names a breach. These kernel limits stop one that is quicker than the polling.
    fn wall(&self) -> Wall {
        let Spec { wall, limits } = &self.spec;
        // The kernel counts all of a user's tasks, and without root that user is the caller.
        let uid = wall.user.map_or(process::geteuid().as_raw(), |user| user.uid);
        let tasks = tree::all().into_iter().filter(|one| one.uid == uid).map(|one| one.threads);
        let running: u64 = tasks.sum();
        Wall {
            tasks: limits.processes.map(|tasks| tasks.saturating_add(running + SPARE_TASKS)),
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
                super::host::terminate(&tree::descendants(process::getpid()));
            } else {
                kill_children(|_| true);
            }
        }
        Ok(())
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
