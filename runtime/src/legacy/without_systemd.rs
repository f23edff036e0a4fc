//! `systemctl` in a workspace, where no systemd runs. It turns to init scripts, and asks the pass
//! nothing.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail};

use crate::capability::services::{Call, Effect, INACTIVE, REAL_SYSTEMCTL, Request, Services};
use crate::{files, log, say};

/// `name` may also be that of a link to `systemctl`, such as `runlevel`.
pub fn main(name: &str) -> ExitCode {
    answer(name).map(ExitCode::from).unwrap_or_else(|error| {
        log::report(name, &error);
        ExitCode::FAILURE
    })
}

fn answer(name: &str) -> Result<u8> {
    let arguments = env::args_os().skip(1).map(|one| one.to_string_lossy().into_owned());
    let call = Services::all().check(&Request(arguments.collect())).ok();
    let mut real = Command::new(REAL_SYSTEMCTL);
    // With `--now` it would look for systemd even when it is told that there is none.
    real.arg0(name).args(env::args_os().skip(1).filter(|one| call.is_none() || one != "--now"));
    // A package that starts its service must still install, and as in a container nothing starts.
    let is_for_a_package = env::var_os("DPKG_MAINTSCRIPT_NAME").is_some();
    let Some(call) = call.filter(|_| name == "systemctl") else {
        return if is_for_a_package { offline(real) } else { status_of(&mut real) };
    };
    match (call.verb.name, call.verb.effect) {
        ("is-active" | "status", _) => Ok(show_activity(&call)),
        (_, Effect::None) => status_of(&mut real),
        _ if is_for_a_package => offline(real),
        (verb, Effect::Activity | Effect::Config) => change_activity(verb, &call.units),
        (verb, _) => match offline(real)? {
            0 if call.changes_activity() && verb == "enable" => {
                change_activity("start", &call.units)
            }
            0 if call.changes_activity() && matches!(verb, "disable" | "mask") => {
                change_activity("stop", &call.units)
            }
            status => Ok(status),
        },
    }
}

/// It then changes links, and passes over whatever takes a running systemd.
fn offline(mut systemctl: Command) -> Result<u8> {
    status_of(systemctl.env("SYSTEMD_OFFLINE", "1"))
}

fn show_activity(call: &Call) -> u8 {
    let states = Vec::from_iter(call.units.iter().map(|unit| is_active(unit)));
    for is_active in states.iter().filter(|_| !call.is_quiet()) {
        say!("{}", if *is_active { "active" } else { "inactive" });
    }
    if states.contains(&true) { 0 } else { INACTIVE }
}

fn change_activity(verb: &str, units: &[String]) -> Result<u8> {
    let mut worst = 0;
    for unit in units {
        let action = match verb {
            "start" | "stop" | "restart" | "reload" => verb,
            "reload-or-restart" if !is_active(unit) => "start",
            _ if !is_active(unit) => continue,
            "try-restart" | "condrestart" => "restart",
            _ => "force-reload",
        };
        match init_script(unit) {
            Some(mut script) => worst = worst.max(status_of(script.arg(action))?),
            // Nothing can have started it.
            None if action == "stop" => {}
            None => bail!(
                "no systemd runs in a workspace, and {unit} has no script in /etc/init.d; start \
                 the program itself"
            ),
        }
    }
    Ok(worst)
}

fn is_active(unit: &str) -> bool {
    init_script(unit).is_some_and(|mut script| {
        let quiet = script.arg("status").stdout(Stdio::null()).stderr(Stdio::null());
        quiet.status().is_ok_and(|status| status.success())
    })
}

fn init_script(unit: &str) -> Option<Command> {
    let path = PathBuf::from("/etc/init.d").join(unit.strip_suffix(".service")?);
    let mut script = files::is_executable(&path).then(|| Command::new(path))?;
    // Otherwise it could hand the call back to `systemctl`.
    script.env("SYSTEMCTL_SKIP_REDIRECT", "1").current_dir("/");
    Some(script)
}

fn status_of(command: &mut Command) -> Result<u8> {
    let program = PathBuf::from(command.get_program());
    let status =
        command.status().with_context(|| format!("failed to run {}", program.display()))?;
    Ok(status.code().map_or(1, |code| code as u8))
}
