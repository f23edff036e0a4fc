//! The inputs and outputs that a manifest declares.

use super::frozen;
use crate::support::*;

/// A deployment in which the template has left each input typed as `String`.
fn with_strings(deployment: Value, inputs: Value) -> Value {
    let inputs = inputs.as_object().unwrap().iter();
    let inputs =
        inputs.map(|(name, value)| json!({"name": name, "type": "String", "value": value}));
    deployment.with("inputs", Value::from_iter(inputs))
}

fn defaults() -> Value {
    json!({
        "server": "web", "port": 8080, "share": null, "on": false, "peers": ["no", 1],
        "limits": {"files": 10}, "later": "1",
    })
}

#[test]
fn inputs_arrive_as_their_types_or_their_defaults() {
    let (node, _) = Node::with_declaring_probe();
    let seen = |inputs: Value| {
        node.deploy(with_strings(probe(&[&["inputs"]]), inputs)).complete()["result"].clone()
    };
    assert_eq!(seen(json!({"server": "web", "port": "", "share": null})), defaults());
    let given = json!({
        "server": 7, "port": " 80", "share": 0.5, "on": true, "peers": "a, b",
        "limits": {"it's": [null]}, "later": ["x"], "undeclared": "1",
    });
    let converted = json!({
        "server": "7", "port": 80, "share": 0.5, "on": true, "peers": ["a", "b"],
        "limits": {"it's": [null]}, "later": ["x"], "undeclared": "1",
    });
    assert_eq!(seen(given), converted);
}

#[test]
fn wrong_and_missing_inputs_are_all_named_before_the_hook_starts() {
    let (node, file) = Node::with_declaring_probe();
    let wrong = json!({"port": "hunter2", "share": [1], "on": 1, "peers": {}, "limits": "[]"});
    let failed = node.deploy(with_strings(probe(&[&["print", "started"]]), wrong));
    failed.failed_with(
        "bad input: `limits` must be a map; `on` must be true or false; `peers` must be a list; \
         `port` must be a whole number; `server` is missing; `share` must be a number",
    );
    assert_eq!(failed.text("deploy_stdout"), "");
    assert!(!failed.signal().to_string().contains("hunter2"));

    let at_desk = node.run(&["hook", "run", &file, "--input", "server=a", "--input", "port=1.5"]);
    assert_eq!(at_desk.code, 1);
    assert_contains(at_desk.stdout, "`port` must be a whole number");
}

#[test]
fn a_list_or_map_typed_as_string_arrives_whole_and_text_stays_text() {
    let node = Node::with_probe("");
    let given = json!({"list": ["a, b", "c"], "map": {"a": [true]}, "text": "['a', 'b']"});
    let sent = with_strings(probe(&[&["inputs"]]), given.clone());
    assert_eq!(node.deploy(sent.clone()).complete()["result"], given);

    let record = node.at(&format!("var/lib/heat-config/deployed/{}.json", sent.id()));
    let component = repository("tests/hooks/probe.wasm");
    let replay = ["hook", "run", component.to_str().unwrap(), "--json", "--deployment", &record];
    assert_eq!(node.run(&replay).applied()[0].complete()["result"], given);
}

#[test]
fn a_hook_built_for_1_0_0_still_gets_pythons_text() {
    let node = Node::with_policy(&format!("[hook.old]\nsource = {:?}", frozen()));
    let given =
        json!({"text": ["a", true], "whole": 1, "fraction": 1, "flag": true, "ports": "80"});
    let sent = with_strings(deployment("old", ""), given).with("options", json!({"case": "types"}));
    assert_eq!(node.deploy(sent).complete()["result"]["text"], "['a', True]");
}

#[test]
fn scripts_and_native_hooks_still_get_pythons_text() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let given = || json!({"list": ["a", true]});
    let printed = node.deploy(with_strings(script("printf %s \"$list\""), given()));
    assert_eq!(printed.complete()["deploy_stdout"], "['a', True]");

    node.write_program("var/lib/heat-config/hooks/echo", "#!/bin/sh\nexec cat");
    let echoed = node.deploy(with_strings(deployment("echo", ""), given()));
    let input = json!({"name": "list", "type": "String", "value": "['a', True]"});
    assert_eq!(echoed.signal()["inputs"], json!([input]));
}

#[test]
fn inspect_shows_them() {
    let (node, file) = Node::with_declaring_probe();
    let shown = node.run(&["hook", "inspect", &file]).ok();
    for part in [
        "port (integer, default 8080): Where it listens",
        "server (string, required)",
        "share (number, optional)",
        "outputs    result (map): What it was given",
        "type: OS::Heat::SoftwareDeployment",
    ] {
        assert_contains(&shown, part);
    }
    assert!(!shown.contains('\u{1b}'));
    let facts = node.run(&["hook", "inspect", &file, "--json"]).json();
    assert_eq!(facts["manifest"]["inputs"]["port"]["default"], 8080);
}

#[test]
fn the_template_that_inspect_prints_deploys_the_hook() {
    let (node, file) = Node::with_declaring_probe();
    let template = node.run(&["hook", "inspect", &file, "--template"]).ok();
    let with_steps = "group: probe\n      config: '[[\"inputs\"]]'";
    let template = node.write("stack.yaml", template.replace("group: probe", with_steps));
    let parameters = ["--parameter", "server=web", "--parameter", "server_=id"];
    let applied = node.run(&[&["apply", "--json", &template][..], &parameters].concat()).applied();
    let mut seen = applied[0].complete()["result"].clone();
    seen.as_object_mut().unwrap().retain(|name, _| !name.starts_with("deploy_"));
    assert_eq!(seen, defaults());
}

#[test]
fn the_units_that_a_manifest_asks_for_are_granted_only_by_policy() {
    let (node, _) = Node::with_declaring_probe();
    let granted = || node.run(&["policy", "explain", "--json", "probe"]).json()[0]["grant"].clone();
    assert_eq!(granted()["services"], json!([]));
    node.run(&["hook", "enable", "probe", "--yes"]).ok();
    assert_eq!(granted()["services"], json!(["app.service"]));
}
