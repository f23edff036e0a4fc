//! `systemctl` in a workspace, where no systemd runs. It asks the pass nothing.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::capability::services::{Call, Effect, REAL_SYSTEMCTL, Request, Services};
use crate::{log, say};

/// What `systemctl` exits with for a unit that is not running.
const INACTIVE: u8 = 3;
const NO_SYSTEMD: &str =
    "no systemd runs in a workspace; start the program itself, or use `service NAME start`";
/// These do nothing to a unit that is not running.
const HARMLESS: [&str; 4] = ["stop", "try-restart", "condrestart", "try-reload-or-restart"];

/// `name` may also be that of a link to `systemctl`, such as `runlevel`.
pub fn main(name: &str) -> ExitCode {
    answer(name).unwrap_or_else(|error| {
        log::report(name, &error);
        ExitCode::FAILURE
    })
}

fn answer(name: &str) -> Result<ExitCode> {
    let arguments = env::args_os().skip(1).map(|one| one.to_string_lossy().into_owned());
    let call = Services::all().check(&Request(arguments.collect())).ok();
    let call = call.filter(|_| name == "systemctl");
    let mut real = Command::new(REAL_SYSTEMCTL);
    // It would look for systemd even when it is told that there is none.
    real.arg0(name).args(env::args_os().skip(1).filter(|one| call.is_none() || one != "--now"));
    // A package that starts its service must still install. The tenant's own start must not seem
    // to have worked.
    let is_for_a_package = env::var_os("DPKG_MAINTSCRIPT_NAME").is_some();
    match &call {
        Some(call) if matches!(call.verb.name, "is-active" | "status") => {
            if !call.is_quiet() {
                say!("inactive");
            }
            return Ok(INACTIVE.into());
        }
        Some(call) if call.verb.effect == Effect::None => {}
        Some(call) if starts_a_unit(call) && !is_for_a_package => anyhow::bail!(NO_SYSTEMD),
        None if !is_for_a_package => {}
        // With this it changes links, and passes over whatever takes a running systemd.
        _ => _ = real.env("SYSTEMD_OFFLINE", "1"),
    }
    Err(real.exec()).context("failed to run the machine's systemctl")
}

fn starts_a_unit(call: &Call) -> bool {
    match call.verb.effect {
        Effect::Activity | Effect::Config => !HARMLESS.contains(&call.verb.name),
        _ => call.verb.name == "enable" && call.changes_activity(),
    }
}
