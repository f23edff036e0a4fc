//! Under an agent, the runs outlast the pass that queued them.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

fn class_and_heat(parallel: usize) -> (Class, MockHeat) {
    let class = Class::new(parallel);
    let heat = MockHeat::serving(&class.node);
    (class, heat)
}

impl Class {
    fn parallel_pass(&self) -> Option<Pid> {
        self.node.processes().into_iter().find(|pid| {
            let name = std::fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_pid()));
            name.is_ok_and(|name| name == "hs-parallel\n")
        })
    }

    /// Counts the refreshes in the file `refreshes`, and fails them while `broken` exists.
    fn watch_refreshes(&self) {
        let (count, broken) = (self.node.at("refreshes"), self.node.at("broken"));
        self.node.write_program(
            "usr/libexec/os-refresh-config/configure.d/30-watch",
            &format!("#!/bin/sh\necho >>{count}\ntest ! -e {broken}\n"),
        );
    }
}

#[track_caller]
fn assert_completes(heat: &MockHeat, deployment: &Value) {
    let signal = heat.result_of(deployment);
    assert_eq!(signal["deploy_status_code"], 0, "{signal}");
}

#[test]
fn later_lists_wait_for_no_tenant_and_an_idle_class_has_no_process() {
    let (class, heat) = class_and_heat(2);
    class.watch_refreshes();
    let [a1, a2, b1, c1] = ["a1", "a2", "b1", "c1"].map(|name| class.work(name));
    let own = operators("own");
    heat.list(&[&a1, &a2]);
    let agent = class.node.agent();
    class.expect_starts("a1");

    heat.list(&[&a1, &a2, &b1, &c1, &own]);
    assert_completes(&heat, &own);
    class.expect_starts("a1 b1");
    assert_eq!(class.item("a2")["waiting_for"], "a1");
    assert_eq!(class.item("c1")["reason"], "waiting for a free slot (parallel = 2)");
    assert_eq!(class.node.status()["status"], "running");
    heat.wait_for_polls(10);
    assert_eq!(class.node.read("refreshes").len(), 2);

    class.policy(3, "");
    class.expect_starts("a1 b1 c1");
    class.let_end("a1 a2 b1 c1");
    assert_eq!(class.node.run(&["status", "--wait"]).code, 0);
    for one in [&a1, &a2, &b1, &c1] {
        assert_eq!(heat.signals_for(one).len(), 1);
        assert_completes(&heat, one);
    }
    assert_eq!(class.node.processes(), [Pid::from_child(&agent.0)]);
}

#[test]
fn the_runs_outlive_the_agent_and_killing_them_gives_eight_true_answers() {
    let (class, heat) = class_and_heat(8);
    let names = ["a1", "b1", "c1", "d1", "e1", "f1", "g1", "h1", "h2", "i1"];
    let list = names.map(|name| class.work(name));
    heat.list(&list.each_ref());
    let agent = class.node.agent();
    class.expect_starts(&names[..8].join(" "));
    drop(agent);
    class.let_end("a1");
    assert_completes(&heat, &list[0]);
    class.expect_starts("a1 b1 c1 d1 e1 f1 g1 h1 i1");

    let _agent = class.node.agent();
    heat.wait_for_polls(5);
    class.let_end("h2");
    kill_process(class.parallel_pass().unwrap(), Signal::KILL).unwrap();
    assert_completes(&heat, &list[8]);
    assert_eq!(class.node.run(&["status", "--wait"]).code, 1);
    for one in list[1..8].iter().chain([&list[9]]) {
        let signals = heat.signals_for(one);
        assert_eq!(signals.len(), 1);
        assert_contains(failure(&signals[0]), "interrupted");
        assert_contains(failure(&signals[0]), &format!("this is {}", one.id()));
    }
    assert_eq!(class.scripts(), 0);
    class.expect_starts(&names.join(" "));
}

#[test]
fn a_held_tenant_keeps_only_its_own_deployments_waiting() {
    let (class, heat) = class_and_heat(1);
    class.watch_refreshes();
    class.policy(1, &format!("{}approval = true", class.table("student-a")));
    let [a1, a2, b1] = ["a1", "a2", "b1"].map(|name| class.work(name));
    let own = operators("own");
    class.let_end("a1 a2 b1");
    heat.list(&[&a1, &a2, &b1, &own]);
    let _agent = class.node.agent();
    assert_completes(&heat, &b1);
    assert_completes(&heat, &own);
    assert_eq!(class.node.run(&["status", "--wait"]).code, 2);
    assert_eq!(class.item("a1")["status"], "held");
    assert_eq!(class.item("a2")["waiting_for"], "a1");
    heat.wait_for_polls(10);
    assert_eq!((class.parallel_pass(), class.node.read("refreshes").len()), (None, 1));

    class.node.run(&["approve", "a1"]).ok();
    assert_completes(&heat, &a1);
    wait_until("the next hold", || class.item("a2")["status"] == "held");
    class.node.run(&["cancel", "a2"]).ok();
    assert_contains(failure(&heat.result_of(&a2)), "it did not run");
    class.expect_starts("a1 b1");
}

#[test]
fn a_queued_deployment_can_be_cancelled_or_withdrawn_and_so_can_a_running_one() {
    let (class, heat) = class_and_heat(2);
    let [a1, a2, a3, a4, b1, b2] = ["a1", "a2", "a3", "a4", "b1", "b2"].map(|one| class.work(one));
    heat.list(&[&a1, &a2, &a3, &a4, &b1, &b2]);
    let _agent = class.node.agent();
    class.expect_starts("a1 b1");
    class.node.run(&["cancel", "a2"]).ok();
    heat.list(&[&a1, &a2, &a4, &b2]);
    class.expect_starts("a1 b1 b2");
    class.node.run(&["cancel", "a1"]).ok();
    class.expect_starts("a1 a4 b1 b2");
    assert_contains(failure(&heat.result_of(&a1)), "cancelled on the server");
    assert_contains(failure(&heat.result_of(&a2)), "it did not run");
    assert!(heat.signals_for(&a3).is_empty() && heat.signals_for(&b1).is_empty());
}

#[test]
fn a_refresh_that_fails_leaves_alone_what_an_earlier_one_queued() {
    let (class, heat) = class_and_heat(2);
    class.watch_refreshes();
    let ([a1, a2, b1], own) = (["a1", "a2", "b1"].map(|name| class.work(name)), operators("own"));
    heat.list(&[&a1, &a2]);
    let _agent = class.node.agent();
    class.expect_starts("a1");
    class.node.write("broken", "");
    heat.list(&[&a1, &a2, &b1, &own]);
    for one in [&b1, &own] {
        assert_contains(failure(&heat.result_of(one)), "30-watch failed");
    }
    class.let_end("a1 a2");
    assert_completes(&heat, &a1);
    assert_completes(&heat, &a2);
}

#[test]
fn a_queued_deployment_that_may_now_change_the_machine_waits_its_turn_in_a_pass() {
    let (class, heat) = class_and_heat(1);
    let (a1, order) = (class.work("a1"), class.node.at("order"));
    let b1 = deployment("student-b", format!("#!/bin/sh\necho tenant >>{order}"));
    let go = class.node.at("go");
    let own = script(&format!(
        "echo begins >>{order}; until [ -e {go} ]; do sleep 0.1; done; echo ends >>{order}"
    ));
    heat.list(&[&a1, &b1, &own]);
    let _agent = class.node.agent();
    class.expect_starts("a1");
    class.node.wait_for_file("order");

    class.policy(1, "[hook.student-b]\nsource = 'builtin:script'\nexec = 'host'");
    class.let_end("a1");
    assert_completes(&heat, &a1);
    wait_until("the parallel pass to end", || class.parallel_pass().is_none());
    class.node.write("go", "");
    assert_completes(&heat, &b1);
    assert_eq!(class.node.read("order"), "begins\nends\ntenant\n");
}

#[test]
fn a_single_round_waits_for_its_tenants() {
    let (class, heat) = class_and_heat(2);
    let [a1, b1] = ["a1", "b1"].map(|name| class.work(name));
    heat.list(&[&a1, &b1]);
    let mut round = class.node.start(&mut class.node.command(&["agent", "--once"]));
    class.expect_starts("a1 b1");
    class.let_end("a1 b1");
    assert!(round.0.wait().unwrap().success());
    assert_eq!(heat.listener.signals().len(), 2);
}

#[test]
fn the_queue_outlasts_a_reboot_whatever_the_command() {
    let (class, heat) = class_and_heat(1);
    let refresh = class.node.path("os-refresh-config");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_heatshield"), &refresh).unwrap();
    let settings = class.node.read("etc/os-collect-config.conf");
    let command = format!("[DEFAULT]\ncommand = {} --timeout 3600", refresh.display());
    class.node.write("etc/os-collect-config.conf", settings.replacen("[DEFAULT]", &command, 1));
    let [a1, b1, c1] = ["a1", "b1", "c1"].map(|name| class.work(name));
    heat.list(&[&a1, &b1, &c1]);
    let agent = class.node.agent();
    class.expect_starts("a1");
    heat.wait_for_polls(10);
    drop(agent);
    kill_process(class.parallel_pass().unwrap(), Signal::KILL).unwrap();
    wait_until("all to end", || class.node.processes().is_empty());
    std::fs::remove_dir_all(class.node.path("var/run")).unwrap();

    let _agent = class.node.agent();
    class.expect_starts("a1 b1");
    class.policy(1, &class.table("student-c").replace("changes = 'discard'", "reboot = true"));
    class.let_end("b1 c1");
    assert_contains(failure(&heat.result_of(&a1)), "interrupted");
    assert_completes(&heat, &b1);
    assert_completes(&heat, &c1);
}

#[test]
fn a_queue_in_its_first_format_is_served() {
    let (class, _heat) = class_and_heat(1);
    let file = "var/lib/heatshield/queue/7-0123456789abcdef-a-1";
    class.node.write(file, class.work("a-1").to_string());
    let _agent = class.node.agent();
    class.expect_starts("a-1");
    class.let_end("a-1");
    wait_until("its file to go", || !class.node.path(file).exists());
}

#[test]
fn a_signal_that_hangs_keeps_no_tenant_waiting() {
    let (class, heat) = class_and_heat(2);
    let (release, released) = std::sync::mpsc::channel::<()>();
    let slow = Listener::answering(move |_| {
        let _ = released.recv();
        Answer::status(200)
    });
    let (a1, b1) = (class.work("a1").signalling(&slow), class.work("b1"));
    class.let_end("a1");
    heat.serve(json!({"deployments": [a1]}).to_string());
    let _agent = class.node.agent();
    class.expect_starts("a1");
    wait_until("a1 to end", || class.item("a1")["status"] == "undelivered");
    let queue = heatshield::deploy::parallel::Queue::new(&class.node.paths());
    wait_until("the queue to be free", || !queue.is_served());
    let sending = class.parallel_pass().unwrap();

    heat.serve(json!({"deployments": [a1, b1]}).to_string());
    class.expect_starts("a1 b1");
    assert!(class.node.processes().contains(&sending));
    drop(release);
}

#[test]
fn a_mistake_in_policy_fails_a_queued_deployment_with_the_cause() {
    let (class, heat) = class_and_heat(1);
    let [a1, b1] = ["a1", "b1"].map(|name| class.work(name));
    heat.list(&[&a1, &b1]);
    let _agent = class.node.agent();
    class.expect_starts("a1");
    heat.wait_for_polls(10);
    class.policy(1, "not toml");
    class.let_end("a1");
    let signal = heat.result_of(&b1);
    assert!(failure(&signal).starts_with("nothing runs until"), "{signal}");
}

#[test]
fn a_pass_by_hand_takes_nothing_out_of_the_agents_order() {
    let (class, heat) = class_and_heat(2);
    let [a1, a2] = ["a1", "a2"].map(|name| class.work(name));
    class.let_end("a2");
    heat.list(&[&a1, &a2]);
    let _agent = class.node.agent();
    class.expect_starts("a1");
    assert_contains(class.node.run(&["retry", "a2"]).stderr, "the agent runs it in its turn");
    class.expect_starts("a1");
}

#[test]
fn a_queued_deployment_whose_content_changes_runs_as_it_is_now() {
    let (class, heat) = class_and_heat(1);
    let a1 = class.work("a1");
    let [old, new] = ["old", "new"]
        .map(|word| deployment("student-b", format!("#!/bin/sh\necho {word}")).with("id", "b1"));
    heat.list(&[&a1, &old]);
    let _agent = class.node.agent();
    class.expect_starts("a1");
    let own = operators("own");
    heat.list(&[&a1, &new, &own]);
    assert_completes(&heat, &own);
    heat.wait_for_polls(5);
    class.let_end("a1");
    assert_eq!(heat.result_of(&new)["deploy_stdout"], "new\n");
}

#[test]
fn disabling_a_tenant_stops_its_queued_deployments() {
    let (class, heat) = class_and_heat(1);
    let [a1, b1] = ["a1", "b1"].map(|name| class.work(name));
    heat.list(&[&a1, &b1]);
    let _agent = class.node.agent();
    class.expect_starts("a1");
    heat.wait_for_polls(10);
    class.node.run(&["hook", "disable", "student-b"]).ok();
    class.let_end("a1 b1");
    assert_contains(failure(&heat.result_of(&b1)), "student-b is disabled");
}
