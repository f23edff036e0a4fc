use super::fake::Host;
use crate::support::*;

const DIR: &str = "var/lib/heat-config/heat-config-chef";

fn host() -> Host {
    let host = Host::granting("chef");
    host.fake("chef-client", r#"printf cooked > "$heat_outputs_path.result""#);
    host.fake("git", "echo Cloning >&2");
    host
}

fn run_list(options: Value) -> Value {
    deployment("chef", r#"["recipe[web]"]"#).with("options", options)
}

#[test]
fn only_the_owner_accepts_the_licence_and_the_failure_says_how() {
    let host = host();
    host.fake("chef-client", r#"[ "$CHEF_LICENSE" = accept ] || exit 172"#);
    let applied = host.deploy(&run_list(json!({})).with_input("CHEF_LICENSE", "accept"));
    applied.failed_with("Environment=CHEF_LICENSE=accept");
    assert_eq!(applied.signal()["deploy_status_code"], 172);
    let given = host.calls().concat() + &host.read(&format!("{DIR}/client.rb"));
    assert!(!given.contains("license"), "{given}");

    let mut apply = host.apply_command(&run_list(json!({})));
    host.run(apply.env("CHEF_LICENSE", "accept")).applied()[0].complete();
}

#[test]
fn inputs_become_attributes_and_stay_text_in_ruby() {
    let host = host();
    let deployment = run_list(json!({"kitchen": "https://git.example/k"}))
        .with_input("port", 80)
        .with_input("deploy_stack_id", "web/1")
        .with_input("environment", r"it's\");
    let applied = host.deploy(&deployment);
    assert_eq!(applied.complete()["result"], "cooked");
    assert_eq!(applied.text("deploy_stderr"), "");
    let node = format!("{DIR}/node/node.example.json");
    let expected = [
        format!("git clone https://git.example/k /{DIR}/kitchen"),
        format!("chef-client -z --config /{DIR}/client.rb -j /{node}"),
    ];
    assert_eq!(host.calls(), expected);
    assert_eq!(
        host.read(&node),
        "{\n    \"port\": 80,\n    \"run_list\": [\n        \"recipe[web]\"\n    ]\n}"
    );
    assert_eq!(host.mode(&node), 0o600);
    let settings = host.rootless(&format!("{DIR}/client.rb"));
    assert_contains(&settings, &format!("\ncookbook_path '/{DIR}/kitchen/cookbooks'\n"));
    assert_contains(&settings, r"environment 'it\'s\\'");
}

#[test]
fn an_update_removes_a_clone_and_nothing_else() {
    let host = host();
    host.write("srv/clone/.git/HEAD", "");
    host.write("srv/data/file", "");
    for (action, path, stays) in [
        ("CREATE", "srv/clone", true),
        ("UPDATE", "srv/clone", false),
        ("UPDATE", "srv/data", true),
    ] {
        let options = json!({"kitchen": "k", "kitchen_path": host.at(path)});
        host.deploy(&run_list(options).with_input("deploy_action", action)).complete();
        assert_eq!(host.path(path).exists(), stays, "{action} {path}");
    }
}

#[test]
fn a_failed_clone_is_the_result() {
    let host = host();
    host.fake("git", "echo no such repository >&2; exit 128");
    let applied = host.deploy(&run_list(json!({"kitchen": "k"})));
    assert_eq!(applied.failed_with("no such repository").signal()["deploy_status_code"], 128);
    assert_eq!(host.calls().len(), 1);
}

#[test]
fn mistakes_are_named_and_run_nothing() {
    let host = host();
    host.deploy(&run_list(json!({"kitchen": "--bare"}))).failed_with("`kitchen`");
    host.deploy(&deployment("chef", "recipe[web]")).failed_with("expected a run list");
    host.write_program("bin/hostname", "#!/bin/sh\nexit 1\n");
    host.deploy(&run_list(json!({}))).failed_with("`hostname -f`");
    assert_eq!(host.calls(), [""; 0]);
}
