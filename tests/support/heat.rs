//! A stand-in for Heat's temp URL and signal endpoints, into which tests inject faults.

use std::fs::File;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::{Answer, Background, Edit, Listener, Node, Value, json, wait_until};

pub struct MockHeat {
    pub listener: Listener,
    state: Arc<Mutex<State>>,
}

struct State {
    metadata: Vec<u8>,
    poll_status: u16,
    signal_status: u16,
}

impl MockHeat {
    /// Points the node's agent at a new one.
    pub fn serving(node: &Node) -> Self {
        let metadata = json!({"deployments": []}).to_string().into();
        let state = Arc::new(Mutex::new(State { metadata, poll_status: 200, signal_status: 200 }));
        let shared = state.clone();
        let listener = Listener::answering(move |request| {
            let state = shared.lock().unwrap();
            match request.method.as_str() {
                "GET" => {
                    Answer { status: state.poll_status, ..Answer::body(state.metadata.clone()) }
                }
                _ => Answer::status(state.signal_status),
            }
        });
        node.poll(&format!("{}/metadata?temp_url_sig=sesame", listener.url));
        Self { listener, state }
    }

    /// Lists these deployments, each to be signalled here.
    pub fn list(&self, deployments: &[&Value]) {
        let listed = deployments.iter().map(|one| (*one).clone().signalling(&self.listener));
        self.serve(json!({"deployments": Value::from_iter(listed)}).to_string());
    }

    pub fn serve(&self, metadata: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().metadata = metadata.into();
    }

    pub fn answer_polls_with(&self, status: u16) {
        self.state.lock().unwrap().poll_status = status;
    }

    pub fn answer_signals_with(&self, status: u16) {
        self.state.lock().unwrap().signal_status = status;
    }

    pub fn signals_for(&self, deployment: &Value) -> Vec<Value> {
        self.listener.signals_for(&deployment.id())
    }

    #[track_caller]
    pub fn result_of(&self, deployment: &Value) -> Value {
        self.listener.wait_for_signal(&deployment.id())
    }

    pub fn wait_for_polls(&self, more: usize) {
        let polls = || self.listener.received().iter().filter(|one| one.method == "GET").count();
        let wanted = polls() + more;
        wait_until("more polls", || polls() >= wanted);
    }
}

impl Node {
    /// Sets the agent to poll this URL, often.
    pub fn poll(&self, url: &str) {
        self.settings(&format!("collectors = request\n[request]\nmetadata_url = {url}"));
    }

    /// The agent's settings: these lines, starting in `[DEFAULT]`.
    pub fn settings(&self, lines: &str) {
        self.write(
            "etc/os-collect-config.conf",
            format!("[DEFAULT]\npolling_interval = 0.1\n{lines}\n"),
        );
    }

    /// Starts the agent, logging to `agent.log`.
    pub fn agent(&self) -> Background {
        self.start(&mut self.command(&["agent"]))
    }

    pub fn start(&self, command: &mut Command) -> Background {
        let log = File::options().append(true).create(true).open(self.path("agent.log")).unwrap();
        Background(command.stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    /// `agent --once`, which must succeed. Returns its log.
    #[track_caller]
    pub fn agent_once(&self) -> String {
        let ran = self.run(&["agent", "--once"]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        ran.stderr
    }

    pub fn status(&self) -> Value {
        self.run(&["status", "--json"]).json()
    }

    #[track_caller]
    pub fn wait_for_file(&self, relative: &str) -> String {
        wait_until(relative, || self.path(relative).metadata().is_ok_and(|found| found.len() > 0));
        self.read(relative)
    }

    /// The pids of this node's agent, passes and host scripts.
    pub fn processes(&self) -> Vec<rustix::process::Pid> {
        let mark = format!("HEATSHIELD_ROOT={}", self.root().display());
        let is_ours = |pid: &rustix::process::Pid| {
            let environment = std::fs::read(format!("/proc/{}/environ", pid.as_raw_nonzero()));
            environment
                .is_ok_and(|all| all.split(|byte| *byte == 0).any(|one| one == mark.as_bytes()))
        };
        heatshield::confine::tree::all().iter().map(|process| process.pid).filter(is_ours).collect()
    }

    /// As a power cut would.
    pub fn kill_everything(&self) {
        wait_until("the node's processes to die", || {
            let running = self.processes();
            // Stopped first, so that none sees another die.
            for signal in [rustix::process::Signal::STOP, rustix::process::Signal::KILL] {
                running.iter().for_each(|pid| _ = rustix::process::kill_process(*pid, signal));
            }
            running.is_empty()
                && !heatshield::journal::Journal::new(&self.paths()).pass_is_running()
        });
    }

    pub fn paths(&self) -> heatshield::paths::Paths {
        heatshield::paths::Paths::new(Some(self.root().into()), None).unwrap()
    }
}

impl Background {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }
}
