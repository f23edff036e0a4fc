//! A Debian that is booted under systemd, with loopback only, and put back as it was for each run.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::support::*;
use crate::tree::{self, Changes};

pub struct Machine {
    /// Each boot starts from a copy of it, and is compared with it.
    original: Node,
    copy: Node,
}

pub struct Booted<'a> {
    machine: &'a Machine,
    systemd: Child,
    since: SystemTime,
}

impl Machine {
    pub fn new() -> Self {
        let tools = std::env::var_os("HEATSHIELD_TOOLS").expect("use tests/run-scripts");
        let (original, copy) = (Node::with_own_cache(), Node::with_own_cache());
        mirror(&PathBuf::from(tools).join("scripts/root"), original.root());
        let binary = std::env::var("HEATSHIELD_SCRIPTS_BINARY").unwrap_or(BINARY.into());
        std::fs::copy(binary, original.path("usr/bin/heatshield")).unwrap();
        original.write("etc/os-collect-config.conf", "[DEFAULT]\ncollectors = local\n");
        let precompile = ["heatshield", "hook", "precompile", "script"];
        Ran::of(guest("chroot", &original).args(precompile)).ok();
        let machine = Self { original, copy };
        // What the first boot makes is no script's doing.
        drop(machine.boot());
        std::fs::remove_dir(machine.copy.path(".relay")).unwrap();
        mirror(machine.copy.root(), machine.original.root());
        machine
    }

    pub fn boot(&self) -> Booted<'_> {
        mirror(self.original.root(), self.copy.root());
        // The kernel stamps files by a coarser clock.
        std::thread::sleep(Duration::from_millis(50));
        let since = SystemTime::now();
        let mut boot = guest("boot", &self.copy);
        // As on a real server, scripts can set net.*. Those settings are the guest's own.
        boot.env("SYSTEMD_NSPAWN_API_VFS_WRITABLE", "network").stdin(Stdio::piped());
        let booted = Booted { machine: self, systemd: boot.spawn().unwrap(), since };
        wait_until("the guest to boot", || {
            std::thread::sleep(Duration::from_millis(300));
            let state = booted.run(&["systemctl", "is-system-running", "--wait"]).stdout;
            ["running", "degraded"].contains(&state.trim())
        });
        booted
    }
}

impl Booted<'_> {
    pub fn run(&self, command: &[&str]) -> Ran {
        Ran::of(guest("enter", &self.machine.copy).args(command))
    }

    /// Puts a file where heatshield keeps its own, and returns its path in the guest.
    pub fn give(&self, name: &str, text: &str) -> String {
        self.machine.copy.write(&format!("etc/heatshield/{name}"), text);
        format!("/etc/heatshield/{name}")
    }

    pub fn changes(&self) -> Changes {
        tree::compare(self.machine.original.root(), self.machine.copy.root(), self.since)
    }
}

impl Drop for Booted<'_> {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        let _ = self.systemd.wait();
    }
}

fn guest(verb: &str, files: &Node) -> Command {
    let mut command = Command::new(repository("tests/live/packages/guest.sh"));
    command.arg(verb).arg(files.root());
    command
}

fn mirror(from: &Path, to: &Path) {
    let mut rsync = Command::new("rsync");
    rsync.args(["-aHAX", "--numeric-ids", "--delete", "--modify-window=-1"]);
    Ran::of(rsync.arg(from.join("")).arg(to)).ok();
}
