//! Stacks on the real Heat whose deployment waits for a person.

use crate::lab::{Stack, template};
use crate::support::*;

/// Returns once the deployment is held, with its id.
fn hold(transport: &str) -> (Stack, Node, Background, String) {
    let stack = Stack::create(&template("hang"), json!({"transport": transport, "hang": "no"}));
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}approval = true"));
    node.write("etc/os-collect-config.conf", "[DEFAULT]\npolling_interval = 2");
    stack.boot(&node);
    let agent = node.agent();
    let held = wait_for("the hold", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        Some(node.status()["deployments"][0].clone()).filter(|one| one["status"] == "held")
    });
    (stack, node, agent, held.id())
}

#[test]
fn a_held_deployment_is_planned_and_approved_and_its_stack_completes() {
    let (stack, node, _agent, id) = hold("POLL_SERVER_HEAT");
    let planned = node.run(&["plan", &id, "--json"]).applied().remove(0);
    assert_eq!(planned.complete()["result"], "mended");
    assert_contains(node.run(&["plan", "stuck", "--suggest-policy"]).ok(), "approval = true");
    assert_eq!(node.run(&["status", "--wait"]).code, 2);
    assert_eq!(node.status()["deployments"][0]["status"], "held");
    assert_eq!(stack.show()["stack_status"], "CREATE_IN_PROGRESS");

    node.run(&["approve", &id]).ok();
    stack.reaches("CREATE_COMPLETE");
    assert_eq!(stack.output("result"), "mended");
    stack.delete();
}

#[test]
fn a_held_deployment_is_cancelled_and_its_stack_fails() {
    let (stack, node, _agent, id) = hold("ZAQAR_MESSAGE");
    node.run(&["cancel", &id]).ok();
    assert_contains(stack.reaches("CREATE_FAILED"), "it did not run");
    assert_eq!(node.run(&["approve", &id]).code, 2);
    stack.delete();
}
