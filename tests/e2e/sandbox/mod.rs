//! A hook touches only what was granted, and whatever it tries, Heat hears why it failed.

mod compiled;
mod confined;
mod leaks;
mod links;
mod network;
mod paths;
#[cfg(feature = "author")]
mod programs;
mod resources;
mod standard;
mod trust;
mod used;
mod walls;
mod writes;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use heatshield::confine::tree;
use heatshield::model::Digest;

use crate::support::*;

/// A file that anyone may read and write, in such a directory, so that only our walls guard it.
pub struct Canary {
    pub dir: String,
    pub file: String,
}

impl Canary {
    const TEXT: &str = "tweet";

    pub fn new(node: &Node, dir: &str) -> Self {
        let file = node.write(&format!("{dir}/canary"), Self::TEXT);
        fs::set_permissions(&file, Permissions::from_mode(0o666)).unwrap();
        fs::set_permissions(node.path(dir), Permissions::from_mode(0o777)).unwrap();
        Self { dir: node.at(dir), file }
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(fs::read_to_string(&self.file).unwrap(), Self::TEXT);
        assert_eq!(fs::metadata(&self.file).unwrap().permissions().mode() & 0o777, 0o666);
        assert_eq!(fs::read_dir(&self.dir).unwrap().count(), 1);
    }
}

/// How many live processes have `mark=MARK` in their environment. A confined program cannot say
/// which they are, since it has pids of its own.
pub fn processes_marked(mark: &str) -> usize {
    let is_marked = |one: &tree::Process| tree::has_variable(one.pid, &format!("mark={mark}"));
    tree::all().into_iter().filter(is_marked).count()
}

/// Each case must reach Heat as one failure that gives its reason, and the next deployment run.
#[track_caller]
pub fn assert_refused(node: &Node, cases: Vec<(Value, &str)>) -> Vec<Applied> {
    let heat = Listener::new();
    let next = deployment("json-file", json!({}));
    let list = cases.iter().map(|(case, _)| case).chain([&next]);
    let list = list.enumerate().map(|(index, one)| {
        one.clone().with_input("deploy_signal_id", format!("{}/{index}", heat.url))
    });
    let applied = node.apply(list.collect());
    for (applied, (case, reason)) in applied.iter().zip(&cases) {
        assert_eq!(applied.status(), "failed", "{}: {}", case["config"], applied.signal());
        applied.failed_with(reason);
        assert!(!applied.signal().to_string().contains(Canary::TEXT));
    }
    applied[cases.len()].complete();
    assert_eq!(heat.signals(), Vec::from_iter(applied.iter().map(|one| one.signal().clone())));
    applied
}

/// A hook with no outputs, which runs these instructions as it starts.
pub fn component_starting_with(start: &str, more_functions: &str) -> Vec<u8> {
    let text = include_str!("../../hooks/bare.wat");
    wat::parse_str(text.replace(";; START", start).replace(";; FUNCTIONS", more_functions)).unwrap()
}

pub fn bringing(component: Value) -> Value {
    deployment("wasm", "").with("options", json!({"component": component}))
}

pub fn inline(bytes: &[u8]) -> Value {
    json!({"base64": BASE64_STANDARD.encode(bytes), "sha256": Digest::of(bytes)})
}
