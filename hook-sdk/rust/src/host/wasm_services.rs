//! The host's `services`.

use super::bindings::heatshield::hook::services as wit;
use crate::services::Action;
use crate::{Error, Result};

pub fn control(action: Action, unit: &str) -> Result<()> {
    let action = match action {
        Action::Start => wit::Action::Start,
        Action::Stop => wit::Action::Stop,
        Action::Restart => wit::Action::Restart,
        Action::TryRestart => wit::Action::TryRestart,
        Action::Reload => wit::Action::Reload,
        Action::ReloadOrRestart => wit::Action::ReloadOrRestart,
        Action::Enable => wit::Action::Enable,
        Action::Disable => wit::Action::Disable,
    };
    wit::control(action, unit).map_err(Error::new)
}

pub fn daemon_reload() -> Result<()> {
    wit::daemon_reload().map_err(Error::new)
}

pub fn is_active(unit: &str) -> Result<bool> {
    wit::is_active(unit).map_err(Error::new)
}

pub fn is_enabled(unit: &str) -> Result<bool> {
    wit::is_enabled(unit).map_err(Error::new)
}
