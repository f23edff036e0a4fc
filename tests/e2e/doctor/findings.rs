//! `doctor` on a healthy node, and on one with each fault.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::*;

fn chmod(node: &Node, path: &str, mode: u32) {
    fs::set_permissions(node.path(path), Permissions::from_mode(mode)).unwrap();
}

fn settings(node: &Node, text: &str) {
    node.write("etc/os-collect-config.conf", text);
    chmod(node, "etc/os-collect-config.conf", 0o600);
}

fn polling(heat: &Listener) -> Node {
    let node = Node::with_policy(HOST_SCRIPTS);
    let url = format!("{}/metadata?signature=sesame", heat.url);
    settings(&node, &format!("[DEFAULT]\ncollectors = request\n[request]\nmetadata_url = {url}\n"));
    node
}

fn offline(node: &Node) -> Command {
    node.command(&["doctor", "--json", "--offline"])
}

/// The fix of the finding that has this level and says this.
#[track_caller]
fn fix_for(doctor: &mut Command, level: &str, message: &str) -> String {
    let ran = Ran::of(doctor);
    let all = ran.json().as_array().unwrap().clone();
    assert_eq!(ran.code, i32::from(all.iter().any(|one| one["level"] == "problem")));
    assert!(all.iter().all(|one| one["fix"].is_null() == (one["level"] == "ok")), "{all:?}");
    let says =
        |one: &&Value| one["level"] == level && one["message"].as_str().unwrap().contains(message);
    let found = all.iter().find(says).unwrap_or_else(|| panic!("no {message:?}: {}", ran.stdout));
    found["fix"].as_str().unwrap_or_default().into()
}

#[test]
fn a_healthy_node_passes_and_is_left_as_it_was() {
    let heat =
        Listener::answering(|_| Answer::body(json!({"deployments": [script("true")]}).to_string()));
    let node = polling(&heat);
    let files = || Ran::of(node.program("find").args([".", "-printf", "%p %T@\n"])).ok();
    let before = files();
    assert_contains(node.run(&["doctor"]).ok(), "answers the request collector");
    assert_eq!(files(), before);

    let asked = heat.received().len();
    Ran::of(&mut offline(&node)).ok();
    assert_eq!(heat.received().len(), asked);
}

#[test]
fn each_way_that_heat_fails_has_its_own_fix_and_shows_no_secret() {
    for (status, message, fix) in [
        (403, "refused the credentials", "Heat's policy"),
        (500, "answered 500", "log"),
        (200, "bad JSON", "proxy"),
    ] {
        let heat = Listener::answering(move |_| Answer::status(status));
        let node = polling(&heat);
        assert_contains(fix_for(&mut node.command(&["doctor", "--json"]), "problem", message), fix);
        assert!(!node.run(&["doctor"]).stdout.contains("sesame"));
    }
}

#[test]
fn no_message_is_taken_from_zaqar() {
    let cloud = Listener::answering(|request| {
        let url = format!("http://{}", request.header("Host").unwrap());
        let endpoints = json!([{"interface": "public", "url": url}]);
        let token = json!({"expires_at": "2999-01-01T00:00:00Z", "catalog": [{"type": "messaging", "endpoints": endpoints}]});
        Answer::body(json!({"token": token, "messages": []}).to_string())
            .header("X-Subject-Token", "t")
    });
    let node = Node::new();
    let login = format!("auth_url = {}/v3\nuser_id = u\npassword = p\nproject_id = p", cloud.url);
    settings(&node, &format!("[DEFAULT]\ncollectors = zaqar\n[zaqar]\n{login}\nqueue_id = q\n"));
    fix_for(&mut node.command(&["doctor", "--json"]), "ok", "answers the zaqar collector");
    let mut to_queue = cloud.received();
    to_queue.retain(|request| request.path.contains("/queues/q"));
    assert_eq!(Vec::from_iter(to_queue.iter().map(|request| request.method.as_str())), ["GET"]);
}

#[test]
fn a_node_without_a_transport_is_told_what_is_missing() {
    let node = Node::new();
    let fix = |message| fix_for(&mut node.command(&["doctor", "--json"]), "problem", message);
    assert_contains(fix("cloud-init left no data"), "SOFTWARE_CONFIG");
    node.write("var/lib/heat-cfntools/cfn-init-data", "{}");
    assert_contains(fix("does not say how to reach Heat"), "SOFTWARE_CONFIG");
    node.write("var/lib/heat-cfntools/cfn-init-data", r#"{"os-collect-config": {}}"#);
    assert_contains(fix("has not taken its settings"), "start the agent");
}

#[test]
fn bad_settings_and_bad_policy_are_both_reported() {
    let node = Node::with_policy("[hook.script]\nexce = 'host'");
    settings(&node, "[DEFAULT]\npolling_interval = soon");
    fix_for(&mut offline(&node), "problem", "policy.toml, line 2");
    fix_for(&mut offline(&node), "problem", "os-collect-config.conf, line 2");

    settings(&node, "[DEFAULT]\ncommand = my-refresh");
    fix_for(&mut offline(&node), "warning", "need not obey policy");
}

#[test]
fn the_fix_for_a_permission_can_be_pasted_into_a_shell() {
    let node = polling(&Listener::new());
    let odd = "etc/heatshield/policy.d/it's $(odd).toml";
    node.write(odd, "");
    for (path, mode, level, message) in [
        (odd, 0o666, "problem", "anyone can change"),
        ("etc/heatshield/policy.d", 0o777, "problem", "anyone can change"),
        ("etc/os-collect-config.conf", 0o644, "warning", "holds credentials"),
    ] {
        chmod(&node, path, mode);
        let fix = fix_for(&mut offline(&node), level, message);
        Ran::of(node.program("sh").args(["-c", &fix])).ok();
        assert!(!Ran::of(&mut offline(&node)).ok().contains(message));
    }
    node.write("var/lib/heat-config", "");
    fix_for(&mut offline(&node), "problem", "must be a directory");
}

#[test]
fn only_enabled_hooks_need_their_tools() {
    let node = Node::new();
    let doctor = || {
        let mut doctor = offline(&node);
        doctor.env("HEAT_PUPPET_CMD", "my-puppet").env("PATH", node.at("bin"));
        doctor
    };
    assert_contains(fix_for(&mut doctor(), "warning", "no group is enabled"), "hook enable");
    node.policy("[hook.manifests]\nsource = 'builtin:puppet'\nexec = 'host'");
    fix_for(&mut doctor(), "problem", "manifests: my-puppet is not installed");
    node.write_program("bin/my-puppet", "#!/bin/sh");
    fix_for(&mut doctor(), "ok", "manifests: builtin:puppet");
}

#[test]
fn a_hook_that_cannot_run_is_a_problem() {
    for (policy, message) in [
        ("[hook.script]\ntimeout = '1m'", "script: it runs programs"),
        ("[hook.scirpt]\nexec = 'host'", "there is no hook for the group scirpt"),
        ("[hook.motd]\nsource = '{root}/motd.wasm'", "motd.wasm"),
        ("[hook.hiera]\nuser = 'nobody-at-all'", "is not in /etc/passwd"),
    ] {
        fix_for(&mut offline(&Node::with_policy(policy)), "problem", message);
    }
}

#[test]
fn without_landlock_only_tenant_code_is_a_problem() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let mut doctor = offline(&node);
    doctor.env("HEATSHIELD_LANDLOCK_ABI", "0");
    assert_contains(fix_for(&mut doctor, "warning", "no Landlock"), "lsm=");
    Ran::of(&mut doctor).ok();
    node.policy("[hook.script]\nexec = 'confined'");
    fix_for(&mut doctor, "problem", "script: it never runs without Landlock");
}

#[test]
fn two_enabled_agents_are_a_problem() {
    let node = Node::new();
    let wanted = node.path("etc/systemd/system/multi-user.target.wants");
    fs::create_dir_all(&wanted).unwrap();
    for unit in ["heatshield.service", "os-collect-config.service"] {
        Ran::of(&mut offline(&node)).ok();
        symlink(format!("/usr/lib/systemd/system/{unit}"), wanted.join(unit)).unwrap();
    }
    assert_contains(fix_for(&mut offline(&node), "problem", "two agents"), "systemctl disable");
}
