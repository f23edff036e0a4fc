//! systemd's units. The hook's policy must name each one that it changes in `services`.
//!
//! With `changes = "commit"`, a change to a unit first makes the files written so far real. If the
//! hook then fails, the host puts the files and the units back. A refused call fails the
//! deployment, even if the hook goes on.
//!
//! In a native test there is no host, so every call fails and the machine is left alone.

use crate::{Result, host};

/// What to do to a unit, as `systemctl` names it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// Starts it unless it is running.
    Start,
    /// Stops it.
    Stop,
    /// Stops it if it is running, and starts it.
    Restart,
    /// Restarts it only if it is running.
    TryRestart,
    /// Has it read its config again.
    Reload,
    /// Reloads it if it can be reloaded, and restarts it otherwise.
    ReloadOrRestart,
    /// Has it start at boot.
    Enable,
    /// Keeps it from starting at boot.
    Disable,
}

/// Changes a unit, such as `nginx.service`, and waits until that is done.
pub fn control(action: Action, unit: &str) -> Result<()> {
    host::services::control(action, unit)
}

/// Has systemd read its unit files again. Any `services` grant allows it.
pub fn daemon_reload() -> Result<()> {
    host::services::daemon_reload()
}

/// Whether a unit is running. It need not be a granted one.
pub fn is_active(unit: &str) -> Result<bool> {
    host::services::is_active(unit)
}

/// Whether a unit starts at boot. It need not be a granted one.
pub fn is_enabled(unit: &str) -> Result<bool> {
    host::services::is_enabled(unit)
}
