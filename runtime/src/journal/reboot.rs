//! A hook that asked for a reboot must not run again before it has happened.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Journal, Marker, State};
use crate::model::DeploymentId;

/// If the machine is still up after this long, the reboot is not coming.
const REBOOT_WAIT: Duration = Duration::from_secs(600);

impl Journal {
    pub fn note_reboot(&self, id: &DeploymentId, reboots: u32) -> Result<()> {
        self.mark(
            id,
            &Marker { reboots, rebooting: true, boot_id: self.boot_id(), ..Marker::default() },
        )
    }

    /// Whether a reboot was asked for and is still to come. Under a moved root the machine never
    /// reboots, so there it counts as having happened unless it was asked for `since` then.
    pub fn awaits_reboot(&self, since: SystemTime) -> bool {
        self.unfinished().iter().filter(|id| self.state(id) == State::Rebooting).any(|id| {
            let asked = self.marker_path(id).metadata().and_then(|found| found.modified());
            let asked = asked.unwrap_or(SystemTime::UNIX_EPOCH);
            let in_this_boot = match self.marker(id).and_then(|marker| marker.boot_id) {
                None => asked > since,
                then => then == self.boot_id(),
            };
            in_this_boot && asked.elapsed().unwrap_or_default() < REBOOT_WAIT
        })
    }

    fn boot_id(&self) -> Option<String> {
        self.is_system.then(crate::confine::tree::boot_id).flatten()
    }
}
