use super::granting;
use crate::offline::apply_offline;
use crate::support::*;

fn apply(node: &Node, deployments: Value) -> Vec<Applied> {
    let settings = format!("root_dir: {}\nid: web\ngrains: {{role: shop}}\n", node.at("salt"));
    let mut apply = apply_offline(node, &deployments);
    Ran::of(apply.env("SALT_MINION_CONFIG", node.write("minion", settings))).applied()
}

#[test]
fn salt_states_see_the_inputs_and_the_minions_own_settings() {
    let node = granting("salt");
    let contents = "is {{ opts['user'] }} {{ opts['environment'] }} {{ opts['ports'][0] + 1 }}\
                    {{ opts['mark'] }}{{ grains['role'] }}";
    let states = json!({node.at("motd"): {"file.managed": [{"contents": contents}]}});
    // `user`, `environment` and `include` all mean something to salt itself.
    let deployment = deployment("salt", states)
        .with("id", "1.10")
        .with_input("user", "nobody")
        .with_input("environment", "prod")
        .with_input("include", true)
        .with_input("ports", json!([80]))
        .with_input("mark", "😀");
    let applied = apply(&node, deployment).remove(0);
    assert_eq!(applied.complete()["deploy_stderr"], Value::Null);
    assert_contains(applied.text("deploy_stdout"), "\n  result: true\n");
    assert_eq!(node.read("motd"), "is nobody prod 81😀shop\n");
}

#[test]
fn a_salt_state_that_fails_or_does_not_render_fails_the_deployment() {
    let failing = deployment("salt", "broken:\n  test.fail_without_changes: []\n");
    let unrendered = deployment("salt", "a: {{ opts['absent'] }}");
    let applied = apply(&granting("salt"), json!([failing, unrendered]));
    assert_eq!(applied[0].failed_with("result: false").signal()["deploy_status_code"], 2);
    assert_eq!(applied[0].signal()["deploy_stdout"], Value::Null);
    applied[1].failed_with("Rendering SLS");
}
