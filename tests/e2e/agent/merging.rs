//! What Heat hears of a merged config is what became of it in the rendered files.

use std::os::unix::process::CommandExt;

use super::{node_and_heat, stderr_of};
use crate::support::*;

const PARTS: &str = "usr/libexec/os-refresh-config";

/// A server whose image renders `etc/app` from the keys `a`, `b` and `c`.
fn server() -> (Node, MockHeat) {
    let (node, heat) = node_and_heat();
    node.write("usr/libexec/os-apply-config/templates/etc/app", "{{a}},{{b}},{{c}}");
    (node, heat)
}

fn config(data: Value) -> Value {
    deployment("os-apply-config", data)
}

fn refresh_by_hand(node: &Node) {
    Ran::of(node.command(&[]).arg0("os-refresh-config")).ok();
}

#[test]
fn a_config_that_policy_refuses_is_not_merged() {
    for policy in ["signal_hosts = ['elsewhere.test']", "stacks = ['other/*']"] {
        let (node, heat) = server();
        node.policy(policy);
        heat.list(&[&config(json!({"a": 1}))]);
        node.agent_once();
        assert_eq!(node.read("etc/app"), ",,", "{policy}");
        assert!(!node.path("var/lib/os-collect-config/test.json").exists());
    }
}

#[test]
fn a_config_that_is_not_a_map_fails() {
    let (node, heat) = server();
    let listed = [json!("a: 1"), json!([{"a": 1}]), json!(7), json!(true)].map(config);
    let empty = config(json!(""));
    heat.list(&Vec::from_iter(listed.iter().chain([&empty])));
    node.agent_once();
    listed.iter().for_each(|one| assert_contains(stderr_of(heat.result_of(one)), "a map"));
    assert_eq!(heat.result_of(&empty)["deploy_status_code"], 0);
}

#[test]
fn a_config_inside_a_software_component_is_applied() {
    let (node, heat) = server();
    let inner = json!({"actions": ["CREATE"], "tool": "os-apply-config", "config": {"a": 1}});
    let component = deployment("component", json!({"configs": [inner]}));
    heat.list(&[&component]);
    node.agent_once();
    assert_eq!(node.read("etc/app"), "1,,");
    assert_eq!(heat.result_of(&component)["deploy_status_code"], 0);
}

#[test]
fn no_config_is_lost_for_its_name() {
    for name in [json!(null), json!(""), json!("same"), json!("site"), json!("request")] {
        let (node, heat) = server();
        node.write("etc/os-collect-config.conf.d/more.conf", "[DEFAULT]\ncollectors = local");
        node.write("var/lib/os-collect-config/local-data/site", r#"{"c": "local"}"#);
        let [first, second] = [json!({"a": 1, "b": 1}), json!({"b": 2})]
            .map(|data| config(data).with("name", name.clone()));
        heat.list(&[&first, &second]);
        node.agent_once();
        assert_eq!(node.read("etc/app"), "1,2,local", "{name}");
        refresh_by_hand(&node);
        assert_eq!(node.read("etc/app"), "1,2,local", "{name}");
    }
}

#[test]
fn a_config_without_an_id_is_applied_and_no_failure() {
    let (node, heat) = server();
    heat.serve(json!({"deployments": [{"name": "site", "config": {"a": 1}}]}).to_string());
    node.agent_once();
    assert_eq!((node.read("etc/app").as_str(), &node.status()["deployments"]), ("1,,", &json!([])));
}

#[test]
fn a_config_in_a_local_list_is_applied() {
    let (node, heat) = server();
    node.settings("collectors = local");
    let listed = config(json!({"a": 1})).signalling(&heat.listener);
    let local = json!({"deployments": [listed]}).to_string();
    node.write("var/lib/os-collect-config/local-data/site", local);
    node.agent_once();
    assert_eq!(node.read("etc/app"), "1,,");
    assert_eq!(heat.result_of(&listed)["deploy_status_code"], 0);
}

#[test]
fn the_answer_names_the_keys_that_were_left_out() {
    let (node, heat) = server();
    let listed = config(json!({"a": 1, "deployments": [], "os-collect-config": {}}));
    heat.list(&[&listed]);
    node.agent_once();
    let answer = heat.result_of(&listed);
    assert_eq!(answer["deploy_status_code"], 0);
    for key in ["`deployments` was left out", "`os-collect-config` was left out"] {
        assert_contains(answer["deploy_stderr"].as_str().unwrap(), key);
    }
}

#[test]
fn a_policy_edit_during_the_refresh_changes_neither_files_nor_answer() {
    for (before, after, rendered, code) in [("false", "true", ",,", 1), ("true", "false", "1,,", 0)]
    {
        let (node, heat) = server();
        node.policy(&format!("merge_config = {before}"));
        let edit = format!("echo 'merge_config = {after}' > etc/heatshield/policy.toml");
        node.write_program(
            &format!("{PARTS}/pre-configure.d/10-edit"),
            &format!("#!/bin/sh\n{edit}"),
        );
        // With this, each step is a new process that reads policy again.
        node.write(&format!("{PARTS}/environment.d/site"), "export SITE=1");
        let listed = config(json!({"a": 1}));
        heat.list(&[&listed]);
        node.agent_once();
        assert_eq!(node.read("etc/app"), rendered);
        assert_eq!(heat.result_of(&listed)["deploy_status_code"], code);
    }
}

#[test]
fn a_refusal_stands_under_looser_policy_until_a_retry() {
    let (node, heat) = server();
    node.policy("merge_config = false");
    let [refused, later] =
        [("a", 1), ("b", 2)].map(|(key, n)| config(json!({key: n})).with("name", key));
    heat.list(&[&refused]);
    node.agent_once();
    assert_contains(stderr_of(heat.result_of(&refused)), "was not merged");

    node.policy("merge_config = true");
    heat.list(&[&refused, &later]);
    node.agent_once();
    assert_eq!(node.read("etc/app"), ",2,");
    refresh_by_hand(&node);
    assert_eq!(node.read("etc/app"), ",2,");

    let _agent = node.agent();
    heat.wait_for_polls(2);
    node.run(&["retry", &refused.id()]).ok();
    assert_eq!(node.read("etc/app"), "1,2,");
    node.wait_for_file("var/lib/os-collect-config/a.json.last");
    assert_eq!(node.read("etc/app"), "1,2,");
}

#[test]
fn a_refresh_by_hand_drops_the_cached_copy_of_a_config_that_it_refuses() {
    let (node, heat) = server();
    node.write("etc/os-collect-config.conf.d/other.conf", "[DEFAULT]\ncommand = true");
    let listed = config(json!({"a": 1}));
    heat.list(&[&listed]);
    node.agent_once();
    node.policy("merge_config = false");
    refresh_by_hand(&node);
    assert_eq!(node.read("etc/app"), ",,");
    assert_contains(stderr_of(heat.result_of(&listed)), "was not merged");
}

#[test]
fn more_configs_than_a_variable_can_name_reach_templates_parts_and_scripts() {
    let (node, heat) = server();
    node.run(&["links", "bin"]).ok();
    let ask = format!("{} --key a", node.at("bin/os-apply-config"));
    node.write_program(
        &format!("{PARTS}/post-configure.d/10-ask"),
        &format!("#!/bin/sh\n{ask} > asked"),
    );
    node.write(&format!("{PARTS}/environment.d/site"), "export SITE=1");
    let mut listed =
        Vec::from_iter((0..1600).map(|n| config(json!({"a": n})).with("name", format!("{n:060}"))));
    let awaited = [config(json!({"b": 2})), script(&ask)].map(|one| one.signalling(&heat.listener));
    listed.extend(awaited.clone());
    heat.serve(json!({"deployments": listed}).to_string());
    node.agent_once();
    assert_eq!((node.read("etc/app"), node.read("asked")), ("1599,2,".into(), "1599\n".into()));
    assert_eq!(heat.result_of(&awaited[0])["deploy_status_code"], 0);
    assert_eq!(heat.result_of(&awaited[1])["deploy_stdout"], "1599\n");
    assert_eq!(node.path("var/run/heatshield").read_dir().unwrap().count(), 0);
}

#[test]
fn a_config_whose_result_is_damaged_stays_merged() {
    for damage in ["", "{\"deploy_std"] {
        let (node, heat) = server();
        let listed = config(json!({"a": 1}));
        heat.list(&[&listed]);
        node.agent_once();
        node.write(&format!("var/lib/heat-config/deployed/{}.notify.json", listed.id()), damage);
        heat.list(&[&listed, &config(json!({"b": 2}))]);
        node.agent_once();
        assert_eq!((node.read("etc/app"), heat.signals_for(&listed).len()), ("1,2,".into(), 1));
    }
}

#[test]
fn a_config_that_has_succeeded_stays_merged_under_tighter_policy() {
    for policy in ["signal_hosts = ['elsewhere.test']", "stacks = ['other/*']"] {
        let (node, heat) = server();
        let listed = config(json!({"a": 1}));
        heat.list(&[&listed]);
        node.agent_once();
        node.policy(policy);
        heat.list(&[&listed, &config(json!({"b": 2}))]);
        node.agent_once();
        assert_eq!(node.read("etc/app"), "1,,", "{policy}");

        node.policy("merge_config = false");
        refresh_by_hand(&node);
        assert_eq!(node.read("etc/app"), ",,");

        node.policy(policy);
        heat.list(&[&listed.with("config", json!({"a": "other"}))]);
        node.agent_once();
        assert_eq!(node.read("etc/app"), ",,", "{policy}");
    }
}

#[test]
fn a_config_that_fails_with_its_refresh_says_that_the_next_applies_it() {
    let (node, heat) = server();
    let part = format!("{PARTS}/pre-configure.d/10-check");
    node.write_program(&part, "#!/bin/sh\nexit 1");
    let listed = config(json!({"a": 1}));
    heat.list(&[&listed]);
    assert_eq!(node.run(&["agent", "--once"]).code, 1);
    assert_contains(stderr_of(heat.result_of(&listed)), "a later refresh applies it");
    std::fs::remove_file(node.path(&part)).unwrap();
    node.agent_once();
    assert_eq!((node.read("etc/app"), heat.signals_for(&listed).len()), ("1,,".into(), 1));
}
