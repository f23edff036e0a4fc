use std::process::Stdio;

use rustix::process::Signal;

use super::{gated, node_and_heat, stderr_of};
use crate::support::*;

/// Starts a deployment, cuts the power, and starts the agent again.
fn interrupt(on_interrupt: &str) -> (String, Vec<Value>) {
    let (node, heat) = node_and_heat();
    node.policy(&format!("{HOST_SCRIPTS}{on_interrupt}"));
    let (cut, next) = (gated(&node), script("true"));
    heat.list(&[&cut, &next]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    wait_until("the log", || node.run(&["logs", &cut.id()]).stdout.contains("waiting"));
    node.kill_everything();
    node.write("go", "");
    node.agent_once();
    node.agent_once();
    assert_eq!(heat.signals_for(&next).len(), 1);
    (node.read("runs"), heat.signals_for(&cut))
}

#[test]
fn fault_1_an_interrupted_deployment_is_reported_with_the_end_of_its_log() {
    let (runs, mut signals) = interrupt("");
    assert_eq!((runs.as_str(), signals.len()), ("run\n", 1));
    assert_contains(stderr_of(signals.remove(0)), "waiting\ninterrupted");
}

#[test]
fn policy_can_rerun_or_ignore_an_interrupted_deployment() {
    let (runs, signals) = interrupt("on_interrupt = 'rerun'");
    assert_eq!((runs.as_str(), &signals[0]["deploy_status_code"]), ("run\nrun\n", &json!(0)));
    assert_eq!(interrupt("on_interrupt = 'ignore'"), ("run\n".into(), Vec::new()));
}

#[test]
fn a_script_outlives_a_restart_of_the_agent() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (node, heat) = node_and_heat();
        let (restarting, next) = (gated(&node), script("true"));
        heat.list(&[&restarting]);
        let mut agent = node.agent();
        node.wait_for_file("runs");
        agent.signal(signal);
        agent.0.wait().unwrap();
        heat.list(&[&restarting, &next]);
        let _agent = node.agent();
        heat.wait_for_polls(3);
        node.write("go", "");
        heat.result_of(&next);
        assert_eq!(
            Vec::from_iter(heat.listener.signals().iter().map(|one| &one["deploy_status_code"])),
            [0, 0]
        );
        assert_eq!(node.read("runs"), "run\n");
    }
}

fn rebooting_node(lines: &str) -> (Node, MockHeat) {
    let (node, heat) = node_and_heat();
    node.policy(&format!(
        "reboot_command = 'echo reboot >> {}'\n{HOST_SCRIPTS}{lines}",
        node.at("history")
    ));
    (node, heat)
}

#[test]
fn exit_194_reboots_and_resumes_while_later_deployments_wait() {
    let (node, heat) = rebooting_node("reboot = true");
    let history = node.at("history");
    let first = script(&format!("echo first >> {history}; grep -q reboot {history} || exit 194"));
    let second = script(&format!("echo second >> {history}"));
    heat.list(&[&first, &second]);
    let agent = node.agent();
    wait_until("the reboot", || node.read("agent.log").contains("waiting for the reboot"));
    heat.wait_for_polls(3);
    assert_eq!(
        (node.read("history").as_str(), heat.listener.signals().len()),
        ("first\nreboot\n", 0)
    );
    drop(agent);
    node.agent_once();
    assert_eq!(node.read("history"), "first\nreboot\nfirst\nsecond\n");
    assert_eq!(heat.signals_for(&first)[0]["deploy_status_code"], 0);
}

#[test]
fn reboots_need_a_grant_and_end_after_five() {
    for (lines, reboots, reason) in [("", 0, ""), ("reboot = true", 5, "more than 5 reboots")] {
        let (node, heat) = rebooting_node(lines);
        node.write("history", "");
        let endless = script("exit 194");
        heat.list(&[&endless]);
        (0..7).for_each(|_| _ = node.agent_once());
        assert_eq!(
            (node.read("history").lines().count(), heat.listener.signals().len()),
            (reboots, 1)
        );
        assert_contains(stderr_of(heat.result_of(&endless)), reason);
    }
}

#[test]
fn a_moved_root_never_reboots_the_machine() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}reboot = true"));
    // Were the guard gone, this stand-in would be found first.
    node.write_program("bin/reboot", "#!/bin/sh");
    let mut apply = node.apply_command(&script("exit 194"));
    Ran::of(apply.env("PATH", node.at("bin"))).applied()[0].failed_with("needs `reboot_command`");
}

#[test]
fn a_closed_log_pipe_stops_nothing() {
    let (node, heat) = node_and_heat();
    let mut agent = Background(
        node.command(&["agent"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
    );
    drop((agent.0.stdout.take(), agent.0.stderr.take()));
    heat.answer_polls_with(503);
    heat.wait_for_polls(2);
    heat.answer_polls_with(200);
    let listed = script("echo out; echo err >&2; exit 1");
    heat.list(&[&listed]);
    assert_eq!(stderr_of(heat.result_of(&listed)), "err\n");
}

#[test]
fn a_second_agent_is_turned_away() {
    let (node, heat) = node_and_heat();
    let _agent = node.agent();
    heat.wait_for_polls(1);
    assert_contains(node.run(&["agent"]).stderr, "another agent is running");
}

#[test]
fn a_deployment_that_the_python_agent_left_unanswered_is_taken_up() {
    let (node, heat) = node_and_heat();
    let forgotten = script("true");
    heat.list(&[&forgotten]);
    node.write("etc/os-collect-config.conf.d/other.conf", "[DEFAULT]\ncommand = true");
    node.agent_once();
    node.write("etc/os-collect-config.conf.d/other.conf", "[DEFAULT]\ncommand = os-refresh-config");
    assert!(heat.listener.signals().is_empty());
    node.agent_once();
    assert_eq!(heat.listener.signals().len(), 1);
}

#[test]
fn a_cache_that_cannot_be_written_does_not_make_the_agent_spin() {
    let (node, heat) = node_and_heat();
    node.write(
        "etc/os-collect-config.conf.d/slow.conf",
        "[DEFAULT]\npolling_interval = 3600\nmin_polling_interval = 3600",
    );
    node.write("var/lib/os-collect-config/request.json.last/in-the-way", "");
    let _agent = node.agent();
    node.wait_for_file("agent.log");
    node.run(&["status", "--wait"]);
    assert_eq!(heat.listener.received().len(), 1);
}

#[test]
fn broken_policy_leaves_rendered_files_alone() {
    let (node, heat) = node_and_heat();
    node.write("usr/libexec/os-apply-config/templates/etc/app", "v={{v}}");
    let merged = deployment("os-apply-config", json!({"v": 1}));
    heat.list(&[&merged]);
    node.agent_once();
    node.policy("typo = 1");
    heat.list(&[&merged, &script("true")]);
    assert_eq!(node.run(&["agent", "--once"]).code, 1);
    assert_eq!(node.read("etc/app"), "v=1");
}

#[test]
fn a_stop_during_compiling_leaves_the_deployment_to_the_next_pass() {
    let node = Node::with_own_cache();
    let listed = deployment("json-file", json!({}));
    let mut apply = node.start(&mut node.apply_command(&listed));
    let cache = node.path("var/lib/heatshield/compiled");
    wait_until("compiling", || cache.read_dir().is_ok_and(|mut drafts| drafts.next().is_some()));
    apply.signal(Signal::TERM);
    apply.0.wait().unwrap();
    node.deploy(listed).complete();
}
