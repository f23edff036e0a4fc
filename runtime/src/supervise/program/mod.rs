//! Runs one native program for a hook, and collects its output until it exits.

mod launch;
mod running;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

pub use launch::Launch;
use running::Running;

use super::pipes::{Pipe, Stream, Tail};
use super::place::Place;
use super::usage::{Poller, process_breach};
use super::warden::Verdict;
use super::watch::{Halt, Watch};
use crate::confine::tree;
use crate::paths::Paths;
use crate::policy::Grant;
use crate::worker::wit::{Command, Finished, RunError};

/// The most of a captured stdout.
const CAPTURE_LIMIT: usize = 64 << 20;
/// How long output may lag behind the exit, as it does through `exec > >(tee log)`.
const LINGER: Duration = Duration::from_millis(200);

struct Output {
    pipes: [Pipe; 2],
    shown: bool,
    kept: Option<[Tail; 2]>,
}

pub fn run(
    paths: &Paths,
    grant: &Grant,
    place: &Place,
    command: &Command,
    tee: bool,
    watch: &mut Watch<'_>,
) -> Result<Result<Finished, RunError>, Halt> {
    let launch = match Launch::new(paths, grant, place, command) {
        Ok(launch) => launch,
        Err(refused) => return Ok(Err(refused)),
    };
    let (mut running, pipes) = match Running::start(&launch, grant, place, watch)? {
        Ok(started) => started,
        Err(error) => return Ok(Err(launch.explain_to_operator(&error))),
    };
    let captures = command.capture && !tee;
    let stdout = if captures { Tail::new(CAPTURE_LIMIT) } else { Tail::default() };
    let kept = (captures || tee).then(|| [stdout, Tail::default()]);
    let mut output = Output { pipes, shown: !captures, kept };

    let timeout = command.timeout_ms.map(Duration::from_millis);
    let waited = wait(&mut running, timeout, grant, &mut output, watch);
    drop(running);
    let lingered = output.linger(watch);
    let kept = output.close()?;
    let code = match waited.and_then(|verdict| lingered.map(|()| verdict))? {
        None => return Ok(Err(RunError::TimedOut)),
        Some(Verdict::Exited(code)) => code,
        Some(Verdict::Breach(limit)) => return Err(Halt::Breach(limit)),
        Some(Verdict::NotStarted(why)) => return Ok(Err(why)),
    };
    if captures && kept[0].dropped > 0 {
        let excess =
            format!("{} printed more than the 64 MiB that can be captured", command.program);
        return Ok(Err(RunError::Failed(excess)));
    }
    let [stdout, stderr] = kept.map(Tail::into_bytes);
    Ok(Ok(Finished { code, stdout, stderr }))
}

/// `None` if the hook's own timeout for the program ran out.
fn wait(
    running: &mut Running,
    timeout: Option<Duration>,
    grant: &Grant,
    output: &mut Output,
    watch: &mut Watch<'_>,
) -> Result<Option<Verdict>, Halt> {
    let (started, limits, pid) = (Instant::now(), grant.limits.clone(), running.pid());
    let confined = running.is_confined();
    let poller = limits.memory.or(limits.processes).map(|_| {
        Poller::start(move || {
            let mut processes = tree::descendants(pid);
            // The warden is ours, and does not count.
            processes.extend(tree::Process::read(pid).filter(|_| !confined));
            process_breach(&processes, &limits)
        })
    });
    loop {
        let pipes = output.pipes.iter().filter_map(Pipe::fd);
        let fds: Vec<_> = pipes.chain([running.as_fd()]).map(|fd| (fd, PollFlags::IN)).collect();
        watch.wait(&fds)?;
        output.pump(watch);
        if let Some(limit) = poller.as_ref().and_then(Poller::breach) {
            return Err(Halt::Breach(limit));
        } else if let Some(verdict) = running.verdict()? {
            return Ok(Some(verdict));
        } else if watch.worker_is_gone() {
            return Err(Halt::WorkerGone);
        } else if timeout.is_some_and(|timeout| started.elapsed() > timeout) {
            return Ok(None);
        }
    }
}

impl Output {
    fn pump(&mut self, watch: &mut Watch<'_>) {
        for pipe in &mut self.pipes {
            pipe.pump(|stream: Stream, bytes: &[u8]| {
                watch.printed(stream, bytes, self.shown);
                if let Some(kept) = &mut self.kept {
                    kept[stream as usize].push(bytes);
                }
            });
        }
    }

    fn linger(&mut self, watch: &mut Watch<'_>) -> Result<(), Halt> {
        let exited = Instant::now();
        loop {
            self.pump(watch);
            let open = self.pipes.iter().filter_map(Pipe::fd);
            let open: Vec<_> = open.map(|fd| (fd, PollFlags::IN)).collect();
            if open.is_empty() || exited.elapsed() > LINGER {
                return Ok(());
            }
            watch.wait(&open)?;
        }
    }

    fn close(self) -> std::io::Result<[Tail; 2]> {
        self.pipes.into_iter().try_for_each(Pipe::abandon)?;
        Ok(self.kept.unwrap_or_default())
    }
}
