//! `services`: the same requests to the pass that `systemctl` makes in a private copy.

use wasmtime::Result;

use super::link::bindings::heatshield::hook::services::{Action, Host};
use super::{State, ask};
use crate::capability::programs::Finished;
use crate::capability::{Request, services};

impl Host for State {
    fn control(&mut self, action: Action, unit: String) -> Result<Result<(), String>> {
        let verb = match action {
            Action::Start => "start",
            Action::Stop => "stop",
            Action::Restart => "restart",
            Action::TryRestart => "try-restart",
            Action::Reload => "reload",
            Action::ReloadOrRestart => "reload-or-restart",
            Action::Enable => "enable",
            Action::Disable => "disable",
        };
        Ok(success(systemctl(&[verb, "--", &unit])?))
    }

    fn daemon_reload(&mut self) -> Result<Result<(), String>> {
        Ok(success(systemctl(&["daemon-reload"])?))
    }

    fn is_active(&mut self, unit: String) -> Result<Result<bool, String>> {
        Ok(answer(systemctl(&["is-active", "--", &unit])?))
    }

    fn is_enabled(&mut self, unit: String) -> Result<Result<bool, String>> {
        Ok(answer(systemctl(&["is-enabled", "--", &unit])?))
    }
}

fn systemctl(arguments: &[&str]) -> Result<Finished> {
    ask(Request::Services(services::Request(arguments.iter().map(|one| (*one).into()).collect())))
}

fn success(finished: Finished) -> Result<(), String> {
    if finished.code == 0 {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&finished.stderr).trim().into())
}

/// A query that has an answer prints the state, whatever its status.
fn answer(finished: Finished) -> Result<bool, String> {
    if finished.stdout.is_empty() {
        success(finished).map(|()| true)
    } else {
        Ok(finished.code == 0)
    }
}
