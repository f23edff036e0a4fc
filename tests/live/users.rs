//! What only shows when the agent is root and there are other users.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_tenant_that_is_granted_the_policy_directory_does_not_become_root() {
    let node = Node::with_policy(
        "[hook.script]\nexec = 'confined'\nwrite = ['{root}/etc/heatshield/policy.d']",
    );
    assert_eq!(node.run(&["policy", "explain", "--json", "script"]).json()[0]["root"], true);
    let file = node.at("etc/heatshield/policy.d/z.toml");
    node.deploy(script(&format!("printf '{HOST_SCRIPTS}' > {file}"))).complete();
    assert_contains(
        Ran::of(&mut node.apply_command(&script("true"))).stderr,
        "belongs to another user",
    );
}

#[test]
fn a_granted_file_still_has_to_be_readable_by_the_hooks_user() {
    let node = Node::with_probe("user = 'nobody'\nread = ['{root}/secret']");
    let secret = node.write("secret", "sesame");
    node.deploy(probe(&[&["read", &secret]])).complete();
    std::fs::set_permissions(&secret, PermissionsExt::from_mode(0o600)).unwrap();
    node.deploy(probe(&[&["read", &secret]])).failed_with("may not read it");
}

#[test]
fn a_host_scripts_output_may_belong_to_another_user() {
    let lines =
        "out=$heat_outputs_path.result; printf key > $out; chown nobody $out; chmod 600 $out";
    assert_eq!(Node::with_policy(HOST_SCRIPTS).deploy(script(lines)).complete()["result"], "key");
}

#[test]
fn a_mode_is_set_only_on_the_hooks_own_files() {
    let node = Node::with_probe("user = 'nobody'\nwrite = ['{root}/out']");
    let roots = node.write("out/roots", "");
    node.deploy(probe(&[&["chmod", &roots, "666"]])).failed_with("belongs to another user");
    assert_eq!(node.mode("out/roots"), 0o644);
}
