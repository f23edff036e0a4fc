//! A file system that is really full: a small tmpfs in a mount namespace of the test's own.

use crate::support::*;

/// Runs `lines` with the node's `var` on 3 MiB. `fill` takes all that is left.
fn on_small_disk(node: &Node, lines: &str) -> String {
    let setup = format!(
        "mkdir -p var; mount -t tmpfs -o size=3m,mode=755 tmpfs var
        agent() {{ {BINARY} agent --once || true; }}
        fill() {{ cat /dev/zero > var/filler 2> /dev/null || true; }}
        {BINARY} hook precompile script"
    );
    let ran = Ran::of(node.program("unshare").args([
        "--mount",
        "sh",
        "-ec",
        &format!("{setup}\n{lines}"),
    ]));
    ran.stderr.clone() + &ran.ok()
}

#[test]
fn fault_18_a_result_that_cannot_be_stored_is_still_signalled() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let filling = script(&format!(
        "echo ran >> {}; cat /dev/zero > {} 2> /dev/null; echo full",
        node.at("runs"),
        node.at("var/filler")
    ));
    heat.list(&[&filling]);
    assert_contains(
        on_small_disk(&node, "agent; agent; rm var/filler; agent"),
        "could not be stored",
    );
    assert_eq!(
        heat.signals_for(&filling),
        [json!({"deploy_stdout": "full\n", "deploy_stderr": "", "deploy_status_code": 0})]
    );
    assert_eq!(node.read("runs"), "ran\n");
}

#[test]
fn fault_18_a_disk_that_is_full_beforehand_fails_the_deployment_with_that_cause() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let unlucky = script(&format!("echo ran >> {}", node.at("runs")));
    heat.list(&[&unlucky]);
    on_small_disk(&node, "fill; agent; agent; rm var/filler; agent");
    let [signal] = &heat.signals_for(&unlucky)[..] else { panic!("{:?}", heat.listener.signals()) };
    assert_contains(signal["deploy_stderr"].as_str().unwrap(), "No space left on device");
    assert!(!node.path("runs").exists());
}
