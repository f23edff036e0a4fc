//! `systemctl` and `service` inside a private copy. They decide nothing: the pass does.

use std::env;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};

use crate::capability::programs::Finished;
use crate::capability::services::{REAL_SYSTEMCTL, Request, SOCKET};
use crate::log;
use crate::worker::protocol;

/// On most machines the last six are links to `systemctl`, and so in a copy they lead here too.
pub const NAMES: [&str; 8] =
    ["systemctl", "service", "runlevel", "reboot", "halt", "poweroff", "shutdown", "telinit"];

/// The actions for which `service` turns to systemd, and not to an init script.
#[rustfmt::skip]
const ACTIONS: &[&str] = &[
    "start", "stop", "restart", "try-restart", "condrestart", "reload", "force-reload", "status",
];

fn arguments() -> Vec<String> {
    env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect()
}

/// Any user of the copy may call, so this needs no root of heatshield's and no home directory.
pub fn main(name: &str) -> ExitCode {
    let ended = match name {
        "systemctl" => systemctl(),
        "service" => service(),
        "runlevel" => run_real(name),
        // The pass refuses these, which fails the deployment.
        _ => ask(vec![name.into()]),
    };
    ended.unwrap_or_else(|error| {
        log::report(name, &error);
        ExitCode::FAILURE
    })
}

fn systemctl() -> Result<ExitCode> {
    let arguments = arguments();
    // With these it only reads and writes files, which are the copy's.
    let is_local = |argument: &String| {
        ["--root", "--global", "--help", "-h"].contains(&argument.as_str())
            || argument.starts_with("--root=")
    };
    if arguments.iter().any(is_local) {
        return run_real("systemctl");
    }
    ask(arguments)
}

fn run_real(name: &str) -> Result<ExitCode> {
    let error = Command::new(REAL_SYSTEMCTL).arg0(name).args(arguments()).exec();
    Err(error).context("failed to run the machine's systemctl")
}

fn service() -> Result<ExitCode> {
    match arguments().as_slice() {
        [all] if all == "--status-all" => ask(vec!["list-units".into(), "--type=service".into()]),
        [name, action, ..] if ACTIONS.contains(&action.as_str()) => {
            ask(vec![action.clone(), "--".into(), name.strip_suffix(".sh").unwrap_or(name).into()])
        }
        // Such as `configtest`. The script runs in the copy, like any other program.
        [name, rest @ ..] if !rest.is_empty() => {
            let error = Command::new(Path::new("/etc/init.d").join(name)).args(rest).exec();
            Err(error).with_context(|| format!("failed to run /etc/init.d/{name}"))
        }
        _ => bail!("usage: service NAME ACTION"),
    }
}

fn ask(arguments: Vec<String>) -> Result<ExitCode> {
    let mut pass = UnixStream::connect(SOCKET)
        .context("under this name, heatshield works only for a hook in a private copy")?;
    protocol::send(&mut pass, &Request(arguments))?;
    let Finished { code, stdout, stderr } = protocol::receive(&mut pass)?;
    // A reader such as `grep -q` may have gone already, and the status still counts.
    let _ = io::stdout().write_all(&stdout).and(io::stdout().flush());
    let _ = io::stderr().write_all(&stderr);
    Ok(u8::try_from(code).unwrap_or(1).into())
}
