//! Readiness, status and the watchdog. Outside systemd, all of it does nothing.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use super::status_socket::AgentStatus;
use crate::mutex::locked;

/// They are meant for the agent, and a service that a script starts would take them for its own.
pub const VARIABLES: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];
/// Longer than any round in which every request runs into its deadline.
const STUCK: Duration = Duration::from_secs(600);

/// Feeds the watchdog for as long as the loop keeps coming back to wait.
pub struct Heartbeat {
    working_since: Arc<Mutex<Option<Instant>>>,
}

pub fn ready() -> Heartbeat {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    let working_since = Arc::new(Mutex::new(Some(Instant::now())));
    if let Some(timeout) = sd_notify::watchdog_enabled() {
        let working_since = working_since.clone();
        std::thread::spawn(move || {
            loop {
                let since = *locked(&working_since);
                if since.is_none_or(|since: Instant| since.elapsed() < STUCK) {
                    let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                }
                std::thread::sleep((timeout / 3).min(Duration::from_secs(10)));
            }
        });
    }
    Heartbeat { working_since }
}

impl Heartbeat {
    pub fn wait<T>(&self, inbox: &Receiver<T>, until: Instant) -> Option<T> {
        let set = |since| *locked(&self.working_since) = since;
        set(None);
        let event = inbox.recv_timeout(until.saturating_duration_since(Instant::now())).ok();
        set(Some(Instant::now()));
        event
    }
}

pub fn status(AgentStatus { sources, busy, awaits_cloud_init, obstacle, .. }: &AgentStatus) {
    let failing =
        sources.iter().filter(|one| one.is_transport()).find_map(|one| one.error.as_ref());
    let text = match failing {
        _ if *awaits_cloud_init => "Waiting for cloud-init".into(),
        _ if let Some(cause) = obstacle => format!("Idle: {cause}"),
        Some(error) => format!("Cannot reach Heat: {error}"),
        None if *busy => "Deploying".into(),
        None => "Waiting for deployments".into(),
    };
    let _ = sd_notify::notify(&[NotifyState::Status(&crate::text::inert(&text))]);
}
