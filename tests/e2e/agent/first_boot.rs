//! The first minutes of a server: cloud-init's last stage, and settings that are odd or missing.

use super::snapshots::{SETTINGS, Server};
use super::{node_and_heat, stderr_of};
use crate::support::*;

const RESULT: &str = "run/cloud-init/result.json";

/// A server on which cloud-init is still running, with a script that Heat waits for.
fn booting(lines: &str) -> (Node, Server, Value) {
    let (node, server) = (Node::new(), Server::new());
    node.write("run/cloud-init/status.json", "{}");
    server.boot(&node);
    let first = script(&format!("cd {}; {lines}", node.at("")));
    server.heat.list(&[&first]);
    (node, server, first)
}

/// Runs lines of shell as `runcmd` does, below a process called cloud-init.
fn runcmd(node: &Node, lines: &str) -> Ran {
    let program = node.write_program("cloud-init", &format!("#!/bin/sh -e\n{lines}\nexit 0"));
    Ran::of(node.program(program).env("heatshield", BINARY))
}

#[test]
fn the_agent_waits_for_cloud_init_and_a_script_may_do_so_too() {
    let (node, server, first) = booting(&format!("until [ -e {RESULT} ]; do sleep 0.1; done"));
    let _agent = node.agent();
    assert_contains(node.wait_for_file("agent.log"), "waiting for cloud-init");
    wait_until("the status", || node.status()["warnings"].to_string().contains("cloud-init"));
    assert_eq!((&node.status()["status"], server.requests()), (&json!("running"), 0));

    node.policy(HOST_SCRIPTS);
    node.write(RESULT, "{}");
    assert_eq!(server.heat.result_of(&first)["deploy_status_code"], 0);
}

#[test]
fn the_wait_has_a_limit_and_comes_once_in_a_boot() {
    let (node, server, first) = booting("true");
    node.settings("cloud_init_timeout = 0.3");
    let agent = node.agent();
    server.heat.result_of(&first);
    assert_contains(node.read("agent.log"), "cloud-init has not finished in 300ms");
    drop(agent);

    node.write(SETTINGS, node.read(SETTINGS).replace("timeout = 0.3", "timeout = 600"));
    let second = script("true");
    server.heat.list(&[&first, &second]);
    let _agent = node.agent();
    server.heat.result_of(&second);
}

#[test]
fn a_single_round_does_not_wait_for_cloud_init() {
    let (node, server, first) = booting("true");
    assert!(!node.agent_once().contains("cloud-init"));
    assert_eq!(server.heat.signals_for(&first).len(), 1);
}

#[test]
fn an_agent_that_cloud_init_itself_starts_does_not_wait_for_it() {
    let (node, _server, _) = booting("touch ran");
    node.policy(HOST_SCRIPTS);
    let until_ran = "timeout 170 sh -c 'until [ -e ran ]; do sleep 0.1; done'";
    runcmd(&node, &format!("$heatshield agent >log 2>&1 & {until_ran}; kill $!")).ok();
}

#[test]
fn when_a_unit_waits_for_the_agent_the_agent_goes_first() {
    let (node, server, first) = booting("true");
    node.policy(HOST_SCRIPTS);
    let _agent = node.agent();
    node.wait_for_file("agent.log");
    let mut unit = node.program("timeout");
    Ran::of(unit.args(["170", BINARY, "status", "--wait"]).env("INVOCATION_ID", "1")).ok();
    assert_eq!(server.heat.result_of(&first)["deploy_status_code"], 0);
}

#[test]
fn when_cloud_init_waits_for_the_agent_the_agent_goes_first() {
    let (node, server, first) = booting("true");
    let _agent = node.agent();
    node.wait_for_file("agent.log");
    node.policy(HOST_SCRIPTS);
    runcmd(&node, "timeout 170 $heatshield status --wait").ok();
    assert_eq!(server.heat.result_of(&first)["deploy_status_code"], 0);
}

fn offer_command(heat: &MockHeat, command: &str, deployment: &Value) {
    let listed = deployment.clone().signalling(&heat.listener);
    heat.serve(
        json!({"os-collect-config": {"command": command}, "deployments": [listed]}).to_string(),
    );
}

#[test]
fn a_timeout_in_heats_command_ends_a_script_at_once_and_later_and_can_be_taken_back() {
    let (node, heat) = node_and_heat();
    node.deploy(script("true")).complete();
    for _ in 0..2 {
        let endless = script("sleep 170");
        offer_command(&heat, "os-refresh-config --timeout 2", &endless);
        node.run(&["agent", "--once"]);
        assert_contains(stderr_of(heat.result_of(&endless)), "took more than 2 s");
    }
    let slow = script("sleep 2.5");
    offer_command(&heat, "os-refresh-config", &slow);
    node.agent_once();
    assert_eq!(heat.result_of(&slow)["deploy_status_code"], 0);
}

#[test]
fn heats_command_can_add_nothing_else_and_replaces_none_of_the_images() {
    let (node, heat) = node_and_heat();
    for command in ["os-refresh-config --timeout 4; id", "os-refresh-config --lockfile /x"] {
        offer_command(&heat, command, &script("true"));
        assert_contains(node.agent_once(), "ignoring `command`");
    }
    let own = format!("command = bash -c 'exec -a os-refresh-config {BINARY}'");
    node.write(SETTINGS, node.read(SETTINGS).replace("command = os-refresh-config", &own));
    offer_command(&heat, "os-refresh-config --timeout 4", &script("true"));
    assert_contains(node.agent_once(), "ignoring `command`");
    assert_contains(node.read(SETTINGS), &own);
}

#[test]
fn the_log_and_the_status_say_what_is_missing() {
    let boot_data = "var/lib/heat-cfntools/cfn-init-data";
    for (settings, data, cause) in [
        ("", None, "cloud-init left no data from Heat"),
        ("[zaqar]\nauth_url = http://127.0.0.1:1\nuser_id = u", None, "lacks password, project_id"),
        ("", Some("{}"), "gave none"),
        ("", Some("{"), "cfn-init-data"),
    ] {
        let node = Node::new();
        node.settings(&format!("collectors = heat_local, zaqar, local\n{settings}"));
        data.map(|data| node.write(boot_data, data));
        assert_contains(node.agent_once(), cause);
        let status = node.status();
        assert_eq!(status["status"], "degraded");
        assert_contains(status["problems"].to_string(), cause);
    }
}

#[test]
fn a_running_agent_says_so_once_and_only_until_boot_data_comes() {
    let (node, server) = (Node::new(), Server::new());
    node.settings("collectors = heat_local");
    let _agent = node.agent();
    node.wait_for_file("agent.log");
    let waited = node.run(&["status", "--wait"]);
    assert_eq!(waited.code, 2);
    assert_contains(waited.stdout, "SOFTWARE_CONFIG");
    server.boot(&node);
    server.heat.wait_for_polls(1);
    node.run(&["status", "--wait"]).ok();
    assert_eq!(node.read("agent.log").matches("nowhere to get").count(), 1);
}

#[test]
fn collectors_may_be_listed_on_one_line() {
    let node = Node::new();
    let collectors = |value: &str| {
        node.settings(&format!("collectors = {value}"));
        heatshield::settings::Settings::load(&node.paths(), &Default::default())
            .map(|settings| settings.collectors.join(" "))
    };
    for value in
        [r#"["request", "local"]"#, "['request','local']", "request, local", "request\n  local"]
    {
        assert_eq!(collectors(value).unwrap(), "request local");
    }
    let error = format!("{:#}", collectors("request; local").unwrap_err());
    assert_contains(error, "such as `collectors = request`");
}
