//! Stacks on the real Heat whose script hangs.

use heatshield::confine::tree;

use crate::lab::{Stack, template};
use crate::support::*;

/// Returns once the script hangs. `mark` is in the environment of each of its processes.
fn hang(transport: &str, policy: &str, mark: &str) -> (Stack, Node, Background) {
    let stack = Stack::create(&template("hang"), json!({"transport": transport, "mark": mark}));
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}{policy}"));
    node.write("etc/os-collect-config.conf", "[DEFAULT]\npolling_interval = 2");
    stack.boot(&node);
    let agent = node.agent();
    wait_until("the script, its child and its daemon", || count_processes(mark) == 3);
    (stack, node, agent)
}

fn count_processes(mark: &str) -> usize {
    let is_marked = |one: &&tree::Process| tree::has_variable(one.pid, &format!("mark={mark}"));
    tree::all().iter().filter(is_marked).count()
}

fn mend(stack: &Stack, mark: &str) {
    stack.update(json!({"hang": "no"}));
    stack.reaches("UPDATE_COMPLETE");
    assert_eq!((stack.output("result"), count_processes(mark)), (json!("mended"), 0));
}

#[test]
fn an_update_mends_a_stack_whose_script_hangs() {
    for transport in ["POLL_SERVER_HEAT", "POLL_TEMP_URL", "ZAQAR_MESSAGE"] {
        let mark = uuid::Uuid::new_v4().to_string();
        let (stack, _node, _agent) = hang(transport, "on_withdraw = 'cancel'", &mark);
        mend(&stack, &mark);
    }
}

#[test]
fn cancel_fails_a_stack_whose_script_hangs_and_an_update_then_mends_it() {
    let mark = uuid::Uuid::new_v4().to_string();
    let (stack, node, _agent) = hang("POLL_SERVER_CFN", "", &mark);
    node.run(&["cancel", "stuck"]).ok();
    assert_eq!(count_processes(&mark), 0);
    assert_contains(stack.reaches("CREATE_FAILED"), "cancelled on the server");
    mend(&stack, &mark);
}
