//! `approval = true`, on every path that runs a deployment.

use std::os::unix::process::CommandExt;

use super::{node_and_heat, stderr_of};
use crate::support::*;

const APPROVAL: &str = "[hook.script]\nexec = 'host'\napproval = true\n";
/// The group `free` runs scripts without approval.
const FREE: &str = "[hook.free]\nsource = 'builtin:script'\nexec = 'host'\n";

fn server() -> (Node, MockHeat) {
    let (node, heat) = node_and_heat();
    node.policy(&format!("{APPROVAL}{FREE}"));
    node.write("runs", "");
    (node, heat)
}

/// A script whose id is `word`, and which adds that to the file `runs`.
fn noting(word: &str) -> Value {
    script(&format!("printf '{word} ' >> \"$HEATSHIELD_ROOT/runs\""))
        .with("id", word)
        .with("name", word)
}

fn item(node: &Node, id: &str) -> Value {
    let status = node.status();
    let found = status["deployments"].as_array().unwrap().iter().find(|one| one["id"] == id);
    found.cloned().unwrap_or_default()
}

fn wait_until_held(node: &Node, id: &str) {
    wait_until("the hold", || item(node, id)["status"] == "held");
    assert_eq!(node.run(&["status", "--wait"]).code, 2);
}

#[track_caller]
fn assert_not_approved(node: &Node, args: &[&str], cause: &str) {
    let ran = node.run(&[&["approve"], args].concat());
    assert_eq!(ran.code, 2, "{ran:?}");
    assert_contains(ran.stderr, cause);
}

fn holds(node: &Node) -> usize {
    heatshield::files::list(&node.path("var/lib/heatshield/held")).unwrap().len()
}

#[test]
fn a_held_deployment_and_all_behind_it_wait_and_approve_wakes_the_agent() {
    let (node, heat) = server();
    // Only `approve` and `cancel` can make this agent go on.
    let settings = node.read("etc/os-collect-config.conf");
    let never = "polling_interval = 3600\nmin_polling_interval = 3600";
    node.write("etc/os-collect-config.conf", settings.replace("polling_interval = 0.1", never));
    let [before, after] = ["before", "after"].map(|word| noting(word).with("group", "free"));
    let [good, bad] = ["good", "bad"].map(noting);
    heat.list(&[&before, &good, &bad, &after]);
    let _agent = node.agent();
    wait_until_held(&node, "good");
    assert_eq!(node.read("runs"), "before ");
    assert_eq!(node.status()["problems"], json!([]));
    assert_eq!(node.mode("var/lib/heatshield/held/good.json"), 0o600);
    for id in ["bad", "after"] {
        let later = item(&node, id);
        assert_eq!([&later["status"], &later["waiting_for"]], ["queued", "good"]);
        assert_not_approved(&node, &[id], "is not held");
    }
    assert_contains(node.run(&["status", "after"]).ok(), "waiting for good");

    node.run(&["approve", "good"]).ok();
    assert_eq!(node.run(&["status", "--wait"]).code, 2);
    assert_eq!(
        (node.read("runs"), &item(&node, "bad")["status"]),
        ("before good ".into(), &json!("held"))
    );
    assert_eq!(heat.result_of(&good)["deploy_status_code"], 0);
    assert_not_approved(&node, &["good"], "already finished");
    assert_contains(node.run(&["logs", "good"]).ok(), "approved with the digest");

    assert_contains(node.run(&["cancel", "bad"]).ok(), "it did not run");
    assert_contains(stderr_of(heat.result_of(&bad)), "cancelled");
    assert_eq!(node.run(&["status", "--wait"]).code, 1);
    assert_eq!((node.read("runs"), holds(&node)), ("before good after ".into(), 0));
}

#[test]
fn a_hold_starts_no_more_passes_and_the_refresh_ends_only_after_it() {
    let (node, heat) = server();
    for phase in ["pre", "post"] {
        node.write_program(
            &format!("usr/libexec/os-refresh-config/{phase}-configure.d/10-note"),
            &format!("#!/bin/sh\nprintf '{phase} ' >> {}\n", node.at("runs")),
        );
    }
    heat.list(&[&noting("one")]);
    let _agent = node.agent();
    wait_until_held(&node, "one");
    heat.wait_for_polls(10);
    assert_eq!(node.read("runs"), "pre ");

    node.run(&["cancel", "one"]).ok();
    assert_eq!(node.run(&["status", "--wait"]).code, 1);
    assert_eq!(node.read("runs"), "pre pre post ");
}

#[test]
fn a_hold_and_an_approval_outlast_the_agent_and_a_reboot() {
    let (node, heat) = server();
    heat.list(&[&noting("one")]);
    let reboot = || {
        node.kill_everything();
        std::fs::remove_dir_all(node.path("var/run")).unwrap();
    };
    let _agent = node.agent();
    wait_until_held(&node, "one");
    reboot();
    assert_eq!(item(&node, "one")["status"], "held");
    node.agent_once();
    assert_eq!((node.run(&["status", "--wait"]).code, node.read("runs")), (2, "".into()));

    assert_contains(node.run(&["approve", "one"]).ok(), "No agent is running");
    assert_eq!(item(&node, "one")["status"], "queued");
    reboot();
    node.agent_once();
    assert_eq!((node.run(&["status", "--wait"]).code, node.read("runs")), (0, "one ".into()));
}

#[test]
fn one_that_heat_has_withdrawn_or_replaced_cannot_be_approved() {
    let (node, heat) = server();
    let of_resource = |word: &str, time: &str| {
        let one = noting(word).with("creation_time", time);
        one.with_input("deploy_stack_id", "s/1").with_input("deploy_resource_name", "r")
    };
    let (old, new) = (of_resource("old", "2026-01-01"), of_resource("new", "2026-01-02"));
    heat.list(&[&old]);
    node.agent_once();
    // Only Heat knows of these changes when `approve` begins.
    for list in [&[][..], &[&old, &new]] {
        heat.list(list);
        assert_not_approved(&node, &["old"], "replaced or withdrawn");
    }
    node.agent_once();
    assert_eq!((&item(&node, "new")["status"], holds(&node)), (&json!("held"), 1));
    node.run(&["approve", "new"]).ok();
    node.agent_once();
    assert_eq!((node.read("runs"), heat.signals_for(&old)), ("new ".into(), vec![]));
}

#[test]
fn an_agent_goes_on_when_heat_withdraws_the_held_one_or_policy_lets_it_go() {
    let (node, heat) = server();
    let (next, last) = (noting("next").with("group", "free"), noting("last"));
    heat.list(&[&noting("gone"), &next, &last]);
    let _agent = node.agent();
    wait_until_held(&node, "gone");
    heat.list(&[&next, &last]);
    wait_until_held(&node, "last");
    node.policy("a slip");
    heat.wait_for_polls(5);
    node.write("etc/heatshield/new", HOST_SCRIPTS);
    std::fs::rename(node.path("etc/heatshield/new"), node.path("etc/heatshield/policy.toml"))
        .unwrap();
    assert_eq!(heat.result_of(&last)["deploy_status_code"], 0);
    assert_eq!(node.read("runs"), "next last ");
}

#[test]
fn an_approval_is_not_for_other_content_under_the_same_id() {
    let (node, heat) = server();
    let [first, second, third] =
        ["first", "second", "third"].map(|word| noting(word).with("id", "same"));
    heat.list(&[&first]);
    node.agent_once();
    let seen = item(&node, "same")["digest"].as_str().unwrap().to_owned();
    heat.list(&[&second]);
    // The first attempt learns of the change from Heat, and the second from the cache.
    (0..2).for_each(|_| assert_not_approved(&node, &["same"], "has changed"));
    node.agent_once();
    assert_not_approved(&node, &["same", "--digest", &seen], "has changed");
    node.run(&["approve", "same", "--digest", item(&node, "same")["digest"].as_str().unwrap()])
        .ok();

    heat.list(&[&third]);
    node.agent_once();
    assert_eq!((&item(&node, "same")["status"], node.read("runs")), (&json!("held"), "".into()));
}

#[test]
fn one_approval_covers_the_reboots_of_its_run_but_no_other_content() {
    let node = Node::with_policy(&format!("reboot_command = 'true'\n{APPROVAL}reboot = true"));
    let rebooting = script("echo run >> \"$HEATSHIELD_ROOT/runs\"; exit 194").with("id", "one");
    node.deploy(rebooting.clone());
    node.run(&["approve", "one"]).ok();
    (0..2).for_each(|_| _ = node.deploy(rebooting.clone()));
    node.deploy(noting("one"));
    assert_eq!(
        (&item(&node, "one")["status"], node.read("runs")),
        (&json!("held"), "run\nrun\n".into())
    );
}

#[test]
fn apply_and_retry_say_how_to_go_on_and_each_run_needs_its_own_approval() {
    let (node, heat) = server();
    let list = json!([noting("one"), noting("after").with("group", "free")]);
    let ran = Ran::of(&mut node.apply_command(&list));
    assert_eq!((ran.code, ran.applied()[0].status(), node.read("runs")), (1, "skipped", "".into()));
    assert_contains(&ran.stderr, "heatshield approve one");
    assert_contains(&ran.stderr, "repeat this command");
    // It is not Heat's to withdraw, and does not hold up Heat's.
    heat.list(&[&noting("heats").with("group", "free")]);
    node.agent_once();
    assert_eq!(item(&node, "one")["status"], "held");

    assert_contains(node.run(&["approve", "one"]).ok(), "repeat the `apply`");
    Ran::of(&mut node.apply_command(&list)).ok();
    assert_eq!(node.read("runs"), "heats one after ");

    for again in
        [&["retry", "one"][..], &["apply", "--force", &node.write("one.json", list[0].to_string())]]
    {
        node.write("runs", "");
        assert_eq!((node.run(again).code, node.read("runs")), (1, "".into()));
        node.run(&["approve", "one"]).ok();
        node.run(again).ok();
        assert_eq!(node.read("runs"), "one ");
    }
}

#[test]
fn a_rerun_that_is_held_or_cancelled_leaves_the_earlier_result_standing() {
    let (node, heat) = server();
    let (one, later) = (noting("one"), noting("later").with("group", "free"));
    heat.list(&[&one]);
    node.agent_once();
    node.run(&["approve", "one"]).ok();
    node.agent_once();

    assert_contains(node.run(&["retry", "one"]).stderr, "heatshield approve one");
    heat.list(&[&one, &later]);
    node.agent_once();
    assert_eq!((node.read("runs"), holds(&node)), ("one later ".into(), 1));
    assert_contains(node.run(&["cancel", "one"]).ok(), "its earlier result stands");
    assert_not_approved(&node, &["one"], "already finished");
    assert_eq!(item(&node, "one")["status"], "complete");
    assert_eq!(heat.signals_for(&one).len(), 1);
}

#[test]
fn a_hold_outlasts_a_policy_file_that_is_empty_for_a_moment() {
    let (node, heat) = server();
    let one = noting("one");
    heat.list(&[&one]);
    node.agent_once();
    let native = format!("#!/bin/sh\necho native >> {}\necho {{}}\n", node.at("runs"));
    node.write_program("var/lib/heat-config/hooks/script", &native);
    node.policy("");
    node.agent_once();
    assert_eq!((&item(&node, "one")["status"], node.read("runs")), (&json!("held"), "".into()));
    assert!(heat.signals_for(&one).is_empty());
}

#[test]
fn an_interrupted_deployment_behind_a_hold_is_answered() {
    let (node, heat) = server();
    let killing = script("kill -KILL $PPID").with("group", "free");
    heat.list(&[&killing]);
    node.run(&["agent", "--once"]);
    assert!(heat.signals_for(&killing).is_empty());
    heat.list(&[&noting("one"), &killing]);
    node.agent_once();
    assert_contains(stderr_of(heat.result_of(&killing)), "interrupted");
}

#[test]
fn the_part_55_heat_config_holds_too() {
    let node = Node::with_policy(APPROVAL);
    let part = |list: Value| {
        node.write("var/run/heat-config/heat-config", list.to_string());
        Ran::of(node.command(&[]).arg0("55-heat-config")).code
    };
    assert_eq!([part(json!([noting("gone")])), part(json!([noting("one")]))], [76, 76]);
    assert_not_approved(&node, &["gone"], "there is no deployment");
    node.run(&["approve", "one"]).ok();
    assert_eq!((part(json!([noting("one")])), node.read("runs")), (0, "one ".into()));
}

#[test]
fn one_that_policy_refuses_anyway_fails_without_waiting() {
    let node = Node::with_policy(&format!("stacks = ['ours/*']\n{APPROVAL}"));
    node.deploy(noting("one")).failed_with("does not accept deployments from the stack");
}

#[test]
fn policy_explains_the_key_and_refuses_it_where_it_could_hold_nothing() {
    let node = Node::with_policy(&format!("{APPROVAL}{FREE}"));
    assert_contains(node.run(&["policy", "explain", "script"]).ok(), "held until approved");
    let both = node.run(&["policy", "explain", "--json", "script", "free"]).json();
    assert_eq!([&both[0]["spec"]["approval"], &both[1]["spec"]["approval"]], [true, false]);

    let (node, heat) = server();
    for group in ["os-apply-config", "\"Heat::Ungrouped\"", "component"] {
        node.policy(&format!("merge_config = true\n[hook.{group}]\napproval = true"));
        let merged = deployment("os-apply-config", json!({"a": 1}));
        heat.list(&[&merged]);
        node.run(&["agent", "--once"]);
        assert_contains(stderr_of(heat.result_of(&merged)), "`approval` cannot hold the group");
    }
}
