//! A virtual machine whose agent polls a mock Heat. See `guest.sh`.

use std::io::{BufRead, BufReader};
use std::ops::{Deref, DerefMut, Range};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::support::*;

/// Emulation on a busy machine is slow. Like `wait_for`, this only ends a hang.
const PATIENCE: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, PartialEq)]
pub enum Disks {
    One,
    SeparateVar,
    /// See [`cloud_image`].
    CloudImage,
}

pub struct Guest {
    pub heat: MockHeat,
    repository: Listener,
    disks: Disks,
    /// Further loopback ports of ours that appear inside.
    ports: Range<u16>,
    // Each of these two acts when its stdin closes, which it does however this process ends.
    power: Option<Child>,
    remover: Child,
    files: Node,
}

/// One test's turn with the guest that all share.
pub struct Turn(MutexGuard<'static, Option<Guest>>);

static SHARED: Mutex<Option<Guest>> = Mutex::new(None);

/// The booted guest, as earlier tests left it. Asking for other disks replaces it.
pub fn guest(disks: Disks) -> Turn {
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.take_if(|guest| guest.disks != disks || guest.power.is_none());
    shared.get_or_insert_with(|| Guest::new(disks));
    Turn(shared)
}

/// A guest that has yet to be [launched](Guest::launch), with cloud-init and the first package.
pub fn cloud_image(packages: &[PathBuf], ports: Range<u16>) -> Turn {
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let guest = shared.insert(Guest::without_disks(Disks::CloudImage));
    guest.ports = ports;
    Ran::of(guest.command("cloud-image").args(packages)).ok();
    Turn(shared)
}

impl Guest {
    fn without_disks(disks: Disks) -> Self {
        let files = Node::with_own_cache();
        let mut remover = Command::new("sh");
        remover.args(["-c", "trap '' INT; cat; rm -rf \"$0\""]).arg(files.root());
        Self {
            heat: MockHeat::serving(&files),
            repository: serve_packages(),
            disks,
            ports: 0..0,
            power: None,
            remover: remover.stdin(Stdio::piped()).spawn().unwrap(),
            files,
        }
    }

    fn new(disks: Disks) -> Self {
        let mut guest = Self::without_disks(disks);
        let mut install = guest.command("install");
        install.arg(env::var_os("HEATSHIELD_VM_BINARY").unwrap_or(BINARY.into()));
        Ran::of(install.args((disks == Disks::SeparateVar).then_some("/var"))).ok();
        guest.boot();

        let (heat, repository) = (&guest.heat.listener.url, port(&guest.repository));
        guest
            .sh(&format!(
                "echo 'deb [trusted=yes] http://deb.test:{repository} ./' >/etc/apt/sources.list
            sed -i '$ s|=.*|= {heat}/metadata|' /etc/os-collect-config.conf
            systemctl restart heatshield
            sync"
            ))
            .ok();
        guest
    }

    /// Returns once systemd has started everything.
    pub fn boot(&mut self) {
        let mut boot = self.command("boot");
        boot.args([&self.heat.listener, &self.repository].map(port));
        boot.args(self.ports.clone().map(|port| port.to_string()));
        let mut power = boot.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        BufReader::new(power.stdout.take().unwrap()).read_line(&mut said).unwrap();
        self.power = Some(power);
        assert_eq!(said, "up\n", "the guest did not boot:\n{}", self.files.read("console"));
    }

    /// Boots the disk as a new instance.
    pub fn launch(&mut self, id: &str, user_data: &str) {
        let user_data = fs::File::open(self.files.write("content", user_data)).unwrap();
        Ran::of(self.command("seed").arg(id).stdin(user_data)).ok();
        self.boot();
    }

    /// Waits for the guest to reboot itself, which ends the emulator, and boots it again.
    pub fn follow_reboot(&mut self) {
        self.power_off_after("reboot: Restarting system");
        self.boot();
    }

    /// Whatever the guest has not flushed is lost, even if it has reached the disk's cache.
    pub fn cut_power(&mut self) {
        self.power.take().map(|mut power| power.wait());
    }

    /// Has systemd stop everything in order, as for a reboot.
    pub fn shut_down(&mut self) {
        // The connection may end before the command does.
        self.sh("systemctl --no-block poweroff");
        self.power_off_after("reboot: Power down");
    }

    fn power_off_after(&mut self, last_words: &str) {
        let deadline = Instant::now() + PATIENCE;
        while !self.files.read("console").contains(last_words) {
            assert!(Instant::now() < deadline, "it is still up:\n{}", self.files.read("console"));
            thread::sleep(Duration::from_millis(200));
        }
        self.cut_power();
    }

    /// Runs a bash script as root, outside any sandbox. It stops at the first failure.
    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(&mut self.shell(script))
    }

    /// The same, not yet started.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("run");
        command.arg(format!("set -e\n{script}")).stdin(Stdio::null());
        command
    }

    pub fn write(&self, path: &str, content: &str) {
        let content = fs::File::open(self.files.write("content", content)).unwrap();
        Ran::of(self.shell(&format!("cat >'{path}'; sync '{path}'")).stdin(content)).ok();
    }

    pub fn policy(&self, text: &str) {
        self.write("/etc/heatshield/policy.toml", text);
    }

    /// The policy that gives scripts a private copy, with these lines in their table.
    pub fn isolate_scripts(&self, lines: &str) {
        self.policy(&format!("[hook.script]\nexec = \"isolated\"\n{lines}\n"));
    }

    /// The lines of policy with which apt can install from the repository, however slowly.
    pub fn package_grants(&self) -> String {
        let port = port(&self.repository);
        format!(
            r#"write = ["/etc", "/usr", "/var"]
            http = ["http://deb.test:{port}", "http://127.0.0.1:{port}"]
            timeout = "1h""#
        )
    }

    /// Has Heat list a deployment, and returns the agent's answer.
    #[track_caller]
    pub fn deploy(&self, deployment: &Value) -> Applied {
        self.heat.list(&[deployment]);
        self.answer_to(deployment)
    }

    #[track_caller]
    pub fn answer_to(&self, deployment: &Value) -> Applied {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(signal) = self.heat.signals_for(deployment).pop() {
                let status = if signal["deploy_status_code"] == 0 { "complete" } else { "failed" };
                return Applied(json!({"status": status, "signal": signal}));
            }
            assert!(Instant::now() < deadline, "gave up waiting for the agent's answer");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until a shell command succeeds.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        let limit = PATIENCE.as_secs();
        self.sh(&format!("until {condition}; do ((SECONDS < {limit})); sleep 0.5; done")).ok();
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tests/vm/guest.sh"));
        command.arg(verb).arg(self.files.root());
        command
    }
}

fn port(listener: &Listener) -> &str {
    listener.url.rsplit(':').next().unwrap()
}

fn serve_packages() -> Listener {
    let tools = env::var_os("HEATSHIELD_TOOLS").expect("use tests/run-vm");
    let packages = Path::new(&tools).join("vm/repository");
    Listener::answering(move |request| {
        let name = request.path.rsplit('/').next().unwrap_or_default();
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        fs::read(packages.join(&*name)).map_or(Answer::status(404), Answer::body)
    })
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.cut_power();
        let _ = self.remover.wait();
    }
}

impl Deref for Turn {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        self.0.as_ref().unwrap()
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut Guest {
        self.0.as_mut().unwrap()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.sh("journalctl --no-pager --no-hostname --lines=60").stdout);
        }
    }
}
