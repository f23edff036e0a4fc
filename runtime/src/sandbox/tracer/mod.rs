//! Watches the programs of a planned run: which files they use, where they connect, and what they
//! try that a copy cannot show.
//!
//! The tracer is a process of its own, outside the run's namespaces. It gathers its findings until
//! the last program has ended, and then sends them to the pass. Nothing is enforced by them.

mod files;
mod kernel;
mod settings;
mod sockets;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::Helper;
use crate::confine::trace::{self, Call};
use crate::confine::tree;
use crate::text::clipped;
use crate::worker::protocol;

/// How many different attempts and addresses are kept, and how much of each.
const NOTE_LIMIT: usize = 256;
const NOTE_LENGTH: usize = 300;
/// The bytes of all the paths that are kept.
const PATHS_LIMIT: usize = 64 << 20;

/// What a run's programs did, beyond what its copy holds.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Findings {
    /// Attempts on the machine itself, each as a kind and its object, such as `mount: /mnt`.
    pub unseen: Vec<String>,
    /// TCP addresses at which nothing in the copy listened.
    pub addresses: BTreeSet<SocketAddr>,
    /// Absolute paths, as the programs spelt them. They need not exist.
    pub files: BTreeMap<OsString, FileUse>,
    /// Whether a list was too long to be kept whole.
    pub is_partial: bool,
}

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum FileUse {
    Looked,
    Written,
    Read,
    Listed,
}

/// What the programs are told of their attempts on the kernel.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Attempts {
    /// They fail, as in the real run.
    Fail,
    /// They seem to work where that can be feigned, as they would for root of the machine.
    Succeed,
}

/// The pass's handle on a tracer.
pub(super) struct Tracer {
    process: Helper,
    attempts: Attempts,
    /// The programs that a host script left running.
    survivors: BTreeSet<String>,
}

impl Tracer {
    /// Returns when `init`, which must have no programs yet, is being followed.
    pub fn attach(init: Pid, attempts: Attempts) -> Result<Self> {
        let mut process = Helper::start("__tracer", Stdio::null(), Stdio::null())?;
        protocol::send(&mut process.socket, &(init.as_raw_pid(), attempts))?;
        let seized: Result<(), String> = protocol::receive(&mut process.socket)?;
        seized.map_err(|cause| {
            anyhow!(
                "failed to trace its programs: {cause}; a plan needs ptrace, which a debugger or \
                 the sysctl kernel.yama.ptrace_scope = 3 rules out"
            )
        })?;
        Ok(Self { process, attempts, survivors: BTreeSet::new() })
    }

    /// A host script's daemons would go on running, and a copy's are about to be killed.
    pub fn note_survivors(&mut self, init: Pid) {
        if self.attempts == Attempts::Fail {
            return;
        }
        let alive = tree::descendants(init).into_iter().filter(|process| process.is_alive);
        let room = NOTE_LIMIT.saturating_sub(self.survivors.len());
        self.survivors.extend(alive.map(|process| name_of(process.pid)).take(room));
    }

    /// Init must have been killed, or this waits for it.
    pub fn finish(mut self) -> Findings {
        let lost = |_| Findings { is_partial: true, ..Findings::default() };
        let mut found = protocol::receive(&mut self.process.socket).unwrap_or_else(lost);
        let survivors = self.survivors.iter().filter(|name| !name.is_empty());
        found.unseen.extend(survivors.map(|name| format!("process: {name} is left running")));
        found
    }
}

/// The tracer process itself.
pub fn main() -> Result<()> {
    let mut pass = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (init, attempts): (i32, Attempts) = protocol::receive(&mut pass)?;
    let seized = trace::seize(Pid::from_raw(init).context("init has a pid")?);
    protocol::send(&mut pass, &seized.map_err(|error| error.to_string()))?;
    let mut recorder = Recorder {
        attempts,
        found: Findings::default(),
        path_bytes: 0,
        has_copied_settings: false,
    };
    trace::follow(|call| recorder.record(call));
    protocol::send(&mut pass, &recorder.found)
}

struct Recorder {
    attempts: Attempts,
    found: Findings,
    path_bytes: usize,
    has_copied_settings: bool,
}

impl Recorder {
    /// Gives the result that is to replace the kernel's refusal, if any is.
    fn record(&mut self, call: &Call) -> Option<i64> {
        self.file_call(call);
        self.socket_call(call);
        self.kernel_call(call).filter(|_| self.attempts == Attempts::Succeed)
    }

    fn unseen(&mut self, kind: &str, object: &str) {
        let note = clipped(&format!("{kind}: {object}"), NOTE_LENGTH);
        if self.found.unseen.contains(&note) {
            return;
        }
        if self.found.unseen.len() < NOTE_LIMIT {
            self.found.unseen.push(note);
        } else {
            self.found.is_partial = true;
        }
    }

    fn address(&mut self, address: SocketAddr) {
        if self.found.addresses.len() < NOTE_LIMIT {
            self.found.addresses.insert(address);
        } else {
            self.found.is_partial |= !self.found.addresses.contains(&address);
        }
    }

    fn file(&mut self, path: PathBuf, used: FileUse) {
        let path = path.into_os_string();
        if let Some(known) = self.found.files.get_mut(&path) {
            *known = used.max(*known);
        } else if self.path_bytes < PATHS_LIMIT {
            self.path_bytes += path.len();
            self.found.files.insert(path, used);
        } else {
            self.found.is_partial = true;
        }
    }
}

/// One of the kernel's files about the thread that made a call.
fn about(call: &Call, name: &str) -> PathBuf {
    format!("/proc/{}/{name}", call.thread.as_raw_pid()).into()
}

fn program(call: &Call) -> String {
    name_of(call.thread)
}

fn name_of(process: Pid) -> String {
    let name = fs::read(format!("/proc/{}/comm", process.as_raw_pid())).unwrap_or_default();
    String::from_utf8_lossy(&name).trim_end().into()
}

/// These work in a copy without the secrets and the sockets that they try, so they need no grant.
fn is_login_tool(call: &Call) -> bool {
    ["su", "sudo", "runuser", "unix_chkpwd"].contains(&program(call).as_str())
}

/// The name of a descriptor that is a call's first argument.
fn descriptor(call: &Call) -> PathBuf {
    about(call, &format!("fd/{}", call.arguments[0] as i32))
}

fn text_at(call: &Call, address: u64) -> String {
    String::from_utf8_lossy(&call.string(address).unwrap_or_default()).into()
}
