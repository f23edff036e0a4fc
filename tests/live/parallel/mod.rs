//! Runs that go side by side. A copy shows no later change of the machine for certain, so the
//! scripts report to a server on loopback, and wait there until a test lets them end.

mod agent;
mod by_hand;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::support::*;

struct Class {
    node: Node,
    gate: Listener,
    open: Arc<Mutex<HashSet<String>>>,
}

impl Class {
    fn new(parallel: usize) -> Self {
        let open: Arc<Mutex<HashSet<String>>> = Arc::default();
        let shared = open.clone();
        let gate = Listener::answering(move |request| match request.path.strip_prefix("/gate/") {
            Some(name) if !shared.lock().unwrap().contains(name) => Answer::status(404),
            _ => Answer::status(200),
        });
        let class = Self { node: Node::new(), gate, open };
        class.policy(parallel, "");
        class
    }

    /// `more` follows the tenants' table.
    fn policy(&self, parallel: usize, more: &str) {
        let table = self.table("\"student-*\"");
        self.node.policy(&format!(
            "parallel = {parallel}\nmerge_config = true\n{HOST_SCRIPTS}{table}{more}"
        ));
    }

    fn table(&self, name: &str) -> String {
        format!(
            "[hook.{name}]\nsource = 'builtin:script'\nexec = 'isolated'\nchanges = 'discard'\n\
             http = ['{}']\n",
            self.gate.url
        )
    }

    /// A deployment with this id and name, whose first letter is its tenant.
    fn work(&self, name: &str) -> Value {
        let url = &self.gate.url;
        let lines = format!(
            "#!/bin/sh\necho this is {name}\ncurl -fsS {url}/start/{name}\n\
             until curl -fs {url}/gate/{name}; do sleep 0.2; done\necho {name} ends"
        );
        deployment(&format!("student-{}", &name[..1]), lines).with("id", name).with("name", name)
    }

    fn let_end(&self, names: &str) {
        self.open.lock().unwrap().extend(names.split(' ').map(String::from));
    }

    /// All starts so far, by name.
    fn starts(&self) -> Vec<String> {
        let paths = self.gate.received().into_iter().map(|request| request.path);
        let mut names =
            Vec::from_iter(paths.filter_map(|path| Some(path.strip_prefix("/start/")?.into())));
        names.sort();
        names
    }

    /// Waits for as many starts as `names` has, which must then be these.
    #[track_caller]
    fn expect_starts(&self, names: &str) {
        wait_until(names, || self.starts().len() >= names.split(' ').count());
        assert_eq!(self.starts().join(" "), names);
    }

    fn item(&self, id: &str) -> Value {
        self.node.run(&["status", "--json", id]).json()["deployments"][0].clone()
    }

    /// The processes of the scripts, which have this class's gate in their files.
    fn scripts(&self) -> usize {
        let is_ours = |pid: i32| {
            let arguments = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
            let script = arguments.split('\0').nth(1)?;
            let text = std::fs::read_to_string(format!("/proc/{pid}/root{script}")).ok()?;
            Some(text.contains(&format!("{}/gate/", self.gate.url)))
        };
        let all = heatshield::confine::tree::all();
        all.iter().filter(|one| is_ours(one.pid.as_raw_pid()) == Some(true)).count()
    }
}

fn operators(name: &str) -> Value {
    script("echo done").with("id", name).with("name", name)
}

#[track_caller]
fn failure(signal: &Value) -> &str {
    assert_ne!(signal["deploy_status_code"], 0);
    signal["deploy_stderr"].as_str().unwrap()
}
