//! A deployment's key. `tests/live/authors` follows one through an update on the real Heat.

use std::os::unix::process::CommandExt;

use crate::support::*;

fn of_resource(stack: &str, resource: &str) -> Value {
    probe(&[&["key"]])
        .with_input("deploy_stack_id", stack)
        .with_input("deploy_resource_name", resource)
}

#[test]
fn it_depends_on_the_stack_and_the_resource_or_else_on_the_name() {
    let node = Node::with_probe("");
    let applied = node.apply(json!([
        of_resource("web/1", "site"),
        of_resource("web/1", "site").with("name", "renamed").with_input("deploy_action", "UPDATE"),
        of_resource("web/1", "other"),
        of_resource("web/2", "site"),
        probe(&[&["key"]]),
        probe(&[&["key"]]),
        probe(&[&["key"]]).with("name", "../other"),
    ]));
    let keys = Vec::from_iter(applied.iter().map(|one| one.text("result")));
    let first_with_it = |key: &&str| keys.iter().position(|other| other == key).unwrap();
    assert_eq!(Vec::from_iter(keys.iter().map(first_with_it)), [0, 0, 2, 3, 4, 4, 6]);
    // Hooks have stored these, so no release may change them.
    assert_eq!(
        [keys[0], keys[4]],
        ["7d747bafa7628ac092e88cf9718542f2", "e963d5f12e0e4a891f441eb0df1373d7"]
    );
}

#[test]
fn a_clean_up_has_the_key_of_a_deployment_that_came_by_apply() {
    let node = Node::with_probe("");
    let applied = node.deploy(of_resource("web/1", "site"));
    let metadata = node.write("collected.json", json!({"deployments": []}).to_string());
    Ran::of(node.command(&[]).arg0("os-refresh-config").env("OS_CONFIG_FILES", metadata)).ok();
    assert_eq!(
        node.read("var/lib/heat-config/heat-config-probe/kept-keys"),
        applied.text("result")
    );
}
