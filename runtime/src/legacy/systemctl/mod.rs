//! `systemctl` and `service` inside a private copy. They decide nothing: the pass does.

mod start;
mod unit_file;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use crate::capability::programs::Finished;
use crate::capability::services::{
    AS_SYSTEMD, Answer, ENABLEMENT_DIRS, Message, REAL_SYSTEMCTL, Request, SOCKET, UnitChange,
};
use crate::worker::protocol;
use crate::{files, log};

/// On most machines the last six are links to `systemctl`, and so in a copy they lead here too.
#[rustfmt::skip]
pub const NAMES: [&str; 10] = [
    "systemctl", "service", "hostnamectl", "timedatectl",
    "runlevel", "reboot", "halt", "poweroff", "shutdown", "telinit",
];

/// The actions for which `service` turns to systemd, and not to an init script.
#[rustfmt::skip]
const ACTIONS: &[&str] = &[
    "start", "stop", "restart", "try-restart", "condrestart", "reload", "force-reload", "status",
];

/// With this set to 1, `systemctl` works on files and asks no systemd.
const OFFLINE: &str = "SYSTEMD_OFFLINE";

fn arguments() -> Vec<String> {
    env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect()
}

/// Any user of the copy may call, so this needs no root of heatshield's and no home directory.
pub fn main(name: &str) -> ExitCode {
    let ended = match name {
        "systemctl" => systemctl(),
        "service" => service(),
        "hostnamectl" | "timedatectl" => change_setting(name),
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
    if arguments.iter().any(is_local) || env::var_os(OFFLINE).is_some_and(|set| set == "1") {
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

/// Only the plan of a host script has these stand-ins. The pass notes the call as one that it could
/// not see through.
fn change_setting(tool: &str) -> Result<ExitCode> {
    let mut words = arguments();
    words.retain(|word| !word.starts_with('-'));
    let words = Vec::from_iter(words.iter().map(String::as_str));
    if let ("hostnamectl", [] | ["status" | "hostname"]) = (tool, &words[..]) {
        io::stdout().write_all(&fs::read("/etc/hostname")?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let code = ask([tool].iter().chain(&words).map(|word| word.to_string()).collect())?;
    match words[..] {
        ["set-hostname" | "hostname", name] => fs::write("/etc/hostname", format!("{name}\n"))?,
        ["set-timezone", zone] => {
            files::remove(Path::new("/etc/localtime"))?;
            symlink(format!("../usr/share/zoneinfo/{zone}"), "/etc/localtime")?;
        }
        _ => {}
    }
    Ok(code)
}

fn ask(arguments: Vec<String>) -> Result<ExitCode> {
    let code = match tell(&Message::Call(Request(arguments)))? {
        Answer::Finished(Finished { code, stdout, stderr }) => {
            // A reader such as `grep -q` may have gone already, and the status still counts.
            let _ = io::stdout().write_all(&stdout).and(io::stdout().flush());
            let _ = io::stderr().write_all(&stderr);
            code
        }
        Answer::QueryInCopy(arguments) => run_in_copy(&arguments)?,
        Answer::ChangeInCopy(change) => change_in_copy(&change).map(|()| 0)?,
    };
    Ok(u8::try_from(code).unwrap_or(1).into())
}

fn change_in_copy(change: &UnitChange) -> Result<()> {
    if let Some(arguments) = &change.enablement {
        let before = enablement();
        // In a plan a change counts as having worked, whatever the status.
        run_in_copy(arguments)?;
        let changed = Vec::from_iter(before.symmetric_difference(&enablement()).cloned());
        tell::<()>(&Message::Linked(changed.into_iter().map(|(path, _)| path).collect()))?;
    }
    rustix::thread::set_name(AS_SYSTEMD)?;
    let mut made = change.started.iter().flat_map(|unit| start::make_paths(unit, &change.unshown));
    made.try_for_each(|one| tell(&Message::Made(one)))
}

fn tell<T: DeserializeOwned>(message: &Message) -> Result<T> {
    let mut pass = UnixStream::connect(SOCKET)
        .context("under this name, heatshield works only for a hook in a private copy")?;
    protocol::send(&mut pass, message)?;
    protocol::receive(&mut pass)
}

fn run_in_copy(arguments: &[String]) -> Result<i32> {
    let mut command = Command::new(REAL_SYSTEMCTL);
    let status = command.arg0("systemctl").args(arguments).env(OFFLINE, "1").status();
    Ok(status.context("failed to run the machine's systemctl")?.code().unwrap_or(1))
}

/// Each path at which enabling a unit may put a link, and where that leads now.
fn enablement() -> BTreeSet<(PathBuf, Option<PathBuf>)> {
    let inside = |dir: &Path| files::list(dir).unwrap_or_default();
    let top = ENABLEMENT_DIRS.iter().flat_map(|dir| inside(Path::new(dir)));
    let all = top.flat_map(|path| inside(&path).into_iter().chain([path]));
    let named = all.filter(|path| path.to_str().is_some());
    named.map(|path| (path.clone(), fs::read_link(path).ok())).collect()
}
