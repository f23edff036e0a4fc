//! The agent against the real Heat, Keystone, Swift and Zaqar.

use crate::lab::{Stack, template};
use crate::support::*;

const TRANSPORTS: [&str; 4] =
    ["POLL_SERVER_CFN", "POLL_SERVER_HEAT", "POLL_TEMP_URL", "ZAQAR_MESSAGE"];
const SIGNALS: [&str; 4] = ["CFN_SIGNAL", "TEMP_URL_SIGNAL", "HEAT_SIGNAL", "ZAQAR_SIGNAL"];

/// A server that has only cloud-init's data, and polls more often than by default.
fn boot(stack: &Stack) -> (Node, Background) {
    let node = Node::with_policy(HOST_SCRIPTS);
    node.write("etc/os-collect-config.conf", "[DEFAULT]\npolling_interval = 2");
    stack.boot(&node);
    let agent = node.agent();
    (node, agent)
}

#[test]
fn every_transport_works_with_every_signal() {
    for transport in TRANSPORTS {
        let stacks = SIGNALS.map(|signal| {
            Stack::create(
                &template("chain"),
                json!({"transport": transport, "signal": signal, "word": signal}),
            )
        });
        let servers = stacks.each_ref().map(boot);
        for ((stack, signal), (node, _)) in stacks.iter().zip(SIGNALS).zip(&servers) {
            stack.reaches("CREATE_COMPLETE");
            assert_eq!(stack.output("result"), format!("{signal}-one-two"), "{transport}");
            assert_eq!(stack.output("stdout"), "appended two\n");
            node.run(&["status", "--wait"]).ok();
        }
    }
}

#[test]
fn update_suspend_resume_and_delete_each_run_their_config() {
    let stack = Stack::create(
        &template("component"),
        json!({"transport": "POLL_SERVER_HEAT", "signal": "HEAT_SIGNAL"}),
    );
    let (node, _agent) = boot(&stack);
    stack.reaches("CREATE_COMPLETE");
    stack.update(json!({"revision": "2"}));
    stack.reaches("UPDATE_COMPLETE");
    assert_eq!(stack.output("result"), "updated 2");
    stack.act("suspend");
    stack.reaches("SUSPEND_COMPLETE");
    stack.act("resume");
    stack.reaches("RESUME_COMPLETE");
    stack.delete();
    stack.reaches("DELETE_COMPLETE");
    let results =
        Ran::of(node.program("sh").args(["-c", "cat var/lib/heatshield/logs/*.log"])).ok();
    for deed in ["created 1", "updated 2", "suspended 2", "resumed 2", "deleted 2"] {
        assert_eq!(results.matches(deed).count(), 1, "{deed} in {results}");
    }
}

#[test]
fn an_error_output_fails_the_stack_with_the_hooks_message() {
    let stack = Stack::create(&template("error-output"), json!({}));
    let (node, _agent) = boot(&stack);
    assert_contains(stack.reaches("CREATE_FAILED"), "disk is full");
    assert_eq!(node.run(&["status", "--wait"]).code, 1);
}

/// These are changes that Heat gets right; `tests/lab/README.md` names those that it does not.
#[test]
fn a_change_of_transport_on_update_is_followed() {
    let (cfn, zaqar) = (("POLL_SERVER_CFN", "cfn"), ("ZAQAR_MESSAGE", "zaqar"));
    for (first, changes) in
        [(cfn.0, &[("POLL_TEMP_URL", "request")][..]), ("POLL_SERVER_HEAT", &[cfn, zaqar])]
    {
        let stack = Stack::create(&template("chain"), json!({"transport": first}));
        let (node, _agent) = boot(&stack);
        stack.reaches("CREATE_COMPLETE");
        for (transport, source) in changes {
            stack.update(json!({"transport": transport, "word": source}));
            stack.reaches("UPDATE_COMPLETE");
            assert_eq!(stack.output("result"), format!("{source}-one-two"));
            assert_eq!(node.status()["sources"][0]["name"], *source);
        }
    }
}

/// Heat answers a damaged signature exactly as it does an expired one, and that takes no waiting.
#[test]
fn heat_takes_a_result_under_the_servers_own_credentials_when_the_url_is_refused() {
    for transport in ["POLL_SERVER_CFN", "POLL_SERVER_HEAT", "ZAQAR_MESSAGE"] {
        let stack =
            Stack::create(&template("error-output"), json!({"transport": transport, "fail": "no"}));
        let node = Node::with_policy(HOST_SCRIPTS);
        heatshield::settings::adopt(&node.paths(), &stack.metadata(), &Default::default()).unwrap();
        stack.reaches_while("CREATE_COMPLETE", || {
            let damaged = stack.metadata().to_string().replace("Timestamp=20", "Timestamp=19");
            node.run(&["apply", &node.write("metadata.json", damaged)]).ok();
        });
        assert_eq!(stack.output("result"), "checked");
    }
}

#[test]
fn results_at_each_transports_limit_are_taken() {
    let noisy = template("error-output")
        .replace("printf checked", "head -c 3000000 /dev/urandom; printf checked");
    for signal in SIGNALS {
        let stack = Stack::create(&noisy, json!({"signal": signal, "fail": "no"}));
        let _server = boot(&stack);
        stack.reaches("CREATE_COMPLETE");
        assert_eq!(stack.output("result"), "checked");
    }
}
