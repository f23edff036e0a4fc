//! What the pass and the stand-in for `systemctl` tell each other in a plan, where the stand-in does
//! systemd's work on the copy's files.

use std::ffi::{CStr, OsString};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The stand-in takes this name while it starts units. The files that it uses then need no grant,
/// since in a real run the machine's systemd uses them.
pub const AS_SYSTEMD: &CStr = c"planned-systemd";

#[derive(Debug, Deserialize, Serialize)]
pub struct UnitChange {
    /// Arguments for the real `systemctl`, which makes or removes links.
    pub enablement: Option<Vec<String>>,
    /// The units that start.
    pub started: Vec<String>,
    /// Places of which the copy does not show what the machine has, so nothing is made in them.
    pub unshown: Vec<PathBuf>,
}

/// An empty directory, an empty file or a link that was made for a unit.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Made {
    pub path: OsString,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}
