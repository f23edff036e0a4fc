//! `heatshield cancel`, and deployments that Heat withdraws.

use super::{gated, node_and_heat, stderr_of};
use crate::support::*;

/// A script that never ends. It writes to `out/pids` its own pid, that of a child that ignores
/// SIGTERM, and that of a daemon.
fn stuck(node: &Node) -> Value {
    let pids = node.at("out/pids");
    script(&format!(
        "trap 'echo asked to end' TERM
        (trap '' TERM; exec sleep 600) & child=$!
        daemon=$(setsid sh -c 'sleep 600 > /dev/null 2>&1 & echo $!')
        echo started; echo $$ $child $daemon > {pids}
        while :; do sleep 0.05; done"
    ))
    .with("name", "stuck")
}

fn node_running(exec: &str, lines: &str) -> (Node, MockHeat) {
    let (node, heat) = node_and_heat();
    node.policy(&format!("[hook.script]\nexec = '{exec}'\nwrite = ['{{root}}/out']\n{lines}"));
    (node, heat)
}

/// The script's processes, as this machine numbers them. They all have its input in their environment.
fn processes_of(deployment: &Value) -> Vec<rustix::process::Pid> {
    use heatshield::confine::tree;
    let mark = format!("deploy_mark={}", deployment.id());
    let alive = tree::all().into_iter().filter(|process| process.is_alive);
    alive.map(|process| process.pid).filter(|pid| tree::has_variable(*pid, &mark)).collect()
}

fn marked(deployment: Value) -> Value {
    let id = deployment.id();
    deployment.with_input("deploy_mark", id)
}

#[test]
fn a_running_script_that_ignores_sigterm_is_killed_with_all_that_it_started() {
    for exec in ["host", "confined"] {
        let (node, heat) = node_running(exec, "");
        let (hanging, next) = (marked(stuck(&node)), script("true"));
        heat.list(&[&hanging, &next]);
        let _agent = node.agent();
        node.wait_for_file("out/pids");
        assert!(processes_of(&hanging).len() >= 3);

        assert_contains(node.run(&["cancel", "stuck"]).ok(), "Cancelled");
        assert_eq!(processes_of(&hanging), []);
        assert_eq!(heat.result_of(&next)["deploy_status_code"], 0);
        let [signal] = &heat.signals_for(&hanging)[..] else { panic!() };
        assert_eq!(signal["deploy_stdout"], "started\nasked to end\n");
        assert_contains(stderr_of(signal.clone()), "cancelled on the server");
        assert_contains(node.run(&["status", "stuck"]).ok(), "failed");
    }
}

#[test]
fn a_hook_is_cancelled_while_it_spins_or_waits_for_a_reply() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let node = Node::with_probe(&format!("http = ['{url}']"));
    for step in [["forever", "spin"], ["http", &format!("{url}/")]] {
        let (heat, started) = (Listener::new(), "var/lib/heat-config/heat-config-probe/up");
        let busy = probe(&[&["write", "up", "x"], &step]).signalling(&heat);
        let mut apply = node.start(&mut node.apply_command(&busy));
        node.wait_for_file(started);
        node.run(&["cancel", &busy.id()]).ok();
        assert_eq!(apply.0.wait().unwrap().code(), Some(1));
        assert_contains(stderr_of(heat.wait_for_signal("")), "cancelled");
        std::fs::remove_file(node.path(started)).unwrap();
    }
}

#[test]
fn a_queued_deployment_is_answered_at_once_and_never_runs() {
    let (node, heat) = node_and_heat();
    let (first, last) = (gated(&node).with("name", "first"), script("true"));
    let queued = script(&format!("echo queued >> {}", node.at("runs")));
    heat.list(&[&first, &queued, &last]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    assert_eq!(node.status()["deployments"][1]["waiting_for"], first.id());
    assert_contains(node.run(&["status"]).ok(), &format!("waiting for {} (first)", first.id()));

    assert_contains(node.run(&["cancel", &queued.id()]).ok(), "it did not run");
    assert_contains(stderr_of(heat.signals_for(&queued).remove(0)), "cancelled");
    node.write("go", "");
    heat.result_of(&last);
    assert_eq!((node.read("runs").as_str(), heat.signals_for(&queued).len()), ("run\n", 1));
}

#[test]
fn a_deployment_that_apply_has_yet_to_reach_can_be_cancelled() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let queued = script(&format!("echo queued >> {}", node.at("runs"))).signalling(&heat);
    let mut apply = node.start(&mut node.apply_command(&json!([gated(&node), queued])));
    node.wait_for_file("runs");
    node.run(&["cancel", &queued.id()]).ok();
    node.write("go", "");
    assert_eq!(apply.0.wait().unwrap().code(), Some(1));
    assert_eq!((node.read("runs").as_str(), heat.signals().len()), ("run\n", 1));
}

#[test]
fn cancelling_what_is_unknown_or_finished_changes_nothing() {
    let (node, heat) = node_and_heat();
    let finished = script("true").with("name", "");
    heat.list(&[&finished]);
    node.agent_once();
    let files = || Ran::of(node.program("find").args(["var", "-printf", "%p %T@\n"])).ok();
    let before = files();
    for (id, cause) in [
        ("nonesuch", "there is no deployment"),
        ("", "empty"),
        (&finished.id(), "already finished"),
    ] {
        let ran = node.run(&["cancel", id]);
        assert_eq!(ran.code, 2);
        assert_contains(ran.stderr, cause);
    }
    assert_eq!((files(), heat.listener.signals().len()), (before, 1));
}

#[test]
fn a_script_whose_pass_was_killed_can_be_cancelled_and_is_not_run_again() {
    let (node, heat) = node_running("host", "on_interrupt = 'rerun'");
    let hanging = marked(script(&format!("echo $$ >> {}; sleep 600", node.at("out/pids"))));
    let apply = node.start(&mut node.apply_command(&hanging.clone().signalling(&heat.listener)));
    node.wait_for_file("out/pids");
    drop(apply);
    heat.list(&[&hanging]);
    node.run(&["cancel", &hanging.id()]).ok();
    assert_eq!(processes_of(&hanging), []);
    node.agent_once();
    assert_eq!((node.read("out/pids").lines().count(), heat.signals_for(&hanging).len()), (1, 1));
}

#[test]
fn a_withdrawn_deployment_is_cancelled_if_its_policy_says_so() {
    for (exec, lines, arguments) in
        [("confined", "", &["agent"][..]), ("host", "on_withdraw = 'cancel'", &["agent", "--once"])]
    {
        let (node, heat) = node_running(exec, lines);
        let (old, new) = (marked(stuck(&node)), script("true"));
        heat.list(&[&old]);
        let _agent = node.start(&mut node.command(arguments));
        node.wait_for_file("out/pids");
        heat.list(&[&new]);
        wait_until("the run to end", || {
            node.run(&["logs", &old.id()]).stdout.contains("no longer lists")
        });
        assert_eq!(processes_of(&old), []);
        node.agent_once();
        assert_eq!(heat.result_of(&new)["deploy_status_code"], 0);
        // Heat would take this failure for the new deployment's.
        assert!(heat.signals_for(&old).is_empty());
    }
}

#[test]
fn a_host_script_finishes_by_default_but_one_queued_behind_it_never_starts() {
    let (node, heat) = node_and_heat();
    let note = |word: &str| format!("echo {word} >> {}", node.at("runs"));
    let running =
        script(&format!("{}\n{}", gated(&node)["config"].as_str().unwrap(), note("finished")));
    let (queued, unawaited, new) =
        (script(&note("queued")), script(&note("unawaited")), script("true"));
    let signalling = |one: &Value| one.clone().signalling(&heat.listener);
    heat.serve(
        json!({"deployments": [signalling(&running), signalling(&queued), unawaited]}).to_string(),
    );
    let _agent = node.agent();
    node.wait_for_file("runs");
    heat.list(&[&new]);
    heat.wait_for_polls(4);
    assert_eq!(node.status()["deployments"][0]["id"], running.id());
    node.write("go", "");
    heat.result_of(&new);
    assert_eq!(node.read("runs"), "run\nfinished\nunawaited\n");
}

#[test]
fn an_outage_an_empty_reply_or_a_lost_cache_withdraws_nothing() {
    let (node, heat) = node_running("host", "on_withdraw = 'cancel'");
    node.write("var/lib/heat-cfntools/cfn-init-data", r#"{"deployments": []}"#);
    node.write(
        "etc/os-collect-config.conf.d/boot.conf",
        "[DEFAULT]\ncollectors = heat_local\ncollectors = request",
    );
    let (running, queued) = (gated(&node), script("true"));
    heat.list(&[&running, &queued]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    heat.serve("{}");
    heat.wait_for_polls(6);
    heat.answer_polls_with(503);
    std::fs::remove_file(node.path("var/lib/os-collect-config/request.json")).unwrap();
    heat.wait_for_polls(6);
    node.write("go", "");
    wait_until("the second to run", || {
        node.run(&["logs", &queued.id()]).stdout.contains("complete")
    });
    heat.list(&[&running, &queued]);
    heat.answer_polls_with(200);
    assert_eq!(
        [&running, &queued].map(|one| heat.result_of(one)["deploy_status_code"].clone()),
        [0, 0]
    );
}

#[test]
fn a_name_that_an_update_has_given_to_a_second_deployment_is_ambiguous() {
    let (node, heat) = node_running("host", "");
    let (old, new) = (gated(&node).with("name", "app"), script("true").with("name", "app"));
    heat.list(&[&old]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    heat.list(&[&new]);
    wait_until("the update to be seen", || node.run(&["status", &new.id()]).code == 0);
    let refused = node.run(&["cancel", "app"]);
    assert_eq!(refused.code, 2);
    assert_contains(refused.stderr, &format!("{} (begun), {} (queued)", old.id(), new.id()));
    assert_contains(node.run(&["cancel", &old.id()]).ok(), "no result is sent");
    assert_eq!(heat.result_of(&new)["deploy_status_code"], 0);
}

#[test]
fn a_daemon_that_drops_its_environment_is_ended_but_an_agent_that_the_script_started_is_not() {
    let (node, _heat) = node_running("host", "");
    let (root, pids) = (node.at(""), node.at("out/pids"));
    let hanging = script(&format!(
        "daemon=$(env -i setsid sh -c 'sleep 600 > /dev/null 2>&1 & echo $!')
        setsid {BINARY} --root {root} agent > /dev/null 2>&1 &
        until {BINARY} --root {root} status | grep -q 'running as pid'; do sleep 0.05; done
        echo $daemon $! > {pids}; sleep 600"
    ));
    let _apply = node.start(&mut node.apply_command(&hanging));
    let pids = node.wait_for_file("out/pids");
    node.run(&["cancel", &hanging.id()]).ok();
    let alive = Vec::from_iter(pids.split_whitespace().map(is_alive));
    node.kill_everything();
    assert_eq!(alive, [false, true]);
}

#[test]
fn cancelling_before_a_reboot_says_that_the_reboot_still_stands() {
    let node =
        Node::with_policy("reboot_command = 'true'\n[hook.script]\nexec = 'host'\nreboot = true");
    let rebooting = script("exit 194");
    assert_eq!(Ran::of(&mut node.apply_command(&rebooting)).code, 1);
    assert_contains(node.run(&["cancel", &rebooting.id()]).ok(), "call off the reboot");
}

#[test]
fn a_deployment_that_is_listed_beside_its_replacement_counts_as_withdrawn() {
    let of = |deployment: Value, resource: &str, action: &str, second: u8| {
        deployment
            .with("creation_time", format!("2026-01-01T00:00:0{second}Z"))
            .with_input("deploy_stack_id", "shop/1")
            .with_input("deploy_resource_name", resource)
            .with_input("deploy_action", action)
    };
    let (node, heat) = node_running("host", "");
    let old = of(script(&format!("touch {}", node.at("ran"))), "app", "CREATE", 1);
    let wanted = [
        of(script("true"), "app", "CREATE", 3),
        of(script("true"), "other", "CREATE", 1),
        // Deleting a replaced resource neither replaces nor is replaced.
        of(script("true"), "app", "DELETE", 2),
        of(script("true"), "app", "DELETE", 4),
    ];
    heat.list(&Vec::from_iter([&old].into_iter().chain(&wanted)));
    node.agent_once();
    assert_eq!(wanted.each_ref().map(|one| heat.signals_for(one).len()), [1; 4]);
    assert!(heat.signals_for(&old).is_empty() && !node.path("ran").exists());
}
