//! The loop. It goes on polling while a pass runs, since Zaqar's messages expire.

use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::admission::CloudInit;
use super::command::Running;
use super::parallel::Starter;
use super::poll_schedule::PollSchedule;
use super::resend::Resender;
use super::status_socket::{Call, StatusSocket};
use super::{Agent, LOCK_POLL, metrics, refresh_is_running, systemd};
use crate::confine::mark::Mark;
use crate::refresh::SUSPENDED;

/// A result that is found undelivered may have only just been handed to its pass's own delivery.
const PASS_GOES_FIRST: Duration = Duration::from_millis(500);

pub enum Event {
    Reload,
    CommandEnded(std::io::Result<ExitStatus>),
    /// A result went out late, so the stack may move.
    Signalled,
    /// Someone has approved or cancelled a held deployment, and waits for this to be closed.
    Woken(UnixStream),
    ParallelRunEnded,
    ParallelPassEnded,
}

impl Agent {
    /// Runs until SIGTERM.
    pub fn serve(mut self) -> Result<()> {
        Mark::AGENT.take();
        (self.handover.resends, self.handover.serves_queue) = (true, true);
        let socket = StatusSocket::announce(&self.paths, self.status(true))?;
        let (events, inbox) = mpsc::channel();
        handle_signals(events.clone(), socket.clone())?;
        let (signalled, woken, run_ended) = (events.clone(), events.clone(), events.clone());
        socket.on(Call::Wake, move |caller| _ = woken.send(Event::Woken(caller)));
        socket.on(Call::Signalled, move |_| _ = run_ended.send(Event::ParallelRunEnded));
        let mut parallel = Starter::new(&self.paths);
        let mut resender =
            Resender::start(&self.paths, move || _ = signalled.send(Event::Signalled));
        let mut metrics = metrics::Writer::new(&self.paths);
        let heartbeat = systemd::ready();
        let mut schedule = PollSchedule::new(&self.settings);
        let mut next_poll = Instant::now() + self.settings.splay.mul_f64(fastrand::f64());
        let mut running: Option<Running> = None;
        // Whether the last round's changes still wait for their command.
        let mut pending = false;
        // Whether code has run that an idle agent has no use for.
        let mut has_worked = true;

        loop {
            let is_due = Instant::now() >= next_poll;
            let awaited_cloud_init = self.admission.awaits_cloud_init();
            if is_due && !self.admit(CloudInit::Await) {
                resender.pause();
                let is_brief = self.admission.awaits_cloud_init();
                next_poll = Instant::now() + if is_brief { LOCK_POLL } else { schedule.pause() };
            } else if is_due {
                if awaited_cloud_init {
                    // It may have written settings.
                    schedule = PollSchedule::new(&self.settings);
                }
                // A running pass reads what is in memory by its descriptor, which must stay open.
                if running.is_none() {
                    self.collector.cache.store_again();
                }
                let round = socket.hold_off_exit(|| self.collect());
                if round.brought_news {
                    schedule.changed();
                    resender.forget_unlisted();
                }
                resender.look(&self.handover, PASS_GOES_FIRST);
                next_poll = Instant::now() + schedule.pause();
                pending |= running.is_none() || round.brought_news;
                parallel.forget();
            }
            pending &= self.admission.is_granted();
            if pending && running.is_none() && !refresh_is_running(&self.paths) {
                pending = false;
                running = self.start_if_due(false).unwrap_or_else(|error| {
                    tracing::error!("{error:#}");
                    None
                });
                running.iter_mut().for_each(|running| running.report_to(events.clone()));
                crate::confine::release_memory();
            }
            if self.admission.is_granted()
                && let Err(error) = parallel.start_if_due(&self.handover, self.started, &events)
            {
                tracing::error!("{error:#}");
            }
            let busy = pending || running.is_some() || parallel.running > 0;
            if !busy {
                self.note_obstacle();
            }
            socket.update(self.status(busy));
            self.settings.metrics_file.iter().for_each(|file| metrics.refresh(file));
            has_worked |= busy;
            if has_worked && !busy && !schedule.is_moving() {
                has_worked = false;
                crate::confine::release_code();
            }

            // Somebody else's pass may be cut short too.
            self.check_journal |= pending && running.is_none();
            // A pass may end or queue a deployment at any moment, and says nothing of either.
            let has_pass = pending || running.is_some();
            let wake = if has_pass { next_poll.min(Instant::now() + LOCK_POLL) } else { next_poll };
            match heartbeat.wait(&inbox, wake) {
                None => continue,
                Some(Event::Signalled) => schedule.moving(),
                Some(Event::ParallelRunEnded) => {
                    // Many may end within one pause, and one poll serves them all.
                    schedule.moving();
                    next_poll = next_poll.min(Instant::now() + schedule.pause());
                    continue;
                }
                Some(Event::ParallelPassEnded) => {
                    parallel.running -= 1;
                    continue;
                }
                Some(Event::Woken(caller)) => {
                    parallel.forget();
                    (pending, self.check_journal, self.has_news) = (true, true, true);
                    // A `status --wait` that follows the caller must find the agent busy.
                    socket.update(self.status(true));
                    drop(caller);
                    if self.admission.is_granted() {
                        continue;
                    }
                }
                Some(Event::Reload) => {
                    tracing::info!("reloading");
                    self.reload();
                    self.collector.forget();
                    self.check_journal = true;
                    schedule = PollSchedule::new(&self.settings);
                }
                Some(Event::CommandEnded(status)) => {
                    let Some(ended) = running.take() else { continue };
                    // A pass that could store nothing has touched the journal all the same, and
                    // must not be repeated without a pause.
                    let code = status.as_ref().ok().and_then(ExitStatus::code);
                    let deployed =
                        code != Some(SUSPENDED.into()) && ended.has_deployed(&self.paths);
                    self.command_ended(ended, status.ok());
                    resender.forget_unlisted();
                    if self.reload() {
                        schedule = PollSchedule::new(&self.settings);
                    } else if !deployed {
                        // If the command must be repeated, then at the ordinary pace.
                        continue;
                    }
                    if deployed {
                        schedule.moving();
                    }
                }
            }
            next_poll = Instant::now();
        }
    }
}

/// SIGTERM ends the agent and leaves any pass running, since scripts restart the agent.
fn handle_signals(events: Sender<Event>, socket: StatusSocket) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGHUP => _ = events.send(Event::Reload),
                _ => socket.exit(),
            }
        }
    });
    Ok(())
}
