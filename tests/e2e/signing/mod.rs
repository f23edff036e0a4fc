//! `signed_by` and `heatshield sign`.

mod command;
mod content;
mod entry_points;
mod keys;

use crate::support::*;

const UNSIGNED: &str = "takes only signed deployments: this one is unsigned";
const CHANGED: &str = "the config is not the one that was signed";

/// A server on which only scripts that the key `lab` has signed get root.
fn server() -> Node {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}{SIGNED_BY_LAB}"));
    node.new_key("lab");
    node
}

/// A script that leaves the file `ran`.
fn marking() -> Value {
    script("touch \"$HEATSHIELD_ROOT/ran\"")
}

/// The same deployment under a new id.
fn again(deployment: &Value) -> Value {
    deployment.clone().with("id", uuid::Uuid::new_v4().to_string())
}

#[track_caller]
fn assert_refused(node: &Node, deployment: Value, cause: &str) {
    let _ = std::fs::remove_file(node.path("ran"));
    node.deploy(again(&deployment)).failed_with(cause);
    assert!(!node.path("ran").exists());
}

/// Never sign these anew: people have such signatures in their templates.
#[test]
fn signatures_of_the_first_format_still_pass() {
    let dir = repository("tests/fixtures/signatures-1");
    let node = Node::with_policy(&format!(
        "{HOST_SCRIPTS}{SIGNED_BY_LAB}[hook.settings]\nsource = 'builtin:json-file'\n{SIGNED_BY_LAB}"
    ));
    node.write("keys/lab.pub", std::fs::read(dir.join("lab.pub")).unwrap());
    let applied = node.run(&["apply", "--json", dir.join("deployments.json").to_str().unwrap()]);
    let applied = applied.applied();
    assert_eq!(applied[0].complete()["deploy_stdout"], "é 8080 anyone\n");
    assert_eq!(applied[1].complete()["deploy_stdout"], "updated\n");
    // Its hook was started, and has no grant.
    applied[2].failed_with("policy does not let the hook write");
    assert!(node.status()["deployments"][2]["audit"]["signed_by"].is_string());
    applied[3].failed_with("the signature expired at 2020-01-01T00:00:00Z");
}
