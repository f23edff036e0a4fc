//! A server of one test's own: a temporary root, and the real binary run against it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{BINARY, Value, assert_contains, repository};

pub const HOST_SCRIPTS: &str = "[hook.script]\nexec = \"host\"\n";

pub struct Node(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// One item of `apply --json`.
#[derive(Debug)]
pub struct Applied(pub Value);

/// Killed when dropped.
pub struct Background(pub Child);

impl Node {
    /// All nodes share one cache of compiled hooks.
    pub fn new() -> Self {
        let node = Self::with_own_cache();
        let uid = rustix::process::geteuid().as_raw();
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("compiled-{uid}"));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&shared).unwrap();
        heatshield::files::create_dir(&node.path("var/lib/heatshield"), 0o755).unwrap();
        symlink(shared, node.path("var/lib/heatshield/compiled")).unwrap();
        node
    }

    pub fn with_own_cache() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        Self(dir)
    }

    pub fn with_policy(text: &str) -> Self {
        let node = Self::new();
        node.policy(text);
        node
    }

    /// The group `probe` runs `tests/hooks/probe`, with these lines in its table.
    pub fn with_probe(lines: &str) -> Self {
        let probe = repository("tests/hooks/probe.wasm");
        Self::with_policy(&format!("{HOST_SCRIPTS}[hook.probe]\nsource = {probe:?}\n{lines}\n"))
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    /// Like [`path`](Self::path), as text.
    pub fn at(&self, relative: &str) -> String {
        self.path(relative).to_str().unwrap().into()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        self.at(relative)
    }

    /// A child process writes it. A descriptor of ours could leak into another test's fork, and
    /// make running the file fail with "text file busy".
    pub fn write_program(&self, relative: &str, text: &str) -> String {
        let source = self.write(&format!(".sources/{}", relative.replace('/', "-")), text);
        Ran::of(Command::new("install").args(["-D", "-m755", &source, &self.at(relative)])).ok();
        self.at(relative)
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    pub fn mode(&self, relative: &str) -> u32 {
        self.path(relative).metadata().unwrap().permissions().mode() & 0o7777
    }

    pub fn policy(&self, text: &str) {
        self.write("etc/heatshield/policy.toml", text);
    }

    /// Any program, with this node as its root and none of the developer's own settings.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars() {
            let ours = ["HEAT", "OS_", "REQUESTS_"].iter().any(|start| name.starts_with(start));
            if ours || name.to_lowercase().ends_with("_proxy") {
                command.env_remove(name);
            }
        }
        command.env("DOCKER_CONFIG", self.path(".docker"));
        command.env("HEATSHIELD_ROOT", self.root()).current_dir(self.root()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// `apply --json` on a document, not yet started.
    pub fn apply_command(&self, document: &Value) -> Command {
        self.command(&["apply", "--json", &self.write("metadata.json", document.to_string())])
    }

    #[track_caller]
    pub fn apply(&self, document: Value) -> Vec<Applied> {
        Ran::of(&mut self.apply_command(&document)).applied()
    }

    #[track_caller]
    pub fn deploy(&self, deployment: Value) -> Applied {
        self.apply(deployment).pop().unwrap()
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Its stdout, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn applied(&self) -> Vec<Applied> {
        self.json().as_array().unwrap().iter().cloned().map(Applied).collect()
    }
}

impl Applied {
    pub fn status(&self) -> &str {
        self.0["status"].as_str().unwrap()
    }

    pub fn signal(&self) -> &Value {
        &self.0["signal"]
    }

    pub fn text(&self, member: &str) -> &str {
        self.signal()[member].as_str().unwrap_or_default()
    }

    /// The signal of a deployment that completed.
    #[track_caller]
    pub fn complete(&self) -> &Value {
        assert_eq!(self.status(), "complete", "{}", self.signal());
        self.signal()
    }

    #[track_caller]
    pub fn failed_with(&self, reason: &str) -> &Self {
        assert_eq!(self.status(), "failed", "{}", self.signal());
        assert_ne!(self.signal()["deploy_status_code"], 0);
        assert_contains(self.text("deploy_stderr"), reason);
        self
    }
}

impl Drop for Node {
    /// A pass outlives its agent, and would write into a root that is being removed.
    fn drop(&mut self) {
        for pid in self.processes() {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
