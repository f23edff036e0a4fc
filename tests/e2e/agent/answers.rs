//! The answer is what happened, and `status` and exit codes claim no more than they know.

use std::io::Read;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{gated, node_and_heat, stderr_of};
use crate::support::*;

#[test]
fn a_marker_that_cannot_be_read_still_means_interrupted() {
    let (node, heat) = node_and_heat();
    let cut = gated(&node);
    heat.list(&[&cut]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    node.kill_everything();
    let marker = format!("var/lib/heatshield/unfinished/{}", cut.id());
    std::fs::remove_file(node.path(&marker)).unwrap();
    node.write(&format!("{marker}/inside"), "");
    node.agent_once();
    node.agent_once();
    let [signal] = &heat.signals_for(&cut)[..] else { panic!() };
    assert_contains(stderr_of(signal.clone()), "interrupted");
    assert_eq!(node.read("runs"), "run\n");
}

#[test]
fn a_deployment_that_cannot_be_recorded_waits_unanswered() {
    let (node, heat) = node_and_heat();
    let in_the_way = node.write("var/lib/heatshield/unfinished", "");
    let listed = script(&format!("echo run >> {}", node.at("runs")));
    heat.list(&[&listed]);
    let blocked = node.run(&["agent", "--once"]);
    assert_eq!((blocked.code, heat.listener.signals().len()), (1, 0));
    assert_contains(blocked.stderr, "waits unanswered");
    std::fs::remove_file(in_the_way).unwrap();
    node.agent_once();
    assert_eq!(
        Vec::from_iter(heat.listener.signals().iter().map(|one| &one["deploy_status_code"])),
        [0]
    );
    assert_eq!(node.read("runs"), "run\n");
}

#[test]
fn the_script_of_a_killed_pass_is_over_before_heat_is_told() {
    // The first kills its pass as early as it can, and the second drops its environment.
    for last_line in
        ["kill -9 $PPID; sleep 600", "exec env -i sh -c \"sleep 0.2; kill -9 $PPID; sleep 600\""]
    {
        let node = Node::with_policy(HOST_SCRIPTS);
        let (pids, seen) = (node.at("pids"), Arc::new(Mutex::new(Vec::new())));
        let (watched, noted) = (pids.clone(), seen.clone());
        let heat = Listener::answering(move |_| {
            let pids = std::fs::read_to_string(&watched).unwrap();
            noted.lock().unwrap().extend(pids.split_whitespace().map(is_alive));
            Answer::status(200)
        });
        let daemon = "$(setsid sh -c 'sleep 600 > /dev/null 2>&1 & echo $!')";
        let killer = script(&format!("sleep 600 & echo $$ $! {daemon} > {pids}\n{last_line}"));
        let mut apply = node.apply_command(&killer.signalling(&heat));
        assert_eq!(Ran::of(&mut apply).code, -1);
        Ran::of(&mut apply).applied()[0].failed_with("interrupted");
        assert_eq!(*seen.lock().unwrap(), [false, false, true], "script, child and daemon");
    }
}

#[test]
fn apply_fails_if_it_is_stopped_with_deployments_unfinished() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}on_interrupt = 'rerun'"));
    let mut apply = node.start(&mut node.apply_command(&json!([gated(&node), script("true")])));
    node.wait_for_file("runs");
    apply.signal(Signal::TERM);
    assert_eq!(apply.0.wait().unwrap().code(), Some(1));
    assert_contains(node.read("agent.log"), "2 left unfinished");
}

#[test]
fn status_is_not_done_beside_an_agent_that_never_started_or_has_died() {
    let (node, heat) = node_and_heat();
    let assert_degraded = || {
        let ran = node.run(&["status", "--wait"]);
        assert_eq!(ran.code, 2);
        assert_contains(ran.stdout, "problem: no agent is running");
    };
    assert_degraded();
    node.agent_once();
    assert_eq!(node.status()["status"], "done");
    let agent = node.agent();
    heat.wait_for_polls(2);
    drop(agent);
    heat.list(&[&script("true")]);
    assert_degraded();
}

#[test]
fn output_that_lags_behind_the_exit_arrives_or_is_said_to_be_cut() {
    let lines = "#!/bin/bash
        exec > >(while read -r line; do sleep 0.05; echo \"$line\"; done) 2>&1
        seq 20; echo the error; exit 1";
    for exec in ["host", "confined"] {
        let node = Node::with_policy(&format!("[hook.script]\nexec = '{exec}'"));
        node.deploy(deployment("script", lines)).failed_with("the output is cut here");
        let prompt =
            node.deploy(deployment("script", "#!/bin/bash\nexec > >(cat)\necho all of it"));
        assert_eq!(prompt.text("deploy_stdout"), "all of it\n");
    }
}

#[test]
fn a_signal_that_hangs_holds_up_neither_later_signals_nor_later_passes() {
    let (node, heat) = node_and_heat();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging = script("true")
        .with_input("deploy_signal_id", format!("http://{}/", silent.local_addr().unwrap()));
    let [beside, later] = [(); 2].map(|()| script("true").signalling(&heat.listener));
    heat.serve(json!({"deployments": [hanging, beside]}).to_string());
    let _agent = node.agent();
    let (mut held, _) = silent.accept().unwrap();
    heat.result_of(&beside);
    heat.serve(json!({"deployments": [hanging, beside, later]}).to_string());
    heat.result_of(&later);

    held.set_nonblocking(true).unwrap();
    let still_open = held.read_to_end(&mut Vec::new()).is_err();
    assert!(still_open, "the others went only after the first had timed out");
}

#[test]
fn retry_after_holds_for_the_pass_and_for_the_agent() {
    let (node, heat) = node_and_heat();
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let noted = attempts.clone();
    let throttling = Listener::answering(move |_| {
        let mut attempts = noted.lock().unwrap();
        attempts.push(Instant::now());
        Answer::status(if attempts.len() == 1 { 429 } else { 200 }).header("Retry-After", "3")
    });
    heat.serve(json!({"deployments": [script("true").signalling(&throttling)]}).to_string());
    let _agent = node.agent();
    wait_until("the second attempt", || throttling.signals().len() == 2);
    let attempts = attempts.lock().unwrap();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(3));
}

#[test]
fn a_damaged_result_is_sent_as_a_failure_that_says_so() {
    let (node, heat) = node_and_heat();
    let listed = script("true");
    heat.answer_signals_with(503);
    heat.list(&[&listed]);
    node.agent_once();
    node.write(
        &format!("var/lib/heat-config/deployed/{}.notify.json", listed.id()),
        "{\"deploy_st",
    );
    heat.answer_signals_with(200);
    node.agent_once();
    assert_contains(stderr_of(heat.result_of(&listed)), "damaged");
    assert_eq!(node.status()["deployments"][0]["status"], "failed");
}

#[test]
fn a_host_script_has_a_home_even_if_the_agent_has_none() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let mut apply =
        node.apply_command(&script("test \"$HOME\" = \"$(getent passwd $(id -u) | cut -d: -f6)\""));
    Ran::of(apply.env_remove("HOME")).applied()[0].complete();
}

#[test]
fn a_child_that_dies_at_a_limit_on_file_size_is_explained() {
    let lines = "ulimit -f 1; head -c 100000 /dev/zero > big; exit $?";
    for exec in ["host", "confined"] {
        let node = Node::with_policy(&format!("[hook.script]\nexec = '{exec}'"));
        node.deploy(script(lines)).failed_with("status 153 stands for SIGXFSZ");
    }
}

#[test]
fn a_refusal_that_the_hook_got_over_is_not_blamed_for_its_tools_failure() {
    let node = Node::with_policy("[hook.puppet]\nexec = 'confined'\nread = ['{root}/bin']");
    let puppet = node.write_program("bin/puppet", "#!/bin/sh\necho the true cause >&2; exit 4");
    let manifest = deployment("puppet", "");
    let applied = Ran::of(node.apply_command(&manifest).env("HEAT_PUPPET_CMD", puppet)).applied();
    assert_eq!(applied[0].failed_with("cause").text("deploy_stderr"), "the true cause\n");

    let audit =
        node.run(&["status", "--json", &manifest.id()]).json()["deployments"][0]["audit"].clone();
    assert_ne!(audit["refusals"], json!([]));
    assert_contains(audit["unrecorded"].to_string(), "the kernel's refusals");
    assert_contains(node.run(&["status", &manifest.id()]).ok(), "are not recorded");
}

#[test]
fn a_directory_in_place_of_the_reserve_or_of_a_result_keeps_no_answer_from_heat() {
    let (node, heat) = node_and_heat();
    node.write("var/lib/heatshield/reserve/inside", "");
    let listed = script("true");
    heat.list(&[&listed]);
    heat.answer_signals_with(503);
    node.agent_once();
    assert!(node.path("var/lib/heatshield/reserve").is_file());

    let result = node.path(&format!("var/lib/heat-config/deployed/{}.notify.json", listed.id()));
    std::fs::remove_file(&result).and_then(|()| std::fs::create_dir(&result)).unwrap();
    heat.answer_signals_with(200);
    node.agent_once();
    assert_contains(stderr_of(heat.signals_for(&listed).pop().unwrap()), "has been damaged");
}

#[test]
fn apply_fails_for_as_long_as_heat_lacks_a_result() {
    let (node, heat) =
        (Node::with_policy(HOST_SCRIPTS), Listener::answering(|_| Answer::status(404)));
    let mut apply = node.apply_command(&script("true").signalling(&heat));
    for _ in 0..2 {
        let ran = Ran::of(&mut apply);
        assert_eq!(
            (ran.code, ran.stderr.matches("Heat has not taken the result of").count()),
            (1, 1)
        );
    }
}

#[test]
fn a_status_fails_only_if_heat_would_read_it_so() {
    use heatshield::model::{Deployment, Outcome};
    let deployment = Deployment::new(json!({"id": "a"}));
    let fails = |status: &Value| {
        let outcome: Outcome =
            serde_json::from_value(json!({"deploy_status_code": status})).unwrap();
        outcome.failure_reason(&deployment).is_some()
    };
    assert!(!json!([0, 0.0, "0", "", null, false, [], {}]).as_array().unwrap().iter().any(fails));
    assert!(json!([1, -1, "00", "0.0", true, [0]]).as_array().unwrap().iter().all(fails));
}
