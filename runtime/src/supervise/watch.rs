//! The one place where a run waits. Every wait collects output and checks the limits.

use std::fmt::{self, Display};
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::helper::Helper;
use super::pipes::{Pipe, Stream, Tail};
use super::usage::{Disk, Poller};
use super::{Sink, stop};
use crate::policy::{Limit, Limits};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };

/// Why a run ends before its hook returns.
pub enum Halt {
    Breach(Limit),
    Interrupted,
    WorkerGone,
    Broken(anyhow::Error),
}

pub struct Watch<'a> {
    limits: Limits,
    started: Instant,
    sink: Sink<'a>,
    streams: [Tail; 2],
    printed: u64,
    worker_pipes: Vec<Pipe>,
    disk: Option<(Disk, Poller)>,
}

impl<'a> Watch<'a> {
    pub fn new(limits: Limits, sink: Sink<'a>) -> Self {
        Self {
            limits,
            started: Instant::now(),
            sink,
            streams: Default::default(),
            printed: 0,
            worker_pipes: Vec::new(),
            disk: None,
        }
    }

    pub fn follow(&mut self, worker: &mut Helper, disk: Option<Disk>) -> io::Result<()> {
        let ends =
            std::mem::take(&mut worker.pipes).into_iter().zip([Stream::Stdout, Stream::Stderr]);
        let pipes = ends.filter_map(|(end, stream)| Some(Pipe::new(stream, end?)));
        self.worker_pipes = pipes.collect::<io::Result<_>>()?;
        self.disk = disk.map(|disk| (disk.clone(), Poller::start(move || disk.breach())));
        Ok(())
    }

    /// Returns when one of `fds` is ready, or soon anyway.
    pub fn wait(&mut self, fds: &[(BorrowedFd<'_>, PollFlags)]) -> Result<(), Halt> {
        let pipes = self.worker_pipes.iter().filter_map(Pipe::fd).map(|fd| (fd, PollFlags::IN));
        let all = pipes.chain(fds.iter().copied());
        let mut all: Vec<PollFd<'_>> =
            all.map(|(fd, on)| PollFd::from_borrowed_fd(fd, on)).collect();
        match poll(&mut all, Some(&TICK)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(io::Error::from(error).into()),
        }
        self.pump_worker();

        if stop::requested() {
            Err(Halt::Interrupted)
        } else if self.time_left() == Some(Duration::ZERO) {
            Err(Halt::Breach(Limit::Timeout))
        } else if let Some(limit) = self.disk.as_ref().and_then(|(_, poller)| poller.breach()) {
            Err(Halt::Breach(limit))
        } else {
            self.check_output()
        }
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.limits.timeout.map(|timeout| timeout.saturating_sub(self.started.elapsed()))
    }

    pub fn worker_is_gone(&self) -> bool {
        self.worker_pipes.iter().any(|pipe| pipe.fd().is_none())
    }

    /// Counts output against the limit. If `shown`, it also goes to the log and to Heat.
    pub fn printed(&mut self, stream: Stream, bytes: &[u8], shown: bool) {
        self.printed += bytes.len() as u64;
        if shown {
            self.streams[stream as usize].push(bytes);
            (self.sink)(stream, bytes);
        }
    }

    /// Takes the worker's last words, and catches a breach that was quicker than the polling.
    pub fn finish(&mut self) -> Result<(), Halt> {
        self.pump_worker();
        match self.disk.take().and_then(|(disk, _)| disk.final_breach()) {
            Some(limit) => Err(Halt::Breach(limit)),
            None => self.check_output(),
        }
    }

    pub fn into_streams(self) -> [Tail; 2] {
        self.streams
    }

    fn pump_worker(&mut self) {
        let mut pipes = std::mem::take(&mut self.worker_pipes);
        for pipe in &mut pipes {
            pipe.pump(|stream, bytes| self.printed(stream, bytes, true));
        }
        self.worker_pipes = pipes;
    }

    fn check_output(&self) -> Result<(), Halt> {
        match self.limits.output {
            Some(limit) if self.printed > limit => Err(Halt::Breach(Limit::Output)),
            _ => Ok(()),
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
            Self::Interrupted => f.write_str("the agent was told to stop"),
            Self::WorkerGone => f.write_str("the hook's worker is gone"),
            Self::Broken(error) => write!(f, "{error:#}"),
        }
    }
}
