//! The built-in hooks that drive a tool, against fakes that record how they are called.

mod ansible;
mod cfn_init;
mod chef;
mod docker_cmd;
mod docker_compose;
mod doubt;
mod fake;
mod native;
mod prune;
mod salt;

use crate::support::*;
use fake::Host;

/// Each group, its tool, and a config that gets as far as running it.
fn hooks() -> [(&'static str, &'static str, Value); 7] {
    [
        ("ansible", "ansible-playbook", json!("- hosts: all")),
        ("apply-config", "os-apply-config", json!({})),
        ("cfn-init", "cfn-init", json!({"config": {}})),
        ("chef", "chef-client", json!("[]")),
        ("docker-cmd", "docker", json!({"web": {"image": "nginx"}})),
        ("docker-compose", "docker-compose", json!({"web": {"image": "nginx"}})),
        ("salt", "salt-call", json!("a: test.nop")),
    ]
}

#[test]
fn a_tool_that_is_not_installed_is_a_failure_that_names_it() {
    for (group, tool, config) in hooks() {
        let host = Host::granting(group);
        host.deploy(&deployment(group, config)).failed_with(&format!("{tool} is not installed"));
    }
}

#[test]
fn a_failing_tool_gives_its_status_and_streams_with_bad_bytes_replaced() {
    for (group, tool, config) in hooks() {
        let host = Host::granting(group);
        host.fake(tool, r"printf 'out\377'; printf err >&2; exit 7");
        let applied = host.deploy(&deployment(group, config));
        applied.failed_with("err");
        assert_eq!(applied.signal()["deploy_status_code"], 7, "{group}");
        assert_eq!(applied.text("deploy_stdout"), "out\u{fffd}", "{group}");
    }
}

#[test]
fn no_tool_runs_without_a_grant() {
    for (group, tool, config) in hooks() {
        let host = Host::granting(group);
        host.policy("");
        host.fake(tool, "");
        host.deploy(&deployment(group, config)).failed_with(&format!("[hook.{group}]"));
        assert_eq!(host.calls(), [""; 0]);
    }
}

#[test]
fn a_variable_names_another_program() {
    for (group, _, config) in hooks() {
        let variable = match group {
            "chef" | "salt" => continue,
            "docker-cmd" => "HEAT_DOCKER_CMD".into(),
            _ => format!("HEAT_{}_CMD", group.to_uppercase().replace('-', "_")),
        };
        let host = Host::granting(group);
        let mut apply = host.apply_command(&deployment(group, config));
        host.fake("other", r#"[ "$1" = inspect ] || printf other"#);
        let applied = host.run(apply.env(variable, host.at("bin/other"))).applied();
        assert_eq!(applied[0].complete()["deploy_stdout"], "other", "{group}");
    }
}

#[test]
fn an_empty_config_runs_nothing() {
    for group in ["ansible", "docker-cmd", "docker-compose"] {
        for config in [json!(null), json!("\u{feff} \r\n"), json!({})] {
            Host::granting(group).deploy(&deployment(group, config)).complete();
        }
    }
}

#[test]
fn apply_config_renders_through_our_own_os_apply_config() {
    let host = Host::granting("apply-config");
    host.run(&mut host.command(&["links", &host.at("bin")])).ok();
    host.write("usr/libexec/os-apply-config/templates/etc/motd", "{{greeting}}");
    let mut apply = host.apply_command(&deployment("apply-config", json!({})));
    apply.env("OS_CONFIG_FILES", host.write("collected.json", r#"{"greeting": "hello"}"#));
    host.run(&mut apply).applied()[0].complete();
    assert_eq!(host.read("etc/motd"), "hello");
}
