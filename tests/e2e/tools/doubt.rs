//! A live container is removed only if a fresh, whole list from its own source lacks it.

use super::fake::Host;
use crate::support::*;

/// A server that has deployed one container for Heat, and whose boot data lists nothing.
fn server_with_container() -> (Host, MockHeat, Value) {
    let host = Host::granting("docker-cmd");
    host.fake(
        "docker",
        r#"case "$*" in *'"config_id"}}') echo web ;; *config_id=web) echo c1 ;; esac"#,
    );
    let heat = MockHeat::serving(&host);
    host.write(
        "etc/os-collect-config.conf.d/more.conf",
        "[DEFAULT]\ncollectors = heat_local\ncollectors = local",
    );
    host.write("var/lib/heat-cfntools/cfn-init-data", r#"{"deployments": []}"#);
    let web = deployment("docker-cmd", json!({}))
        .with("id", "web")
        .with_input("deploy_stack_id", "shop/1");
    heat.list(&[&web]);
    assert!(!removes(&host));
    (host, heat, web)
}

/// Whether one round of the agent removes the container.
fn removes(host: &Host) -> bool {
    host.run(&mut host.command(&["agent", "--once"]));
    host.calls().contains(&"docker rm -f c1".into())
}

fn a_refresh_by_hand_removes(host: &Host) -> bool {
    let mut refresh = host.command(&[]);
    host.run(std::os::unix::process::CommandExt::arg0(&mut refresh, "os-refresh-config")).ok();
    host.calls().contains(&"docker rm -f c1".into())
}

/// Makes the next round refresh, whatever Heat says.
fn change_something(host: &Host) {
    host.write(
        "var/lib/os-collect-config/local-data/other",
        json!({"n": fastrand::u32(..)}).to_string(),
    );
}

fn assert_a_fresh_list_removes(host: &Host, heat: &MockHeat) {
    heat.answer_polls_with(200);
    heat.list(&[&deployment("json-file", json!({}))]);
    assert!(removes(host));
}

#[test]
fn a_lost_cache_in_an_outage_removes_nothing() {
    let (host, heat, _) = server_with_container();
    std::fs::remove_dir_all(host.path("var/lib/os-collect-config")).unwrap();
    heat.answer_polls_with(503);
    assert!(!removes(&host));
    // Nor does a refresh that is started by hand on what the agent has collected.
    assert!(!a_refresh_by_hand_removes(&host));
    host.write("var/lib/os-collect-config/local-data/own", r#"{"deployments": []}"#);
    assert!(!removes(&host) && !a_refresh_by_hand_removes(&host));
    assert_a_fresh_list_removes(&host, &heat);
}

#[test]
fn a_refresh_by_hand_does_not_go_by_an_old_cache() {
    let (host, heat, _) = server_with_container();
    host.write("var/lib/os-collect-config/request.json", r#"{"deployments": []}"#);
    assert!(!a_refresh_by_hand_removes(&host));
    assert_a_fresh_list_removes(&host, &heat);
}

#[test]
fn a_component_with_no_config_for_this_action_is_kept_unless_it_is_being_deleted() {
    let (host, heat, web) = server_with_container();
    let configs = json!({"configs": [{"actions": ["CREATE"], "tool": "docker-cmd", "config": {}}]});
    let component = web.with("group", "component").with("config", configs);
    for action in ["UPDATE", "DELETE"] {
        heat.list(&[&component.clone().with_input("deploy_action", action)]);
        assert_eq!(removes(&host), action == "DELETE");
    }
}

#[test]
fn a_damaged_record_of_who_listed_what_stops_nothing_and_removes_nothing() {
    let (host, heat, web) = server_with_container();
    heat.list(&[]);
    host.run(&mut host.apply_command(&web)).ok();
    host.write("var/lib/heatshield/listed-by.json", "{\"cut");
    host.run(&mut host.apply_command(&json!([]))).ok();
    assert!(!removes(&host));
    heat.list(&[&web]);
    assert!(!removes(&host));
    assert_a_fresh_list_removes(&host, &heat);
}

#[test]
fn a_reply_without_a_list_removes_nothing() {
    for reply in ["{}", r#"{"other": 1}"#, r#"{"deployments": null}"#, r#"{"deployments": {}}"#] {
        let (host, heat, _) = server_with_container();
        heat.serve(reply);
        change_something(&host);
        assert!(!removes(&host), "{reply}");
        assert_a_fresh_list_removes(&host, &heat);
    }
}

#[test]
fn a_deployment_that_is_listed_but_refused_or_malformed_is_kept() {
    let (host, heat, web) = server_with_container();
    heat.serve(json!({"deployments": [web.clone().with("options", 7)]}).to_string());
    assert!(!removes(&host));
    heat.list(&[&web]);
    host.write("etc/heatshield/policy.d/tight.toml", "stacks = ['other/*']");
    assert!(!removes(&host));
    assert_a_fresh_list_removes(&host, &heat);
}

#[test]
fn another_sources_list_withdraws_nothing() {
    let (host, heat, _) = server_with_container();
    host.write("var/lib/os-collect-config/local-data/own", r#"{"deployments": []}"#);
    assert!(!removes(&host));
    assert_a_fresh_list_removes(&host, &heat);
}

#[test]
fn heats_list_withdraws_nothing_that_came_by_hand_or_from_a_local_file() {
    let (host, heat, web) = server_with_container();
    host.run(&mut host.apply_command(&web)).ok();
    heat.list(&[]);
    assert!(!removes(&host));

    let (host, heat, web) = server_with_container();
    let own = "var/lib/os-collect-config/local-data/own";
    host.write(own, json!({"deployments": [web]}).to_string());
    heat.list(&[]);
    assert!(!removes(&host));
    host.write(own, "{\"cut");
    heat.list(&[&deployment("json-file", json!({}))]);
    assert!(!removes(&host));
    host.write(own, r#"{"no": "list"}"#);
    host.write("var/lib/os-collect-config/local-data/another", r#"{"deployments": []}"#);
    assert!(!removes(&host));
    host.write(own, r#"{"deployments": []}"#);
    assert!(removes(&host));
}
