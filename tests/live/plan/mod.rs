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

use crate::copy::on_machine;
use crate::support::*;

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
