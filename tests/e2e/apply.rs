//! `apply`: what it reads, what it prints, and what it remembers.

use crate::support::*;

#[test]
fn malformed_input_names_the_file_and_the_line() {
    let node = Node::new();
    for (name, text, cause) in [
        ("bad.json", "[\n{\"id\": \"a\",\n oops}]", "line 3"),
        ("bad.yaml", "- id: a\n  config: hunter2\n group: x", "line 3"),
        ("empty.yaml", "", "expected Heat metadata"),
        ("template.yaml", "heat_template_version: 2021-04-16", "this is a Heat template"),
        ("deep.json", &"[".repeat(100_000), "recursion limit"),
    ] {
        let ran = node.run(&["apply", &node.write(name, text)]);
        assert_eq!(ran.code, 2, "{ran:?}");
        assert_contains(&ran.stderr, name);
        assert_contains(&ran.stderr, cause);
        assert!(!ran.stderr.contains("hunter2"));
    }
}

#[test]
fn malformed_policy_names_the_file_and_the_line() {
    for (text, cause) in [
        ("[hook.script]\nexce = 'host'", "line 2: unknown field `exce`"),
        ("native_falback = false", "line 1: unknown field"),
        ("[hook.script]\n\nexec = host", "line 3"),
        ("[hook.a]\nwrite = ['etc']", "must be an absolute path"),
        ("[hook.a]\nmemory = 64", "with a unit"),
        ("[hook.a]\nhttp = ['https://a.example/v1']", "a scheme, a host"),
    ] {
        let node = Node::new();
        node.write("etc/heatshield/policy.d/10-bad.toml", text);
        let ran = Ran::of(&mut node.apply_command(&script("true")));
        assert_eq!(ran.code, 2);
        assert_contains(&ran.stderr, "10-bad.toml");
        assert_contains(&ran.stderr, cause);
    }
}

#[test]
fn files_saved_on_windows_give_the_same_result() {
    let windows = |text: &str| format!("\u{feff}\n{text}\n  \n").replace('\n', "\r\n");
    let node = Node::with_policy(&windows(HOST_SCRIPTS));
    let yaml = "id: from-yaml\ngroup: script\nconfig: |\n  #!/bin/sh\n  echo hi";
    for (name, text) in [("a.yaml", yaml.into()), ("a.json", format!("{:#}", script("echo hi")))] {
        let applied = node.run(&["apply", "--json", &node.write(name, windows(&text))]).applied();
        assert_eq!(applied[0].complete()["deploy_stdout"], "hi\n");
    }
}

#[test]
fn a_later_policy_file_replaces_single_keys() {
    let node = Node::with_policy("[hook.script]\nexec = 'host'\ntimeout = '1h'");
    node.write("etc/heatshield/policy.d/b.toml", "[hook.script]\ntimeout = '200ms'");
    node.write("etc/heatshield/policy.d/a.toml", "[hook.script]\ntimeout = '2h'");
    node.write("etc/heatshield/policy.d/c.toml.bak", "not policy");
    node.deploy(script("sleep 600")).failed_with("timeout = \"200ms\"");
}

#[test]
fn deployments_run_in_order_and_once_for_each_id() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let step =
        |name: &str| script(&format!("echo {name} >> {}", node.at("ran"))).with("name", name);
    let (z, a) = (step("z"), step("a"));
    let statuses =
        |document| Vec::from_iter(node.apply(document).iter().map(|one| one.status().to_owned()));
    assert_eq!(statuses(json!([z, a, a])), ["complete", "complete", "skipped"]);
    assert_eq!(statuses(json!([z, a])), ["skipped", "skipped"]);
    std::fs::remove_file(node.path(&format!("var/lib/heat-config/deployed/{}.json", a.id())))
        .unwrap();
    assert_eq!(statuses(json!([z, a])), ["skipped", "complete"]);
    assert_eq!(node.read("ran"), "z\na\na\n");
}

#[test]
fn state_is_kept_as_the_python_agent_keeps_it() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let (old, new) = (script("exit 1"), script("echo é"));
    node.write(&format!("var/run/heat-config/deployed/{}.json", old.id()), "");
    let applied = node.apply(json!([old, new]));
    assert_eq!(applied[0].status(), "skipped");

    let [record, result] = ["json", "notify.json"]
        .map(|end| format!("var/lib/heat-config/deployed/{}.{end}", new.id()));
    assert_eq!(node.read(&record), format!("{new:#}").replace('é', "\\u00e9"));
    assert_eq!(node.read(&result), format!("{:#}", applied[1].complete()).replace('é', "\\u00e9"));
    assert_eq!(
        [&record, &result, "var/lib/heat-config/deployed"].map(|path| node.mode(path)),
        [0o600, 0o600, 0o700]
    );
}

#[test]
fn a_person_sees_each_deployment_its_output_and_a_summary() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let good = script("echo working; printf 42 > $heat_outputs_path.result").with("name", "good");
    let bad = script("echo broken >&2; exit 3").with("name", "bad");
    let ran = node.run(&["apply", &node.write("list.json", json!([good, bad]).to_string())]);
    assert_eq!(ran.code, 1);
    assert_contains(&ran.stdout, "  | working\n  result = \"42\"\n  complete in ");
    assert_contains(
        &ran.stdout,
        "bad (script)\n  ! broken\n  failed: exit status 3\n1 complete, 1 failed, 0 skipped\n",
    );
}

#[test]
fn a_component_without_a_config_for_the_action_is_skipped_in_silence() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let configs = json!({"configs": [{"actions": ["CREATE"], "tool": "script", "config": "true"}]});
    let component = deployment("component", configs).with_input("deploy_action", "CREATE");
    let applied = node.deploy(component.with_input("deploy_action", "DELETE").signalling(&heat));
    assert_eq!((applied.status(), heat.signals().len()), ("skipped", 0));
}

#[test]
fn a_hooks_message_fills_the_first_error_output() {
    let outputs = json!([{"name": "a"}, {"name": "b", "error_output": true}, {"name": "c", "error_output": true}]);
    let node = Node::with_probe("");
    let failed = node.deploy(probe(&[&["fail", "no luck"]]).with("outputs", outputs.clone()));
    assert_eq!(
        *failed.signal(),
        json!({"deploy_stdout": "", "deploy_stderr": "no luck\n", "deploy_status_code": 1, "b": "no luck"})
    );
    let exited = node.deploy(script("echo why >&2; kill -9 $$").with("outputs", outputs));
    assert_eq!(
        *exited.signal(),
        json!({"deploy_stdout": "", "deploy_stderr": "why\n", "deploy_status_code": -9})
    );
}

#[test]
fn fault_8_what_cannot_run_is_signalled_once_as_a_failure() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.write("usr/libexec/heat-config/hooks/plain", "#!/bin/sh");
    let cases = [
        (deployment("nonesuch", ""), "there is no hook for the group nonesuch"),
        (deployment("plain", ""), "is not executable"),
        (script("true").with("inputs", json!([{"name": "x"}])), "the input \"x\" has no `value`"),
        (script("true").with("outputs", 7), "`outputs` must be a list"),
        (deployment("component", "text"), "must hold the list `configs`"),
        (deployment("script", json!({"a": 1})), "must be text"),
    ];
    let mut list = Vec::from_iter(cases.iter().map(|(one, _)| one.clone().signalling(&heat)));
    list.extend([json!("not an object"), script("true")]);
    let applied = node.apply(list.clone().into());
    for (applied, (_, reason)) in applied.iter().zip(&cases) {
        applied.failed_with(reason);
    }
    applied[7].complete();
    node.apply(list.into());
    assert_eq!(heat.signals().len(), cases.len());
}

#[test]
fn fault_6_a_tool_that_is_not_installed_is_a_failure_that_names_it() {
    let node = Node::with_policy("[hook.puppet]\nexec = 'host'");
    let mut apply = node.apply_command(&deployment("puppet", ""));
    Ran::of(apply.env("HEAT_PUPPET_CMD", "no-puppet")).applied()[0]
        .failed_with("no-puppet is not installed");
}

#[test]
fn a_native_hook_runs_through_the_shim_unless_policy_says_otherwise() {
    let node = Node::new();
    let hook = format!("#!/bin/sh\ncat > {}\necho '{{\"answer\": 42}}'", node.at("stdin"));
    node.write_program("var/lib/heat-config/hooks/AcmeTool", &hook);
    let asked = deployment("Acme::Tool", json!({"a": 1})).with_input("deploy_password", "x");
    assert_eq!(*node.deploy(asked.clone()).complete(), json!({"answer": 42}));
    assert_eq!(serde_json::from_str::<Value>(&node.read("stdin")).unwrap(), asked);

    node.policy("native_fallback = false");
    node.deploy(deployment("AcmeTool", "")).failed_with("source = \"native\"");
    node.policy("[hook.AcmeTool]\ntimeout = '1m'");
    node.deploy(deployment("AcmeTool", "")).failed_with("does not let the hook run programs");
}

#[test]
fn a_link_to_heatshield_is_not_a_native_hook() {
    let node = Node::new();
    node.write("usr/libexec/heat-config/hooks/.keep", "");
    std::os::unix::fs::symlink(BINARY, node.path("usr/libexec/heat-config/hooks/script")).unwrap();
    node.deploy(script("true")).failed_with("does not let the hook run programs");
}

#[test]
fn fault_4_results_are_trimmed_for_each_transport() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let noisy = || {
        script(
            "head -c 600000 /dev/zero; echo END; printf kept > $heat_outputs_path.result; exit 5",
        )
        .signalling(&heat)
    };
    node.apply(json!([noisy(), noisy().with_input("deploy_signal_verb", "PUT")]));
    let [post, put] = &heat.received()[..] else { panic!() };
    assert!((940_000..=950_000).contains(&post.body.len()), "{}", post.body.len());
    let stdout = post.json()["deploy_stdout"].as_str().unwrap().to_owned();
    assert!(
        stdout.starts_with("[heatshield: the beginning was trimmed") && stdout.ends_with("END\n")
    );
    assert_eq!(
        (&post.json()["result"], &post.json()["deploy_status_code"]),
        (&json!("kept"), &json!(5))
    );
    assert_eq!(
        (put.method.as_str(), put.json()["deploy_stdout"].as_str().unwrap().len()),
        ("PUT", 600_004)
    );
}

#[test]
fn a_signal_follows_no_redirect_that_would_drop_its_body() {
    let heat = Listener::answering(|request| match request.path.as_str() {
        "/moved" => Answer::status(307).header("Location", "/here"),
        "/found" => Answer::status(302).header("Location", "/here"),
        _ => Answer::status(200),
    });
    let node = Node::with_policy(HOST_SCRIPTS);
    let to =
        |path: &str| script("true").with_input("deploy_signal_id", format!("{}{path}", heat.url));
    let codes = ["/moved", "/found"].map(|path| Ran::of(&mut node.apply_command(&to(path))).code);
    assert_eq!((codes, heat.signals_for("/here").len()), ([0, 1], 1));
}
