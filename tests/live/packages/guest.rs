//! A copy of the Debian root, to install in and to boot. See `guest.sh`.

use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use super::tool;
use crate::lab::lab_dir;
use crate::support::*;

pub struct Guest {
    files: Node,
    systemd: Option<Child>,
}

impl Guest {
    pub fn new() -> Self {
        let files = Node::with_own_cache();
        Ran::of(Command::new("cp").arg("-aT").arg(tool("guest")).arg(files.root())).ok();
        // Even with nowhere to go, the default collectors are not to try the metadata address.
        files.write("etc/os-collect-config.conf", "[ec2]\nmetadata_url = http://127.0.0.1:1/\n");
        Self { files, systemd: None }
    }

    /// Copies a file in, and returns its path there.
    pub fn take(&self, file: &str) -> String {
        let inside = format!("/root/{}", file.rsplit('/').next().unwrap());
        std::fs::copy(file, self.path(&inside[1..])).unwrap();
        inside
    }

    /// It can reach the lab's Keystone, Heat and CFN API, and these listeners.
    pub fn boot(&mut self, listeners: &[&Listener]) {
        self.boot_with(&[], listeners);
    }

    /// The same, with these variables for `guest.sh`.
    pub fn boot_with(&mut self, variables: &[(&str, &str)], listeners: &[&Listener]) {
        let lab = std::fs::read_to_string(lab_dir().join("state/port")).expect("is the lab up?");
        let lab: u16 = lab.parse().unwrap();
        let mut boot = self.script("boot");
        boot.envs(variables.iter().copied());
        boot.args((lab..lab + 3).map(|port| port.to_string()));
        boot.args(listeners.iter().map(|listener| listener.url.rsplit(':').next().unwrap()));
        self.systemd = Some(boot.stdin(Stdio::piped()).spawn().unwrap());
        wait_until("the guest to boot", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            let state = self.sh("systemctl is-system-running --wait").stdout;
            ["running", "degraded"].contains(&state.trim())
        });
    }

    /// Runs a script in the booted guest or, before that, in a chroot.
    pub fn sh(&self, script: &str) -> Ran {
        let verb = if self.systemd.is_some() { "enter" } else { "chroot" };
        Ran::of(self.script(verb).args(["sh", "-ec", script]))
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tests/live/packages/guest.sh"));
        command.arg(verb).arg(self.root());
        command
    }
}

impl Deref for Guest {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.files
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if std::thread::panicking() && self.systemd.is_some() {
            eprintln!("{}", self.sh("journalctl --no-pager --unit=heatshield").stdout);
        }
        // Waiting closes its stdin, which ends it.
        self.systemd.as_mut().map(Child::wait);
    }
}
