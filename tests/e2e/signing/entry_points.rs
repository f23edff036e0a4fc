//! Each way by which a deployment can take effect checks its signature first.

use std::os::unix::process::CommandExt;

use super::*;

fn error_of(signal: &Value) -> &str {
    signal["deploy_stderr"].as_str().unwrap()
}

#[test]
fn the_agent_answers_an_unsigned_deployment_at_once_and_never_holds_it() {
    let node = server();
    node.policy(&format!("{HOST_SCRIPTS}{SIGNED_BY_LAB}approval = true"));
    let heat = MockHeat::serving(&node);
    let (unsigned, signed) = (marking(), node.signed("lab", marking(), &[]));
    heat.list(&[&unsigned, &signed]);
    node.agent_once();
    assert_contains(error_of(&heat.result_of(&unsigned)), UNSIGNED);
    assert_eq!(node.run(&["approve", &unsigned.id()]).code, 2);
    assert_eq!(node.run(&["retry", &unsigned.id()]).code, 1);

    // An approval does not outlast the key.
    node.run(&["approve", &signed.id()]).ok();
    node.new_key("lab");
    node.agent_once();
    assert_contains(error_of(&heat.result_of(&signed)), "not among the usable keys");
    assert!(!node.path("ran").exists());
}

#[test]
fn a_native_hook_and_a_templates_own_component_need_the_signature_too() {
    let node = server();
    let native = format!("[hook.tool]\nexec = 'host'\n{SIGNED_BY_LAB}");
    node.policy(&format!("{native}[hook.wasm]\naccept = 'any'\n{SIGNED_BY_LAB}"));
    node.write_program("var/lib/heat-config/hooks/tool", marking()["config"].as_str().unwrap());
    assert_refused(&node, deployment("tool", "a"), UNSIGNED);
    node.deploy(node.signed("lab", deployment("tool", "a"), &[])).complete();
    assert!(node.path("ran").exists());
    // Otherwise this would be refused for having no component.
    assert_refused(&node, deployment("wasm", ""), UNSIGNED);
}

#[test]
fn the_old_names_check_it() {
    let (node, heat) = (server(), Listener::new());
    let unsigned = marking().signalling(&heat);
    node.write("var/run/heat-config/heat-config", json!([unsigned]).to_string());
    Ran::of(node.command(&[]).arg0("55-heat-config")).ok();
    assert_contains(error_of(&heat.wait_for_signal(&unsigned.id())), UNSIGNED);

    let link = |deployment: &Value| {
        let stdin = heatshield::files::input_from(deployment.to_string()).unwrap();
        Ran::of(node.command(&[]).arg0("hooks/script").stdin(stdin)).json()
    };
    assert_contains(error_of(&link(&marking())), UNSIGNED);
    assert_eq!(link(&node.signed("lab", script("echo hi"), &[]))["deploy_stdout"], "hi\n");
    node.policy(&format!("misspelt = 1\n{HOST_SCRIPTS}{SIGNED_BY_LAB}"));
    assert_contains(error_of(&link(&marking())), "misspelt");
    assert!(!node.path("ran").exists());
}

#[test]
fn a_key_for_either_merged_group_guards_both() {
    for table in ["os-apply-config", "HeatUngrouped"] {
        let node = server();
        node.policy(&format!("[hook.{table}]\n{SIGNED_BY_LAB}"));
        node.write("usr/libexec/os-apply-config/templates/etc/app", "{{a}},{{b}}");
        let heat = MockHeat::serving(&node);
        let signed = node.signed("lab", deployment("os-apply-config", json!({"a": 1})), &[]);
        let unsigned = ["os-apply-config", "Heat::Ungrouped"]
            .map(|group| deployment(group, json!({"b": 2})).with("name", "other"));
        heat.list(&[&signed, &unsigned[0], &unsigned[1]]);
        node.agent_once();
        assert_eq!(node.read("etc/app"), "1,");
        assert_eq!(heat.result_of(&signed)["deploy_status_code"], 0);
        unsigned.iter().for_each(|one| assert_contains(error_of(&heat.result_of(one)), UNSIGNED));

        // A refusal is no withdrawal, so what was merged stays.
        node.new_key("lab");
        Ran::of(node.command(&[]).arg0("os-refresh-config")).ok();
        assert_eq!(node.read("etc/app"), "1,");
        node.apply(json!([again(&unsigned[0])]));
        assert!(!node.read("etc/app").contains('2'));
    }
}
