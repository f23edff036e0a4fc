use crate::lab::{Stack, template};
use crate::support::*;

const TEMPLATE: &str = "usr/libexec/os-apply-config/templates/etc/colour";

/// Boots a server of the `structured` stack, and starts its agent.
fn boot(mut parameters: Value, colour_template: Option<&str>) -> (Background, Node, Stack) {
    let node = Node::new();
    let (app, puppet) = (node.at("etc/app"), node.at("etc/puppet"));
    node.policy(&format!(
        "[hook.json-file]\nwrite = [{app:?}]\n[hook.hiera]\nwrite = [{puppet:?}]"
    ));
    node.write(
        "etc/os-collect-config.conf",
        "[DEFAULT]\ncollectors = heat_local\npolling_interval = 2",
    );
    if let Some(text) = colour_template {
        node.write(TEMPLATE, text);
    }
    parameters["json_path"] = node.at("etc/app/settings.json").into();
    let stack = Stack::create(&template("structured"), parameters);
    stack.boot(&node);
    let log = std::fs::File::create(node.path("agent.log")).unwrap();
    (Background(node.command(&["agent"]).stderr(log).spawn().unwrap()), node, stack)
}

#[test]
fn the_structured_stack_completes() {
    let (_agent, node, stack) = boot(json!({}), None);
    stack.reaches("CREATE_COMPLETE");
    assert_eq!(
        node.read("etc/app/settings.json"),
        "{\n    \"debug\": false,\n    \"workers\": 4\n}"
    );
    assert_contains(node.read("etc/puppet/hieradata/lab.json"), "\"lab::greeting\": \"hello\"");
}

#[test]
fn a_merged_deployment_that_waits_is_signalled_over_each_transport() {
    let signals = ["CFN_SIGNAL", "HEAT_SIGNAL", "TEMP_URL_SIGNAL", "ZAQAR_SIGNAL"];
    let servers =
        signals.map(|signal| boot(json!({"apply_config_signal": signal}), Some("{{lab.colour}}")));
    for (_agent, node, stack) in &servers {
        stack.reaches("CREATE_COMPLETE");
        assert_eq!(node.read("etc/colour"), "green");
    }
}

#[test]
fn a_broken_template_fails_the_stack_and_does_not_leave_it_waiting() {
    let (_agent, node, stack) = boot(json!({}), Some("{{#lab}}"));
    assert_contains(stack.reaches("CREATE_FAILED"), "non-zero status code: 1");
    assert_contains(node.read("agent.log"), "{{#lab}} is never closed");
}
