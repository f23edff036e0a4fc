//! A value that JSON or our limits do not allow fails its own deployment, and nothing else.

use std::os::unix::process::CommandExt;

use super::{keystone, login, node_and_heat, stderr_of};
use crate::support::*;

const TEMPLATES: &str = "usr/libexec/os-apply-config/templates";
/// Stands in a document for a value that `Value` cannot hold.
const BAD: &str = "<bad value>";

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// Each as Python writes it, with the cause that its failure must name.
fn bad_values() -> Vec<(String, &'static str)> {
    vec![
        ("NaN".into(), "holds NaN"),
        ("[1, -Infinity]".into(), "holds -Infinity"),
        (r#"{"a": Infinity}"#.into(), "holds Infinity"),
        (r#""hunter2\ud800""#.into(), "lone surrogate"),
        (r#"{"\udc00": 1}"#.into(), "lone surrogate"),
        (nested(200), "200 deep, and the limit is 127"),
        (nested(20_000), "20000 deep, and the limit is 127"),
        (format!("[{}0]", "0, ".repeat(100_000)), "the limit is 100000"),
    ]
}

fn spoilt(document: &Value, bad: &str) -> String {
    document.to_string().replace(&format!("\"{BAD}\""), bad)
}

/// Gives `deliver` metadata with every bad value in an input, a config and a key of its own, and
/// checks what Heat hears.
fn each_fails_alone(deliver: impl FnOnce(&Node, String)) {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let outputs = json!([{"name": "why", "error_output": true}]);
    let (mut listed, mut keys, mut expected) = (Vec::new(), String::new(), Vec::new());
    for (index, (bad, cause)) in bad_values().into_iter().enumerate() {
        let in_input = script("true").with_input("odd", BAD).with("outputs", outputs.clone());
        let in_config = deployment("os-apply-config", BAD).with("outputs", outputs.clone());
        for (one, place) in [(in_input, "the input \"odd\""), (in_config, "\"config\"")] {
            listed.push(spoilt(&one.clone().signalling(&heat), &bad));
            expected.push((one.id(), place, cause));
        }
        keys += &format!("\"key{index}\": {bad}, ");
    }
    let good = script("echo fine").signalling(&heat);
    deliver(&node, format!("{{{keys}\"deployments\": [{}, {good}]}}", listed.join(", ")));

    assert_eq!(heat.signals_for(&good.id())[0]["deploy_stdout"], "fine\n");
    for (id, place, cause) in expected {
        let [signal] = &heat.signals_for(&id)[..] else { panic!("no one answer for: {cause}") };
        assert_contains(stderr_of(signal.clone()), place);
        assert_contains(signal["why"].as_str().unwrap(), cause);
        assert!(!signal.to_string().contains("hunter2"));
    }
}

#[test]
fn by_temp_url() {
    each_fails_alone(|node, metadata| {
        let (heat, size) = (MockHeat::serving(node), metadata.len() as u64);
        heat.serve(metadata);
        node.agent_once();
        assert_eq!(node.agent_once(), "");
        assert_eq!(node.status()["deployments"][0]["status"], "failed");
        let cached = node.path("var/lib/os-collect-config/request.json").metadata().unwrap();
        assert!(cached.len() < 10 * size + (1 << 20), "depth must not multiply the cache's size");
    });
}

#[test]
fn by_cfn() {
    each_fails_alone(|node, metadata| {
        let reply = format!(
            "<R><DescribeStackResourceResult><StackResourceDetail><Metadata>{metadata}</Metadata>\
             </StackResourceDetail></DescribeStackResourceResult></R>"
        );
        let cfn = Listener::answering(move |_| Answer::body(reply.clone()));
        node.settings(&format!(
            "collectors = cfn\n[cfn]\nmetadata_url = {}\nstack_name = s\naccess_key_id = a\n\
             secret_access_key = b\npath = server.Metadata",
            cfn.url
        ));
        node.agent_once();
    });
}

#[test]
fn by_heats_api() {
    each_fails_alone(|node, metadata| {
        let reply = format!("{{\"metadata\": {metadata}}}");
        let cloud = keystone("orchestration", move |_| Answer::body(reply.clone()));
        node.settings(&format!("collectors = heat\n{}", login("heat", &cloud)));
        node.agent_once();
    });
}

#[test]
fn by_zaqar() {
    each_fails_alone(|node, metadata| {
        let mut message = Some(format!("{{\"messages\": [{{\"body\": {metadata}}}]}}"));
        let cloud =
            keystone("messaging", move |_| Answer::body(message.take().unwrap_or_default()));
        node.settings(&format!("collectors = zaqar\n{}", login("zaqar", &cloud)));
        node.agent_once();
    });
}

#[test]
fn in_a_local_file() {
    each_fails_alone(|node, metadata| {
        node.settings("collectors = local");
        node.write("var/lib/os-collect-config/local-data/site", metadata);
        node.agent_once();
    });
}

#[test]
fn in_boot_data_and_with_each_step_in_a_process_of_its_own() {
    each_fails_alone(|node, metadata| {
        node.settings("collectors = heat_local");
        node.write("usr/libexec/os-refresh-config/environment.d/site", "export SITE=1");
        node.write("var/lib/heat-cfntools/cfn-init-data", metadata);
        node.agent_once();
    });
}

#[test]
fn in_a_file_for_apply() {
    each_fails_alone(|node, metadata| {
        assert_eq!(node.run(&["apply", &node.write("metadata.json", metadata)]).code, 1);
    });
}

#[test]
fn templates_and_scripts_get_such_values_as_from_the_python_agent() {
    let (node, heat) = node_and_heat();
    let template = "{{app.ratio}} {{app.name}} {{#deployments}}{{name}},{{/deployments}} {{deep}}";
    node.write(&format!("{TEMPLATES}/etc/app"), template);
    let listed = [script("true").with_input("odd", BAD), script("true").with("name", "second")];
    let metadata =
        json!({"app": {"ratio": BAD, "name": "a"}, "deep": "<deep>", "deployments": listed});
    heat.serve(spoilt(&metadata, "NaN").replace("\"<deep>\"", &nested(20_000)));
    node.agent_once();
    assert_eq!(node.read("etc/app"), format!("NaN a test,second, {}", nested(20_000)));
    let cached = node.read("var/lib/os-collect-config/request.json");
    assert!(cached.starts_with("{\n \"app\": {\n  \"ratio\": NaN,\n  \"name\": \"a\"\n },\n"));
    for (key, value) in [("app.ratio", "NaN\n"), ("deployments.-1.name", "second\n")] {
        assert_eq!(Ran::of(node.command(&["--key", key]).arg0("os-apply-config")).ok(), value);
    }
}

#[test]
fn one_bad_setting_leaves_the_others_to_be_adopted() {
    let (node, heat) = node_and_heat();
    node.settings("collectors = heat_local");
    let request = json!({"metadata_url": heat.listener.url, "timeout": BAD});
    let boot = json!({"os-collect-config": {"collectors": ["request"], "request": request}});
    node.write("var/lib/heat-cfntools/cfn-init-data", spoilt(&boot, "NaN"));
    let first = script("true");
    heat.list(&[&first]);
    node.agent_once();
    assert_eq!(heat.signals_for(&first).len(), 1);
}

#[test]
fn a_deployment_runs_up_to_the_limit_of_depth() {
    let node = Node::with_policy(HOST_SCRIPTS);
    for (name, depth, status) in [
        ("a.json", 126, "complete"),
        ("a.yaml", 126, "complete"),
        ("b.json", 127, "failed"),
        ("b.yaml", 900, "failed"),
    ] {
        let text =
            spoilt(&json!([script("true").with("extra", BAD), script("true")]), &nested(depth));
        let applied = node.run(&["apply", "--json", &node.write(name, text)]).applied();
        assert_eq!((applied[0].status(), applied[1].status()), (status, "complete"), "{name}");
    }
    for text in [nested(20_000), "- ".repeat(20_000)] {
        assert_eq!(node.run(&["apply", &node.write("deep.yaml", text)]).code, 2);
    }
}

#[test]
fn yaml_is_read_as_people_write_it() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let deep: String = (0..100).map(|level| format!("{}a:\n", " ".repeat(4 + level))).collect();
    let aliases = "*word, ".repeat(500);
    let yaml = format!(
        "%YAML 1.1\n---\n# A comment\ncommon: &common\n  group: script\n  config: |\n    #!/bin/sh\n    \
         echo \"$x\"\nword: &word hi\nwords: [{aliases}]\ndeployments:\n\
         - <<: *common\n  id: one\n  inputs: [{{name: x, value: {{80: yes, when: 2026-01-02, n: [1.50, 0644], null: ~}}}}]\n  \
         extra:\n{deep}\
         - {{<<: *common, id: two, inputs: [{{name: x, value: .nan}}]}}\n...\n---\n"
    );
    let applied = node.run(&["apply", "--json", &node.write("list.yaml", yaml)]).applied();
    let printed =
        "{\"80\": \"yes\", \"when\": \"2026-01-02\", \"n\": [1.5, 420], \"null\": null}\n";
    assert_eq!(applied[0].complete()["deploy_stdout"], printed);
    applied[1].failed_with("holds NaN");
}

#[test]
fn yaml_that_is_ambiguous_is_refused_in_plain_words() {
    let node = Node::new();
    for (yaml, cause) in [("id: a\n---\nid: b", "several documents"), ("id: a\nid: b", "line 2")] {
        let ran = node.run(&["apply", &node.write("list.yaml", yaml)]);
        assert_contains(&ran.stderr, cause);
        assert!(ran.code == 2 && !ran.stderr.contains("Options"), "{ran:?}");
    }
}

#[test]
fn aliases_cannot_expand_without_end() {
    let node = Node::new();
    let level = |n: usize| format!("k{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(10));
    let yaml = "k0: &a0 [x]\n".to_owned() + &String::from_iter((0..12).map(level));
    let ran = node.run(&["apply", &node.write("bomb.yaml", yaml)]);
    assert_eq!(ran.code, 2);
    assert_contains(ran.stderr, "bomb.yaml is not valid YAML");
}

#[test]
fn a_list_of_junk_costs_a_bounded_number_of_records() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let mut list = vec![json!(0); 5000];
    list.push(script("true"));
    let applied = node.apply(list.into());
    assert_eq!((applied.len(), applied[1000].status()), (1001, "complete"));
}
