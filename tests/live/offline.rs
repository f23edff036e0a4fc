//! Runs tools that would ask the cloud's metadata address, where nothing but loopback exists.

use std::process::Command;

use crate::support::*;

/// `program` in a network namespace of its own, with what it writes to /etc and /var kept apart.
pub fn offline(node: &Node, program: &str) -> Command {
    let setup = r#"
        ip link set lo up
        for tree in etc var; do
            layer=$HEATSHIELD_ROOT/.overlay/$tree
            mkdir -p "$layer/upper" "$layer/work"
            mount -t overlay overlay -o "lowerdir=/$tree,upperdir=$layer/upper,workdir=$layer/work" "/$tree"
        done
        mount -t tmpfs tmpfs /run
        exec "$@""#;
    let mut command = node.program("unshare");
    command
        .args(["--net", "--mount", "sh", "-ec", setup, "offline", program])
        .env("HOME", node.root());
    command
}

/// `apply --json`, offline.
pub fn apply_offline(node: &Node, document: &Value) -> Command {
    let mut command = offline(node, BINARY);
    command.args(["apply", "--json", &node.write("metadata.json", document.to_string())]);
    command
}
