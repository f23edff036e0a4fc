//! The machine's host name. It has no key of its own in policy: whoever could read it from
//! `/etc/hostname`, or by running a program, may ask for it.

use std::path::Path;

use super::files::{Files, Refusal};
use crate::model::Exec;

const FILE: &str = "/etc/hostname";

pub fn read(granted: &Files, exec: Exec) -> Result<String, Refusal> {
    let mut paths = granted.read.iter().chain(&granted.write);
    if exec == Exec::None && !paths.any(|path| Path::new(FILE).starts_with(path)) {
        return Err(Refusal::Read(FILE.into()));
    }
    Ok(rustix::system::uname().nodename().to_string_lossy().into_owned())
}
