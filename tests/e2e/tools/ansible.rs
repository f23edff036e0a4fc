use super::fake::Host;
use crate::support::*;

const DIR: &str = "var/lib/heat-config/heat-config-ansible";

fn playbook() -> Value {
    deployment("ansible", "- hosts: all\n").with("id", "one")
}

#[test]
fn options_become_flags_and_inputs_keep_their_types() {
    let host = Host::granting("ansible");
    let output = host.at("var/run/heat-config/heat-config-ansible/one.result");
    host.fake("ansible-playbook", &format!("printf $ANSIBLE_CALLBACK_PLUGINS > {output}"));
    let options = json!({
        "tags": ["a", "b"], "skip_tags": "c, d", "modulepath": "/m", "inventory": "hosts",
        "callback_plugins": "/plugins",
    });
    let applied =
        host.deploy(&playbook().with("options", options).with_input("ports", json!([80])));
    assert_eq!(applied.complete()["result"], "/plugins");
    let expected = format!(
        "ansible-playbook -i /{DIR}/hosts --module-path /m --skip-tags <c, d> --tags a,b \
         /{DIR}/one_playbook.yaml --extra-vars @/{DIR}/one_variables.json"
    );
    assert_eq!(host.calls(), [expected]);
    assert_eq!(host.read(&format!("{DIR}/one_playbook.yaml")), "- hosts: all\n");
    assert_eq!(
        host.rootless(&format!("{DIR}/one_variables.json")),
        r#"{"heat_config_id": "one", "ports": [80], "heat_outputs_path": "/var/run/heat-config/heat-config-ansible/one"}"#
    );
    assert_eq!(host.mode(&format!("{DIR}/one_variables.json")), 0o600);
}

#[test]
fn the_inventory_is_localhost_unless_a_variable_says_otherwise() {
    for (variable, inventory) in [("", "localhost,"), ("a,b", "a,b")] {
        let host = Host::granting("ansible");
        host.fake("ansible-playbook", "");
        host.run(host.apply_command(&playbook()).env("HEAT_ANSIBLE_INVENTORY", variable)).ok();
        assert_contains(&host.calls()[0], &format!("ansible-playbook -i {inventory} /{DIR}/one_"));
    }
}

#[test]
fn a_value_cannot_become_a_flag() {
    let host = Host::granting("ansible");
    host.fake("ansible-playbook", "");
    host.deploy(&playbook().with("options", json!({"tags": "--check"}))).failed_with("`tags`");
    assert_eq!(host.calls(), [""; 0]);
}
