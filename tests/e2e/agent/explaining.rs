//! `status`, `logs`, `retry`, and what systemd is told.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use super::{gated, node_and_heat};
use crate::support::*;

fn statuses(node: &Node) -> Vec<Value> {
    node.status()["deployments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["status"].clone())
        .collect()
}

#[test]
fn status_and_logs_follow_a_deployment_as_it_runs() {
    let (node, heat) = node_and_heat();
    let (slow, failing) = (gated(&node), script("exit 7").with("name", "failing"));
    heat.list(&[&script("true"), &slow, &failing]);
    let agent = node.agent();
    node.wait_for_file("runs");
    wait_until("the first signal", || statuses(&node) == ["complete", "running", "queued"]);
    let status = node.status();
    assert_eq!(
        (&status["status"], &status["agent_pid"]),
        (&json!("running"), &json!(agent.0.id()))
    );
    assert!(status["sources"][0]["last_success"].is_string());

    let mut logs = Background(
        node.command(&["logs", "-f", &slow.id()[..8]]).stdout(Stdio::piped()).spawn().unwrap(),
    );
    let mut lines = BufReader::new(logs.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "out| waiting");
    let mut waiting = node.start(&mut node.command(&["status", "--wait"]));
    node.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["heatshield: complete"]);
    assert_eq!(waiting.0.wait().unwrap().code(), Some(1));
    assert_eq!(statuses(&node), ["complete", "complete", "failed"]);

    let detail = node.run(&["status", "failing"]).ok();
    for part in ["exit status 7", "builtin:script", "exec = \"host\"", &failing.id()] {
        assert_contains(&detail, part);
    }
}

#[test]
fn wait_exits_0_when_done_and_2_when_degraded() {
    let (node, heat) = node_and_heat();
    let _agent = node.agent();
    heat.wait_for_polls(1);
    let wait = || node.run(&["status", "--wait"]).code;
    assert_eq!(wait(), 0);
    heat.answer_polls_with(503);
    heat.wait_for_polls(2);
    assert_eq!(wait(), 2);
    heat.answer_polls_with(200);
    heat.answer_signals_with(503);
    let listed = script("true");
    heat.list(&[&listed]);
    heat.result_of(&listed);
    assert_eq!((wait(), statuses(&node)), (2, vec![json!("undelivered")]));
}

#[test]
fn retry_runs_a_failed_deployment_again_and_signals_it() {
    let (node, heat) = node_and_heat();
    let flaky = script(&format!("test -e {}", node.at("mended")));
    heat.list(&[&flaky]);
    node.agent_once();
    node.write("mended", "");
    node.run(&["retry", &flaky.id()]).ok();
    assert_eq!(
        Vec::from_iter(heat.signals_for(&flaky).iter().map(|one| &one["deploy_status_code"])),
        [1, 0]
    );
    assert_eq!(node.run(&["retry", "nonesuch"]).code, 2);
}

#[test]
fn logs_shows_what_the_python_agent_recorded() {
    let node = Node::new();
    node.write("var/lib/heat-config/deployed/old.json", "");
    node.write(
        "var/lib/heat-config/deployed/old.notify.json",
        r#"{"deploy_stdout": "a", "deploy_stderr": "b\n"}"#,
    );
    assert_eq!(node.run(&["logs", "old"]).ok(), "out| a\nerr| b\n");
}

#[test]
fn systemd_hears_of_readiness_status_and_life_and_scripts_do_not_inherit_its_socket() {
    let (node, heat) = node_and_heat();
    let systemd = UnixDatagram::bind(node.path("notify")).unwrap();
    systemd.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let listed = script("echo \"[$NOTIFY_SOCKET$HEATSHIELD_AGENT]\"");
    heat.list(&[&listed]);
    let mut agent = node.program("sh");
    agent.args(["-c", &format!("WATCHDOG_PID=$$ exec {BINARY} agent")]);
    let _agent =
        node.start(agent.env("NOTIFY_SOCKET", node.path("notify")).env("WATCHDOG_USEC", "300000"));
    let mut heard = String::new();
    wait_until("all three", || {
        let mut message = [0; 200];
        let length = systemd.recv(&mut message).unwrap();
        heard += &String::from_utf8_lossy(&message[..length]);
        ["READY=1", "WATCHDOG=1", "STATUS=Waiting"].iter().all(|part| heard.contains(part))
    });
    assert_eq!(heat.result_of(&listed)["deploy_stdout"], "[]\n");
}

#[test]
fn retry_of_a_queued_deployment_does_not_run_it_twice() {
    let (node, heat) = node_and_heat();
    let queued = script(&format!("echo queued >> {}", node.at("runs")));
    heat.list(&[&gated(&node), &queued]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    let mut retry = node.start(&mut node.command(&["retry", &queued.id()]));
    let waits =
        || std::fs::read_to_string("/proc/locks").unwrap().contains(&format!(" {} ", retry.0.id()));
    wait_until("retry to wait for the lock", waits);
    node.write("go", "");
    retry.0.wait().unwrap();
    assert_eq!(node.read("runs"), "run\nqueued\n");
}

#[test]
fn a_refresh_that_keeps_failing_shows_as_degraded() {
    let (node, _heat) = node_and_heat();
    node.write_program(
        "usr/libexec/os-refresh-config/post-configure.d/10-bad",
        "#!/bin/sh\nexit 1",
    );
    assert_eq!(node.run(&["agent", "--once"]).code, 1);
    assert_eq!(node.status()["status"], "degraded");
    assert_contains(node.run(&["status"]).ok(), "problem: the refresh failed");
}

#[test]
fn a_script_that_was_killed_and_ignored_is_said_to_have_an_unknown_end() {
    let (node, heat) = node_and_heat();
    node.policy(&format!("{HOST_SCRIPTS}on_interrupt = 'ignore'"));
    let killed = gated(&node);
    heat.list(&[&killed]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    node.kill_everything();
    node.agent_once();
    let status = node.status();
    assert_eq!(status["deployments"][0]["status"], "complete");
    assert_contains(status["deployments"][0]["reason"].to_string(), "how it ended is unknown");
    assert_contains(status["warnings"].to_string(), &killed.id());
}

#[test]
fn a_local_list_that_hides_heats_is_a_problem() {
    let (node, heat) = node_and_heat();
    node.write("etc/os-collect-config.conf.d/more.conf", "[DEFAULT]\ncollectors = local");
    let file = node.write("var/lib/os-collect-config/local-data/own", r#"{"deployments": []}"#);
    node.agent_once();
    assert_eq!(node.status()["status"], "done");
    let hidden = script("true");
    heat.list(&[&hidden]);
    node.agent_once();
    let status = node.status();
    assert_eq!(status["status"], "degraded");
    assert_contains(status["problems"].to_string(), &format!("{file} replace Heat's list"));
    assert_contains(status["problems"].to_string(), &hidden.id());
}
