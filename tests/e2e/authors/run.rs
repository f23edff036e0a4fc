use super::frozen;
use crate::support::*;

/// `hook run` on the conformance hook.
fn run(node: &Node, case: &str, flags: &[&str]) -> Ran {
    let case = format!("case={case}");
    Ran::of(node.command(&["hook", "run", &frozen(), "--option", &case]).args(flags))
}

#[test]
fn flags_make_the_deployment() {
    let node = Node::new();
    let config = node.write("config.yaml", "\u{feff}key: [1]\r\n");
    let mut command = node.command(&["hook", "run", &frozen(), "--json", "--action", "update"]);
    command.args(["--option-json", "case=\"describe\"", "--config-file", &config]);
    command.args(["--output", "result", "--group", "other"]).env("HEAT_CONFORMANCE", "");
    let seen = Ran::of(&mut command).applied()[0].complete()["result"].clone();
    assert_eq!(seen["identity"].as_array().unwrap()[1..], ["conformance", "other", "UPDATE"]);
    assert_eq!(seen["config"], json!({"key": [1]}));
    assert_eq!(seen["outputs"], json!([["result", false]]));
}

#[test]
fn the_machines_own_root_is_refused_and_not_silently_replaced() {
    let node = Node::new();
    // With nothing to run or build, the machine would stay untouched even without the refusal.
    for command in ["run", "build"] {
        let mut by_variable = node.command(&["hook", command, "absent"]);
        by_variable.env("HEATSHIELD_ROOT", "/");
        for mut command in [node.command(&["hook", command, "absent", "--root", "/"]), by_variable]
        {
            let ran = Ran::of(command.env("XDG_STATE_HOME", node.root()));
            assert_eq!(ran.code, 2);
            assert_contains(ran.stderr, "the root cannot be /");
        }
    }
}

#[test]
fn it_shows_outputs_time_and_memory() {
    let shown = run(&Node::new(), "print", &["--input", "text=a=b"]).ok();
    for part in ["  | a=b\n", "result = null", "complete", " ms, peak memory ", " MiB"] {
        assert_contains(&shown, part);
    }
}

#[test]
fn a_refusal_comes_with_the_flag_and_the_policy_that_allow_it() {
    let node = Node::new();
    let dir = node.at("it's mine");
    let inputs = ["--input", &format!("path={dir}/file"), "--input", "text=new"];
    let refused = run(&node, "write", &inputs);
    assert_eq!(refused.code, 1);
    assert_contains(&refused.stdout, &format!("--allow-write '{}'", dir.replace('\'', r"'\''")));
    assert_contains(&refused.stdout, &format!("write = [{}]", json!(dir)));

    run(&node, "write", &[&inputs[..], &["--allow-write", "it's mine"]].concat()).ok();
    assert_eq!(node.read("it's mine/file"), "new");
    node.policy(&format!("[hook.conformance]\nwrite = [{}]", json!(dir)));
    run(&node, "write", &inputs).ok();
}

#[test]
fn a_refusal_is_shown_even_if_the_hook_gets_over_it() {
    let shown = run(&Node::new(), "run", &["--input", "how=capture", "--input", "argv=true"]).ok();
    for part in ["refused: policy does not let the hook run", "exec = ", "--allow-exec confined"] {
        assert_contains(&shown, part);
    }
}

#[test]
fn a_manifest_is_granted_only_on_request() {
    let node = Node::new();
    let script = ["hook", "run", "builtin:script", "--config", "#!/bin/sh\necho ran"];
    let refused = node.run(&script);
    assert_eq!(refused.code, 1);
    assert_contains(refused.stdout, "--allow-exec");
    assert_contains(Ran::of(node.command(&script).arg("--allow-manifest")).ok(), "| ran");
}

#[test]
fn a_recorded_deployment_is_replayed_without_a_signal() {
    let (server, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let sent = script("echo \"$word:${deploy_signal_id:+credentials}\"; [ $word = good ]");
    let sent = sent.with_input("word", "bad").signalling(&heat);
    assert_eq!(server.deploy(sent.clone()).text("deploy_stdout"), "bad:credentials\n");

    let desk = Node::with_policy(HOST_SCRIPTS);
    let record = server.at(&format!("var/lib/heat-config/deployed/{}.json", sent.id()));
    let replay = ["hook", "run", "--json", "--deployment", &record];
    let failed = desk.run(&replay);
    assert_eq!((failed.code, failed.applied()[0].text("deploy_stdout")), (1, "bad:\n"));
    Ran::of(desk.command(&replay).args(["--input", "word=good"])).applied()[0].complete();
    assert_eq!(heat.received().len(), 1);
    assert!(!desk.path("var/lib/heat-config/deployed").exists());
}

#[test]
fn without_a_root_even_root_keeps_state_at_home() {
    let (home, node) = (Node::with_own_cache(), Node::new());
    std::os::unix::fs::symlink(node.root(), home.path("heatshield")).unwrap();
    let mut command = node.command(&["hook", "run", &frozen(), "--option", "case=tree"]);
    Ran::of(command.env_remove("HEATSHIELD_ROOT").env("XDG_STATE_HOME", home.root())).ok();
    assert!(node.path("var/lib/heat-config/heat-config-conformance/a/b/tool").exists());
}

#[test]
fn unusable_input_is_explained() {
    let node = Node::new();
    let two = node.write("two.json", json!([script(""), script("")]).to_string());
    let odd = node.write("odd.json", script("").with("inputs", 1).to_string());
    for (flags, cause) in [
        (["--input", "name"], "such as name=world"),
        (["--input-json", "name=world"], "not JSON"),
        (["--deployment", &two], "two.json must hold one deployment"),
        (["--deployment", &odd], "`inputs` must be a list"),
        (["--allow-http", "example.org"], "a scheme, a host"),
    ] {
        let ran = run(&node, "print", &flags);
        assert_eq!(ran.code, 2);
        assert_contains(ran.stderr, cause);
    }
    assert_contains(node.run(&["hook", "run"]).stderr, "heatshield hook new");
    node.write("hook.toml", "name = 'greet'");
    assert_contains(node.run(&["hook", "run"]).stderr, "run `heatshield hook build`");
}
