//! 55-heat-config, heat-config-notify and the hooks, called by themselves.

use std::fs::File;

use super::*;

fn with_stdin(node: &Node, name: &str, input: &str) -> Command {
    let mut command = node.called(name);
    command.stdin(File::open(node.write("stdin", input)).unwrap());
    command
}

#[test]
fn a_hook_called_by_name_needs_no_policy_and_leaves_no_record() {
    let (node, heat) = (Node::new(), Listener::new());
    let deployment = script("echo out; printf 42 > $heat_outputs_path.result").signalling(&heat);
    let ran = Ran::of(&mut with_stdin(&node, "hooks/script", &deployment.to_string()));
    let result = json!({"deploy_stdout": "out\n", "deploy_stderr": "", "deploy_status_code": 0, "result": "42"});
    assert_eq!(ran.json(), result);
    assert!(heat.received().is_empty() && !node.path("var/lib/heat-config/deployed").exists());
}

#[test]
fn a_link_on_the_hook_path_grants_nothing_to_a_pass() {
    let (node, heat) = (Node::new(), Listener::new());
    node.run(&["links", "usr/libexec/heat-config", "--hook", "script"]).ok();
    let deployment = script(&trace("ran")).signalling(&heat);
    node.write("var/run/heat-config/heat-config", json!([deployment]).to_string());
    Ran::of(&mut node.called("55-heat-config")).ok();
    assert_failed(answer(&heat, &deployment), "policy does not let the hook run programs");
    assert!(!node.path("trace").exists());
}

#[test]
fn notify_tries_again_after_a_server_error_and_obeys_policy() {
    let mut statuses = [503, 200].into_iter();
    let heat = Listener::answering(move |_| Answer::status(statuses.next().unwrap_or(200)));
    let node = Node::new();
    let record = node.write("record.json", script("").signalling(&heat).to_string());
    let notify =
        || Ran::of(with_stdin(&node, "heat-config-notify", "\u{feff}{\"a\": 1}\r\n").arg(&record));
    notify().ok();
    assert_eq!(heat.signals(), [json!({"a": 1}), json!({"a": 1})]);

    node.policy("signal_hosts = []");
    assert_eq!((notify().code, heat.signals().len()), (1, 2));
}

#[test]
fn a_clean_up_part_undoes_nothing_while_policy_is_broken() {
    let node = Node::with_policy("misspelt = true");
    let docker = node.write_program("docker", &format!("#!/bin/sh\n{}", trace("docker")));
    node.write("var/run/heat-config/heat-config", "[]");
    let clean_up =
        || Ran::of(node.called("50-heat-config-docker-cmd").env("HEAT_DOCKER_CMD", &docker));
    assert_contains(clean_up().stderr, "misspelt");
    assert!(!node.path("trace").exists());

    node.policy("");
    clean_up().ok();
    assert_contains(node.read("trace"), "docker");
}
