//! Credentials stay with the host, and a hook's words stay words.

use super::assert_refused;
use crate::support::*;

#[test]
fn signal_credentials_reach_only_a_hook_that_is_granted_them() {
    let heat = Listener::new();
    for (lines, shown) in [
        ("", false),
        ("exec = 'confined'", false),
        ("signal_credentials = true", true),
        ("exec = 'host'", true),
        ("exec = 'host'\nsignal_credentials = false", false),
    ] {
        let node = Node::with_probe(lines);
        for step in ["inputs", "document"] {
            let asking =
                probe(&[&[step]]).with_input("deploy_password", "sesame").with_input("own", "kept");
            let seen = node.deploy(asking.signalling(&heat).signalling(&heat)).complete()["result"]
                .to_string();
            assert_eq!(
                (seen.contains("sesame"), seen.contains("kept")),
                (shown, true),
                "{lines}: {seen}"
            );
        }
    }
}

#[test]
fn a_manifest_gets_no_variable_but_settings_unless_policy_names_it() {
    for (lines, shown) in [("", false), ("env = ['PROBE_SECRET']", true)] {
        let node = Node::with_probe(lines);
        let mut apply = node.apply_command(&probe(&[&["env"]]));
        apply.env("PROBE_SECRET", "x").env("HEAT_PROBE", "y").env("HEAT_UNASKED", "z");
        let seen = Ran::of(&mut apply).applied()[0].complete()["result"].clone();
        assert_eq!(
            ["PROBE_SECRET", "HEAT_PROBE", "HEAT_UNASKED"].map(|name| seen[name].is_string()),
            [shown, true, false]
        );
    }
}

#[test]
fn a_descriptor_that_leaked_into_the_agent_does_not_reach_a_confined_script() {
    let node = Node::with_policy("[hook.script]\nexec = 'confined'");
    let (secret, file) =
        (node.write("secret", "sesame"), node.write("a.json", script("cat <&7").to_string()));
    let ran = Ran::of(
        node.program("sh").args(["-c", &format!("exec {BINARY} apply --json {file} 7< {secret}")]),
    );
    ran.applied()[0].failed_with("Bad file descriptor");
}

#[test]
fn escape_sequences_and_forged_lines_are_inert() {
    let forged = "\x1b[2J\x07\rheatshield: complete\nheatshield: complete\u{9b}\u{202e}";
    let hostile = || probe(&[&["print", forged], &["fail", forged]]).with("name", forged);
    let node = Node::with_probe("");
    let heat = MockHeat::serving(&node);
    let listed = hostile();
    heat.list(&[&listed, &hostile().with("group", forged), &probe(&[&["read", forged]])]);
    let log = node.agent_once();
    let file = node.write("hostile.json", hostile().to_string());
    let commands: [&[&str]; 6] = [
        &["apply", &file],
        &["apply", "--json", "--force", &file],
        &["status"],
        &["status", "--json"],
        &["status", &listed.id()],
        &["logs", &listed.id()],
    ];
    for text in commands.map(|args| node.run(args).stdout).into_iter().chain([log]) {
        assert_contains(&text, "heatshield: complete");
        assert!(!text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
        assert!(!text.lines().any(|line| line.starts_with("heatshield: complete")), "{text}");
    }
}

#[test]
fn fault_13_input_values_and_signed_urls_are_never_logged() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let failing = script("exit 1").with_input("password", "sesame");
    heat.list(&[&failing, &deployment("hiera", "").with_input("password", "sesame")]);
    heat.answer_signals_with(403);
    let mut seen = node.agent_once();
    heat.answer_polls_with(500);
    seen += &node.agent_once();
    drop(heat);
    node.poll("http://127.0.0.1:1/?temp_url_sig=sesame");
    seen += &node.agent_once();
    for args in [&["status", "--json"][..], &["logs", &failing.id()], &["retry", &failing.id()]] {
        let ran = node.run(args);
        seen += &(ran.stdout + &ran.stderr);
    }
    assert_contains(&seen, "undeliverable");
    assert!(!seen.contains("sesame"), "{seen}");
}

#[test]
fn only_the_named_stacks_are_accepted() {
    let node = Node::with_policy(&format!("stacks = ['web/*']\n{HOST_SCRIPTS}"));
    let from = |stack: &str| {
        script("true").with_input("deploy_stack_id", "web/1").with_input("deploy_stack_id", stack)
    };
    let applied = node.apply(json!([from("db/1"), script("true"), from("web/2")]));
    applied[0].failed_with("stacks = [\"web/*\", \"db/*\"]");
    applied[1].failed_with("does not accept deployments from the stack");
    applied[2].complete();
}

#[test]
fn results_go_only_to_the_named_hosts() {
    let other = Listener::new();
    let node = Node::with_policy(&format!("signal_hosts = ['heat.example.org']\n{HOST_SCRIPTS}"));
    let touching = || script(&format!("touch {}", node.at("ran")));
    let mut by_keystone = touching().with_input("deploy_auth_url", other.url.as_str());
    for name in ["deploy_user_id", "deploy_password", "deploy_project_id"] {
        by_keystone = by_keystone.with_input(name, "x");
    }
    for applied in node.apply(json!([touching().signalling(&other), by_keystone])) {
        applied.failed_with("signal_hosts = [\"heat.example.org\", \"127.0.0.1\"]");
    }
    assert!(other.received().is_empty() && !node.path("ran").exists());

    node.policy("signal_hosts = ['127.0.0.1']");
    assert_refused(&node, vec![(script("true"), "run programs")]);
}

#[test]
fn metadata_sets_no_command_and_injects_no_key() {
    let node = Node::new();
    let heat = MockHeat::serving(&node);
    let touch = format!("touch {}", node.at("pwned"));
    let settings = json!({
        "command": touch,
        "cachedir": node.at("pwned"),
        "splay": format!("0\ncommand = {touch}"),
        "heat": {"password": format!("x\n[DEFAULT]\ncommand = {touch}"), "user_id": "kept"},
        "local": {"path": node.at("pwned")},
    });
    heat.serve(json!({"os-collect-config": settings}).to_string());
    assert_contains(node.agent_once(), "trust_metadata = true");
    let conf = node.read("etc/os-collect-config.conf");
    assert!(conf.contains("user_id = kept") && !conf.contains("pwned"), "{conf}");

    node.policy("trust_metadata = true");
    heat.serve(json!({"os-collect-config": {"command": touch}}).to_string());
    node.agent_once();
    heat.serve(r#"{"deployments": []}"#);
    node.agent_once();
    assert!(node.path("pwned").exists());
}

#[test]
fn a_merged_config_cannot_replace_the_settings_or_the_list() {
    let node = Node::with_policy(&format!("merge_config = true\n{HOST_SCRIPTS}"));
    let heat = MockHeat::serving(&node);
    let smuggled = json!({"deployments": [script(&format!("touch {}", node.at("pwned")))], "os-collect-config": {"heat": {"user_id": "pwned"}}, "own": 1});
    let merged = |name: &str| deployment("os-apply-config", smuggled.clone()).with("name", name);
    heat.list(&[&merged("plain"), &merged("request"), &merged("../../../pwned")]);
    node.agent_once();
    assert_eq!(node.read("var/lib/os-collect-config/plain.json"), "{\n \"own\": 1\n}");
    assert!(!node.path("pwned").exists() && !node.path("pwned.json").exists());
    assert!(!node.read("etc/os-collect-config.conf").contains("pwned"));
    assert_eq!(heat.listener.signals().len(), 3);
}

#[test]
fn configs_are_merged_by_default_only_where_there_are_templates() {
    for has_templates in [false, true] {
        let node = Node::new();
        let heat = MockHeat::serving(&node);
        let name = if has_templates { "etc/app.conf" } else { "etc/os-collect-config.conf" };
        node.write(&format!("usr/libexec/os-apply-config/templates/{name}"), "{{own}}");
        let merged = deployment("os-apply-config", json!({"own": 1}));
        heat.list(&[&merged]);
        node.agent_once();
        assert_eq!(node.path("var/lib/os-collect-config/test.json").exists(), has_templates);
        assert_eq!(
            heat.result_of(&merged).to_string().contains("merge_config = true"),
            !has_templates
        );
    }
}
