//! `apply` with the real Heat, the real puppet and the Python agent's own hook.

use crate::lab::{Stack, lab_dir, template};
use crate::offline::apply_offline;
use crate::support::*;

#[test]
fn a_stack_completes_when_its_metadata_is_applied() {
    for signal in ["CFN_SIGNAL", "TEMP_URL_SIGNAL"] {
        let node = Node::with_policy(HOST_SCRIPTS);
        let stack = Stack::create(&template("chain"), json!({"signal": signal}));
        stack.reaches_while("CREATE_COMPLETE", || {
            _ = Ran::of(&mut node.apply_command(&stack.metadata())).ok()
        });
        assert_eq!(stack.output("result"), "seed-one-two");
    }
}

/// The recorded puppet deployment, less its signal: no listener can be reached offline.
fn puppet_fixture() -> Value {
    let mut deployment = fixture("puppet", &Listener::new())["deployments"][0].clone();
    deployment["inputs"]
        .as_array_mut()
        .unwrap()
        .retain(|input| input["name"] != "deploy_signal_id");
    deployment
}

#[test]
fn puppet_applies_the_recorded_manifest() {
    let node = Node::with_policy("[hook.puppet]\nexec = 'host'");
    let broken = deployment("puppet", "fail('as asked')");
    let applied = Ran::of(&mut apply_offline(&node, &json!([puppet_fixture(), broken]))).applied();
    assert_eq!(applied[0].complete()["result"], "hello from puppet");
    assert_contains(applied[0].text("deploy_stdout"), "Applied catalog");
    applied[1].failed_with("as asked");
    let log = format!(
        "var/run/heat-config/deployed/2026-12-25-12-09-33Z-{}-stdout.log",
        puppet_fixture().id()
    );
    assert_eq!(node.read(&log), applied[0].text("deploy_stdout"));
}

#[test]
fn puppet_runs_confined() {
    let node = Node::with_policy("[hook.puppet]\nexec = 'confined'");
    let applied = Ran::of(&mut apply_offline(&node, &puppet_fixture())).applied();
    assert_eq!(applied[0].complete()["result"], "hello from puppet");
}

#[test]
fn the_python_script_hook_runs_unchanged_through_the_shim() {
    let hook = lab_dir().join("peer/heat-agents/heat-config-script/install.d/hook-script.py");
    let hook = std::fs::read_to_string(hook).expect("run `tests/lab/heat-lab peer`");
    for policy in ["", "[hook.script]\nsource = 'native'\nexec = 'confined'"] {
        let (node, heat) = (Node::with_policy(policy), Listener::new());
        node.write_program("usr/libexec/heat-config/hooks/script", &hook);
        let shown = node
            .run(&["apply", &node.write("chain.json", fixture("chain", &heat).to_string())])
            .ok();
        let last = json!({"result": "seed-one-two", "deploy_stdout": "appended two\n", "deploy_stderr": "", "deploy_status_code": 0});
        assert_eq!(heat.signals()[1], last);
        assert!(!shown.contains("Signature="), "the hook's log of its inputs was shown");
    }
}
