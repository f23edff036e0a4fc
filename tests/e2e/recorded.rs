//! Metadata that a real Heat produced gives the right signals.

use crate::support::*;

fn signals_of(name: &str) -> (i32, Vec<Value>) {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let ran = Ran::of(&mut node.apply_command(&fixture(name, &heat)));
    let printed: Vec<Value> = ran.applied().iter().map(|one| one.signal().clone()).collect();
    assert_eq!(heat.signals(), printed);
    (ran.code, printed)
}

fn success(stdout: &str, result: &str) -> Value {
    json!({"deploy_stdout": stdout, "deploy_stderr": "", "deploy_status_code": 0, "result": result})
}

#[test]
fn chain_signals_each_step_in_order() {
    let steps = [success("appended one\n", "seed-one"), success("appended two\n", "seed-one-two")];
    assert_eq!(signals_of("chain"), (0, steps.into()));
}

#[test]
fn an_error_output_is_a_failure_despite_status_zero() {
    let signal = success("", "checked").with("problem", "disk is full");
    assert_eq!(signals_of("error-output"), (1, vec![signal]));
}

#[test]
fn a_component_runs_the_config_for_its_action() {
    for (name, text) in [
        ("component", "created 1"),
        ("component-update", "updated 2"),
        ("component-delete", "deleted 2"),
    ] {
        assert_eq!(signals_of(name), (0, vec![success(text, text)]));
    }
}

#[test]
fn every_input_type_reaches_a_script() {
    let environment = r#"in_boolean=true
in_defaulted=7
in_json={"key": [1, null, "\u00e9"]}
in_list=["a", "b"]
in_list_as_text=a,b
in_number=2.5
in_string_given_map={'key': True}
in_undeclared=3
in_unset_number=0
in_unset_string="#;
    let (code, signals) = signals_of("typed-inputs");
    let mut lines: Vec<&str> = signals[0]["result"].as_str().unwrap().lines().collect();
    lines.sort();
    assert_eq!((code, lines.join("\n").as_str()), (0, environment));
}

#[test]
fn structured_configs_become_files() {
    let (node, heat) = (Node::new(), Listener::new());
    node.policy(
        "[hook.hiera]\nwrite = ['{root}/etc/puppet']\n[hook.json-file]\nwrite = ['{root}/etc']",
    );
    let metadata = fixture("structured", &heat).to_string();
    let metadata = metadata.replace("/etc/heat-lab-example.json", &node.at("etc/example.json"));
    let applied = node.apply(serde_json::from_str(&metadata).unwrap());

    assert_eq!(
        applied.iter().map(Applied::status).collect::<Vec<_>>(),
        ["skipped", "complete", "complete"]
    );
    let empty = json!({"deploy_stdout": "", "deploy_stderr": "", "deploy_status_code": 0});
    assert_eq!(heat.signals(), [empty.clone(), empty]);
    assert_eq!(node.read("etc/example.json"), "{\n    \"debug\": false,\n    \"workers\": 4\n}");
    assert_eq!(
        node.read("etc/puppet/hieradata/lab.json"),
        "{\n    \"lab::greeting\": \"hello\",\n    \"lab::ports\": [\n        80,\n        443\n    ]\n}"
    );
    let datadir = node.at("etc/puppet/hieradata");
    assert_eq!(
        node.read("etc/puppet/hiera.yaml"),
        format!(
            "\n---\n:backends:\n  - json\n:json:\n  :datadir: {datadir}\n:hierarchy:\n  - lab\n"
        )
    );
    let modes = [
        "etc/example.json",
        "etc/puppet/hiera.yaml",
        "etc/puppet/hieradata",
        "etc/puppet/hieradata/lab.json",
    ];
    assert_eq!(modes.map(|path| node.mode(path)), [0o644, 0o600, 0o700, 0o600]);
}
