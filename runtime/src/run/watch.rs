//! The one place where a run waits. Every wait collects output, checks the limits, and notices a
//! request to cancel or to stop.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::pipes::{Pipe, Stream, Tail};
use super::{Cancellation, Canceller, Monitor, stop};
use crate::policy::{Limit, Limits};
use crate::sandbox::{DiskUsage, Helper, Poller};
use crate::worker::protocol::{self, Request};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };
/// How long a worker that is out of time has to say where its hook was.
const PLACE_PATIENCE: Duration = Duration::from_secs(2);

/// Why a run ends before its hook returns.
pub enum Halt {
    Breach(Limit),
    Cancelled(Cancellation),
    Interrupted,
    WorkerGone,
    Broken(anyhow::Error),
}

/// The stdout and stderr of a process, and what becomes of them.
pub struct Source {
    pipes: Vec<Pipe>,
    /// Whether they go to the log and to Heat.
    is_shown: bool,
    /// Where they are kept for the hook, if it asked for them.
    pub kept: Option<[Tail; 2]>,
}

pub struct Watch<'a> {
    pub monitor: &'a mut dyn Monitor,
    limits: Limits,
    canceller: Canceller,
    started: Instant,
    /// The end of all that was shown.
    streams: [Tail; 2],
    pub printed: u64,
    worker: Source,
    /// The program that is running, if there is one.
    pub program: Option<Source>,
    /// The part of the worker's next message that has arrived.
    arrived: Vec<u8>,
    disk: Option<(DiskUsage, Poller<Limit>)>,
    /// Known once it has finished.
    pub disk_used: Option<u64>,
}

impl Source {
    pub fn new(
        ends: [Option<OwnedFd>; 2],
        is_shown: bool,
        kept: Option<[Tail; 2]>,
    ) -> io::Result<Self> {
        let ends = ends.into_iter().zip([Stream::Stdout, Stream::Stderr]);
        let pipes = ends.filter_map(|(end, stream)| Some(Pipe::new(stream, end?)));
        Ok(Self { pipes: pipes.collect::<io::Result<_>>()?, is_shown, kept })
    }

    /// Whether any process can still write to it.
    pub fn is_open(&self) -> bool {
        self.pipes.iter().any(|pipe| pipe.fd().is_some())
    }

    pub fn abandon(&mut self) -> io::Result<()> {
        self.pipes.drain(..).try_for_each(Pipe::abandon)
    }
}

impl<'a> Watch<'a> {
    pub fn new(
        worker: &mut Helper,
        limits: Limits,
        canceller: Canceller,
        monitor: &'a mut dyn Monitor,
    ) -> io::Result<Self> {
        worker.socket.set_nonblocking(true)?;
        Ok(Self {
            monitor,
            limits,
            canceller,
            started: Instant::now(),
            streams: Default::default(),
            printed: 0,
            worker: Source::new(std::mem::take(&mut worker.pipes), true, None)?,
            program: None,
            arrived: Vec::new(),
            disk: None,
            disk_used: None,
        })
    }

    pub fn poll_disk(&mut self, usage: Option<DiskUsage>) {
        self.disk = usage.map(|usage| (usage.clone(), Poller::start(move || usage.breach())));
    }

    /// Returns when `fd` is ready or there is output, or soon anyway.
    pub fn wait(&mut self, fd: Option<(BorrowedFd<'_>, PollFlags)>) -> Result<(), Halt> {
        self.wait_for_any(fd.as_slice())
    }

    pub fn wait_for_any(&mut self, fds: &[(BorrowedFd<'_>, PollFlags)]) -> Result<(), Halt> {
        self.wait_unchecked(fds)?;
        if let Some(cancellation) = self.canceller.cancellation() {
            Err(Halt::Cancelled(cancellation))
        } else if stop::requested() {
            Err(Halt::Interrupted)
        } else if self.limits.timeout.is_some_and(|timeout| self.started.elapsed() >= timeout) {
            Err(Halt::Breach(Limit::Timeout))
        } else if let Some(limit) = self.disk.as_ref().and_then(|(_, poller)| poller.found()) {
            Err(Halt::Breach(limit))
        } else {
            self.check_output()
        }
    }

    /// Like [`wait`](Self::wait), for a run that is ending already.
    fn wait_unchecked(&mut self, fds: &[(BorrowedFd<'_>, PollFlags)]) -> io::Result<()> {
        let sources = [&self.worker].into_iter().chain(&self.program);
        let pipes = sources.flat_map(|source| &source.pipes).filter_map(Pipe::fd);
        let all = pipes.map(|fd| (fd, PollFlags::IN)).chain(fds.iter().copied());
        let mut all = Vec::from_iter(all.map(|(fd, on)| PollFd::from_borrowed_fd(fd, on)));
        match poll(&mut all, Some(&TICK)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        self.collect_output();
        Ok(())
    }

    /// Does `work` in a thread that can be left behind, so that a call which blocks holds up
    /// neither a limit nor a cancellation.
    pub fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Halt> {
        let (done, working) = io::pipe()?;
        let thread = thread::spawn(move || (work(), drop(working)).0);
        while !thread.is_finished() {
            self.wait(Some((done.as_fd(), PollFlags::IN)))?;
        }
        thread.join().map_err(|_| anyhow!("a request of the hook's crashed in the pass").into())
    }

    pub fn send(&mut self, worker: &mut Helper, mut frame: &[u8]) -> Result<(), Halt> {
        while !frame.is_empty() {
            match worker.socket.write(frame) {
                Ok(count) => frame = &frame[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.wait(Some((worker.socket.as_fd(), PollFlags::OUT)))?;
                }
                // The worker has gone, but what it said before that is still there to be read.
                Err(_) => break,
            }
        }
        Ok(())
    }

    pub fn receive(&mut self, worker: &mut Helper) -> Result<Request, Halt> {
        let mut chunk = [0; 1 << 14];
        loop {
            if let Some(request) = protocol::take_request(&mut self.arrived)? {
                return Ok(request);
            }
            self.wait(Some((worker.socket.as_fd(), PollFlags::IN)))?;
            match worker.socket.read(&mut chunk) {
                Ok(count @ 1..) => self.arrived.extend(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return Err(Halt::WorkerGone),
            }
        }
    }

    /// Has the worker stop its hook and say where that was. No request is served meanwhile.
    pub fn ask_for_place(&mut self, worker: &mut Helper) -> Option<String> {
        worker.socket.shutdown(Shutdown::Write).ok()?;
        let (asked, mut chunk) = (Instant::now(), [0; 1 << 14]);
        while asked.elapsed() < PLACE_PATIENCE {
            match protocol::take_request(&mut self.arrived).ok()? {
                Some(Request::Place(place)) => return Some(place),
                Some(Request::Done(_)) => break,
                Some(_) => continue,
                None => self.wait_unchecked(&[(worker.socket.as_fd(), PollFlags::IN)]).ok()?,
            }
            match worker.socket.read(&mut chunk) {
                Ok(count @ 1..) => self.arrived.extend(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        None
    }

    pub fn worker_is_gone(&self) -> bool {
        self.worker.pipes.iter().any(|pipe| pipe.fd().is_none())
    }

    /// Adds a line of our own to the run's stderr.
    pub fn note(&mut self, text: &str) {
        let stderr = &mut self.streams[Stream::Stderr as usize];
        let line = format!("{}[heatshield: {text}]\n", if stderr.ends_line() { "" } else { "\n" });
        stderr.push(line.as_bytes());
        self.monitor.output(Stream::Stderr, line.as_bytes());
    }

    pub fn collect_output(&mut self) {
        for Source { pipes, is_shown, kept } in
            [&mut self.worker].into_iter().chain(&mut self.program)
        {
            for pipe in pipes {
                pipe.read_available(|stream, bytes| {
                    self.printed += bytes.len() as u64;
                    if *is_shown {
                        self.streams[stream as usize].push(bytes);
                        self.monitor.output(stream, bytes);
                    }
                    kept.iter_mut().for_each(|kept| kept[stream as usize].push(bytes));
                });
            }
        }
    }

    /// Takes the last output, and catches a breach that was quicker than the polling.
    pub fn finish(&mut self) -> Result<(), Halt> {
        self.collect_output();
        self.program.as_mut().map(Source::abandon).transpose()?;
        let (bytes, breach) = self.disk.take().map(|(usage, _)| usage.last_look()).unzip();
        self.disk_used = bytes;
        match breach.flatten() {
            Some(limit) => Err(Halt::Breach(limit)),
            None => self.check_output(),
        }
    }

    /// Whether the end of what was shown has this text.
    pub fn has_printed(&mut self, text: &str) -> bool {
        self.streams.iter_mut().any(|stream| stream.contains(text))
    }

    pub fn into_streams(self) -> [Tail; 2] {
        self.streams
    }

    /// Waits, without checks, until `is_done` or for `limit`.
    pub fn linger(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        self.collect_output();
        while !is_done(self) && started.elapsed() < limit && self.wait_unchecked(&[]).is_ok() {}
    }

    fn check_output(&self) -> Result<(), Halt> {
        match self.limits.output {
            Some(limit) if self.printed > limit => Err(Halt::Breach(Limit::Output)),
            _ => Ok(()),
        }
    }
}

impl Halt {
    /// If the worker went by itself, its status says why.
    pub fn explained_by(self, worker: &mut Helper) -> Self {
        let Self::WorkerGone = self else { return self };
        worker.kill();
        match worker.wait() {
            Ok(status) if status.signal() == Some(libc::SIGXFSZ) => Self::Breach(Limit::Disk),
            // A failed allocation aborts, and a panic does not.
            Ok(status) if status.signal() == Some(libc::SIGABRT) => Self::Breach(Limit::Memory),
            Ok(status) => anyhow!("the hook's worker ended before the hook did ({status})").into(),
            Err(error) => error.into(),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

impl Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Breach(limit) => write!(f, "the hook went past a limit ({limit:?})"),
            Self::Cancelled(cancellation) => cancellation.fmt(f),
            Self::Interrupted => f.write_str("the agent was told to stop"),
            Self::WorkerGone => f.write_str("the hook's worker is gone"),
            Self::Broken(error) => write!(f, "{error:#}"),
        }
    }
}
