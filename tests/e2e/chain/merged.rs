//! Deployments of the groups `os-apply-config` and `Heat::Ungrouped`, and the completion keys.

use super::*;

const MARKERS: &str = "var/lib/os-apply-config-deployments/deployed";
const MERGING: &str = "merge_config = true\n";

fn merged(heat: &Listener) -> Value {
    deployment("os-apply-config", json!({"colour": "green"})).signalling(heat)
}

#[test]
fn they_are_answered_once_and_after_the_last_phase() {
    let node = Node::new();
    let last = node.path("trace");
    let heat = Listener::answering(move |_| Answer::status(if last.exists() { 200 } else { 400 }));
    node.template("etc/colour", "{{colour}}");
    node.part("migration.d/last", &trace("last"));
    let deployments = [merged(&heat), deployment("Heat::Ungrouped", json!({})).signalling(&heat)];
    for _ in 0..2 {
        let ran = node.refresh(&json!({"deployments": deployments, "colour": "green"}));
        assert!(ran.code == 0 && !ran.stderr.contains("undeliverable"), "{ran:?}");
    }
    assert_eq!(node.read("etc/colour"), "green");
    for deployment in &deployments {
        let said = format!("os-apply-config deployment {} completed", deployment.id());
        assert_eq!(answer(&heat, deployment)["deploy_stdout"], said);
    }
}

#[test]
fn a_late_failure_is_theirs_but_not_that_of_a_hook_that_ran() {
    let (node, heat) = (Node::with_policy(&format!("{MERGING}{HOST_SCRIPTS}")), Listener::new());
    node.part("post-configure.d/80-restart", "exit 4");
    let (merged, hook) = (merged(&heat), script("true").signalling(&heat));
    assert_eq!(node.refresh(&listing(&[&merged, &hook])).code, 1);
    assert_failed(answer(&heat, &merged), "80-restart failed");
    assert_eq!(answer(&heat, &hook)["deploy_status_code"], 0);
}

#[test]
fn one_that_arrives_during_the_refresh_waits_for_the_next() {
    let (node, heat) = (Node::with_policy(MERGING), Listener::new());
    let (early, late) = (merged(&heat), merged(&heat));
    node.write("newer.json", listing(&[&early, &late]).to_string());
    node.part("post-configure.d/10-poll", "cp newer.json collected.json");
    node.refresh(&listing(&[&early])).ok();
    answer(&heat, &early);
    assert_eq!(heat.signals().len(), 1);
}

#[test]
fn an_image_with_only_the_stock_templates_refuses_them_with_advice() {
    let (node, heat) = (Node::new(), Listener::new());
    node.template("var/run/heat-config/heat-config", "{{deployments}}");
    let merged = merged(&heat);
    node.refresh(&listing(&[&merged])).ok();
    assert_failed(answer(&heat, &merged), "merge_config = true");
}

#[test]
fn under_its_old_name_the_agent_merges_unless_policy_forbids_it() {
    for (policy, code) in [("", 0), ("merge_config = false", 1)] {
        let (node, heat) = (Node::with_policy(policy), Listener::new());
        let merged = merged(&heat);
        node.write("var/lib/heat-cfntools/cfn-init-data", listing(&[&merged]).to_string());
        node.run(&["links", "bin"]).ok();
        let round = ["heat_local", "--one-time", "--command", "bin/os-refresh-config"];
        Ran::of(node.called("os-collect-config").args(round)).ok();
        assert_eq!(answer(&heat, &merged)["deploy_status_code"], code);
    }
}

#[test]
fn a_script_whose_group_was_forgotten_is_no_success() {
    let (node, heat) = (Node::with_policy(MERGING), Listener::new());
    let forgotten = deployment("Heat::Ungrouped", "#!/bin/sh\ntrue").signalling(&heat);
    node.refresh(&listing(&[&forgotten])).ok();
    assert_failed(answer(&heat, &forgotten), "give it a `group`");
}

#[test]
fn the_python_agents_markers_hold_in_both_directions() {
    let (node, heat) = (Node::with_policy(MERGING), Listener::new());
    let (old, new) = (merged(&heat), merged(&heat));
    node.write(&format!("{MARKERS}/{}", old.id()), "");
    node.refresh(&listing(&[&old, &new])).ok();
    answer(&heat, &new);
    assert_eq!(heat.signals().len(), 1);
    assert!(node.path(&format!("{MARKERS}/{}", new.id())).exists());

    // Our own marker does not stand in the way of a forced run.
    std::fs::remove_file(node.path(&format!("var/lib/heat-config/deployed/{}.json", new.id())))
        .unwrap();
    node.refresh(&listing(&[&old, &new])).ok();
    assert_eq!((heat.signals_for(&new.id()).len(), heat.signals().len()), (2, 2));
}

#[test]
fn apply_renders_the_templates_before_it_answers() {
    let (node, heat) = (Node::new(), Listener::new());
    node.template("etc/colour", "{{colour}} {{size}} {{deployments.x}}");
    node.write("var/lib/heat-cfntools/cfn-init-data", r#"{"colour": "red", "size": 3}"#);
    let config = json!({"colour": "green", "deployments": {"x": "smuggled"}});
    node.deploy(merged(&heat).with("config", config)).complete();
    assert_eq!(node.read("etc/colour"), "green 3 ");

    node.template("etc/colour", "{{/colour}}");
    node.deploy(merged(&heat)).failed_with("closes a section that is not open");
}

fn completion(heat: &Listener) -> Value {
    json!({
        "instance-id": "i-1",
        "completion-handle": format!("{}/handle?Signature=sesame", heat.url),
        "completion-signal": format!("{}/signal", heat.url),
    })
}

#[test]
fn completion_keys_are_called_after_each_refresh_that_succeeds() {
    let (node, heat) = (Node::new(), Listener::new());
    node.refresh(&completion(&heat).with("instance-id", Value::Null)).ok();
    node.part("migration.d/check", "test -e mended");
    assert_eq!(node.refresh(&completion(&heat)).code, 1);
    assert!(heat.received().is_empty());

    node.write("mended", "");
    node.refresh(&completion(&heat)).ok();
    let calls = heat.received().into_iter().map(|call| format!("{} {}", call.method, call.path));
    assert_eq!(Vec::from_iter(calls), ["PUT /handle?Signature=sesame", "POST /signal"]);
    let body = json!({"Status": "SUCCESS", "Reason": "Configuration Complete", "UniqueId": "i-1", "Data": "Finished os-refresh-config."});
    assert_eq!(heat.signals(), [body.clone(), body]);
}

#[test]
fn a_completion_call_fails_the_refresh_only_if_repeating_it_could_help() {
    for (status, code) in [(503, 1), (403, 0)] {
        let heat = Listener::answering(move |_| Answer::status(status));
        let ran = Node::new().refresh(&completion(&heat));
        assert_eq!(ran.code, code);
        assert!(ran.stderr.contains(&status.to_string()) && !ran.stderr.contains("sesame"));
    }
}

#[test]
fn completion_keys_obey_signal_hosts() {
    for policy in ["signal_hosts = []", "misspelt = true"] {
        let (node, heat) = (Node::with_policy(policy), Listener::new());
        assert_contains(node.refresh(&completion(&heat)).stderr, "policy");
        assert!(heat.received().is_empty());
    }
}
