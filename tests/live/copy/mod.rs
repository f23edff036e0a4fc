//! The private view and the private copy: what they show, and what they keep out of reach.
//!
//! A copy is always of this machine's `/`. So these tests discard their changes, and the files that
//! they need outside /tmp are in mounts that only they can see.

mod confined;
mod files;
mod kernel;
mod life;
mod network;
mod stacks;

use std::process::Command;

use crate::support::*;

const ISOLATED: &str = "exec = 'isolated'\nchanges = 'discard'";

fn isolated(lines: &str) -> Node {
    Node::with_policy(&format!("[hook.script]\n{ISOLATED}\n{lines}"))
}

/// What a script prints. It stops at the first command that fails.
#[track_caller]
fn printed(node: &Node, lines: &str) -> String {
    stdout_of(&node.deploy(script(&format!("set -e\n{lines}"))))
}

#[track_caller]
fn stdout_of(applied: &Applied) -> String {
    applied.complete();
    applied.text("deploy_stdout").into()
}

/// Lines of a script that print each attempt that succeeds.
fn trying(attempts: &[impl AsRef<str>]) -> String {
    let line = |attempt: &str| {
        let quoted = heatshield::text::shell_quoted(attempt);
        format!("if sh -c {quoted} >/dev/null 2>&1; then echo allowed: {quoted}; fi\n")
    };
    attempts.iter().map(|attempt| line(attempt.as_ref())).collect()
}

/// The binary, on a machine whose /srv is an empty file system that `setup` has filled.
pub fn on_machine(node: &Node, setup: &str) -> Command {
    let lines = format!("mount -t tmpfs -o mode=755 none /srv\n{setup}\nexec \"$@\"");
    let mut command = node.program("unshare");
    command.args(["--mount", "sh", "-ec", &lines, "setup", BINARY]);
    command
}

#[track_caller]
fn deploy_on_machine(node: &Node, setup: &str, deployment: Value) -> Applied {
    let file = node.write("metadata.json", deployment.to_string());
    Ran::of(on_machine(node, setup).args(["apply", "--json", &file])).applied().remove(0)
}

/// What the node's runs have left in its state directory.
fn leftovers(node: &Node) -> usize {
    node.path("var/lib/heatshield/work").read_dir().unwrap().count()
}
