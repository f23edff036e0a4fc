//! The loop. It goes on polling while a pass runs, since Zaqar's messages expire.

use std::process::ExitStatus;
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::command::Running;
use super::pace::Pace;
use super::presence::Presence;
use super::resend::Resender;
use super::{Agent, LOCK_POLL, refresh_is_running, systemd};

pub enum Event {
    Reload,
    CommandEnded(std::io::Result<ExitStatus>),
    /// A result went out late, so the stack may move.
    Signalled,
}

impl Agent {
    /// Runs until SIGTERM.
    pub fn serve(mut self) -> Result<()> {
        self.handover.resends = true;
        let presence = Presence::announce(&self.paths, self.word(true))?;
        let (events, inbox) = mpsc::channel();
        handle_signals(events.clone(), presence.clone())?;
        let resender = Resender::start(&self.paths, events.clone());
        let heartbeat = systemd::ready();
        let mut pace = Pace::new(&self.settings);
        let mut next_poll = Instant::now() + self.settings.splay.mul_f64(fastrand::f64());
        let mut running: Option<Running> = None;
        // Whether the last round's changes still wait for their command.
        let mut pending = false;

        loop {
            if Instant::now() >= next_poll {
                let round = presence.undisturbed(|| self.collect());
                if round.brought_news {
                    pace.changed();
                }
                resender.wake(&self.handover, round.brought_news);
                next_poll = Instant::now() + pace.pause();
                pending |= running.is_none() || round.brought_news;
            }
            if pending && running.is_none() && !refresh_is_running(&self.paths) {
                pending = false;
                running = self.start_if_due(false).unwrap_or_else(|error| {
                    tracing::error!("{error:#}");
                    None
                });
                running.iter_mut().for_each(|running| running.report_to(events.clone()));
                crate::confine::release_memory();
            }
            presence.update(self.word(pending || running.is_some()));

            let waits_for_lock = pending && running.is_none();
            // Somebody else's pass may be cut short too.
            self.check_journal |= waits_for_lock;
            let wake =
                if waits_for_lock { next_poll.min(Instant::now() + LOCK_POLL) } else { next_poll };
            match heartbeat.wait(&inbox, wake) {
                None => continue,
                Some(Event::Signalled) => pace.moving(),
                Some(Event::Reload) => {
                    tracing::info!("reloading");
                    self.reload();
                    self.collector.forget();
                    self.check_journal = true;
                    pace = Pace::new(&self.settings);
                }
                Some(Event::CommandEnded(status)) => {
                    let Some(ended) = running.take() else { continue };
                    let deployed = ended.has_deployed(&self.paths);
                    self.command_ended(ended, status.ok());
                    if self.reload() {
                        pace = Pace::new(&self.settings);
                    } else if !deployed {
                        // If the command must be repeated, then at the ordinary pace.
                        continue;
                    }
                    if deployed {
                        pace.moving();
                    }
                }
            }
            next_poll = Instant::now();
        }
    }
}

/// SIGTERM ends the agent and leaves any pass running, since scripts restart the agent.
fn handle_signals(events: Sender<Event>, presence: Presence) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGHUP => _ = events.send(Event::Reload),
                _ => presence.exit(),
            }
        }
    });
    Ok(())
}
