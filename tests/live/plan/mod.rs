//! `heatshield plan`, with the real binary. Scripts work in a temporary root, or in a /srv that only
//! the test can see.

mod hooks;
mod order;
mod printing;
mod readme;
mod suggestions;
mod unchanged;
mod units;
mod unseen;

use std::process::Command;

use crate::support::*;

/// The binary, on a machine whose /srv is an empty file system that `setup` has filled.
fn on_machine(node: &Node, setup: &str) -> Command {
    let lines = format!("mount -t tmpfs -o mode=755 none /srv\n{setup}\nexec \"$@\"");
    let mut command = node.program("unshare");
    command.args(["--mount", "sh", "-ec", &lines, "setup", BINARY]);
    command
}

fn run_plan(node: &Node, setup: &str, deployments: Value, flags: &[&str]) -> Ran {
    let file = node.write("metadata.json", deployments.to_string());
    Ran::of(on_machine(node, setup).args(["plan", &file]).args(flags))
}

#[track_caller]
fn plan(node: &Node, setup: &str, deployments: Value) -> Vec<Applied> {
    run_plan(node, setup, deployments, &["--json"]).applied()
}

/// A script that starts in /srv, and stops at the first error.
fn step(lines: &str) -> Value {
    script(&format!("set -e\ncd /srv\n{lines}"))
}

fn isolated(lines: &str) -> Node {
    Node::with_policy(&format!("[hook.script]\nexec = 'isolated'\n{lines}"))
}

#[track_caller]
fn printed(planned: &Applied) -> &str {
    planned.complete();
    planned.text("deploy_stdout")
}

/// Each as its kind and its path.
fn changes(planned: &Applied) -> Vec<String> {
    let line = |one: &Value| [&one["kind"], &one["path"]].map(|it| it.as_str().unwrap()).join(" ");
    planned.0["changes"].as_array().unwrap().iter().map(line).collect()
}
