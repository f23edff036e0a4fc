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

#[test]
fn a_confined_script_changes_no_mode_or_time_outside_its_grant() {
    let table = |group: &str| {
        format!(
            "[hook.{group}]\nsource = 'builtin:script'\nexec = 'confined'\nwrite = ['{{root}}/{group}']\n"
        )
    };
    let node = Node::with_policy(&(table("one") + &table("other")));
    let (file, own) = (node.at("one/file"), node.at("other/file"));
    node.deploy(script(&format!("echo x > {file}")).with("group", "one")).complete();
    let stamp = || std::fs::metadata(&file).unwrap().modified().unwrap();
    let before = stamp();
    let lines = format!(
        "chmod 666 {file}; touch -c -d 2001-01-01 {file}; echo x > {own} && chmod 600 {own}"
    );
    node.deploy(script(&lines).with("group", "other")).complete();
    assert_eq!((node.mode("one/file"), stamp(), node.mode("other/file")), (0o644, before, 0o600));
}

#[test]
fn policy_that_others_can_write_through_its_group_or_its_access_list_is_refused() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let file = node.at("etc/heatshield/policy.toml");
    let change = |lines: &str| Ran::of(node.program("sh").args(["-ec", lines, "sh", &file])).ok();
    change("chmod 664 $1");
    node.deploy(script("true")).complete();
    for opening in ["chgrp 4321 $1; chmod 664 $1", "chgrp 0 $1; setfacl -m u:4321:rw $1"] {
        change(opening);
        let refused = Ran::of(&mut node.apply_command(&script("true")));
        assert_eq!(refused.code, 2);
        change(refused.stderr.rsplit_once("run: ").unwrap().1);
        node.deploy(script("true")).complete();
    }
}

#[test]
fn without_mounts_of_its_own_a_confined_script_sets_no_attribute_and_the_record_says_what_is_missing()
 {
    let node = Node::with_policy("[hook.script]\nexec = 'confined'");
    let outside = node.write("outside", "");
    std::fs::set_permissions(&outside, PermissionsExt::from_mode(0o666)).unwrap();
    let sets = || script(&format!("setfattr -n user.a -v b {outside}"));
    node.deploy(sets()).failed_with("setfattr");

    // A container usually lacks this capability.
    let (listed, without) = (sets(), ["--bounding-set=-sys_admin", BINARY]);
    let file = node.write("a.json", listed.to_string());
    Ran::of(node.program("setpriv").args(without).args(["apply", "--json", &file])).applied()[0]
        .failed_with("Operation not supported");
    assert!(rustix::fs::getxattr(&outside, "user.a", &mut [0; 8]).is_err());
    let audit = &node.run(&["status", "--json", &listed.id()]).json()["deployments"][0]["audit"];
    assert_contains(audit["missing_walls"].to_string(), "mode and times");
    let doctor = Ran::of(node.program("setpriv").args(without).args(["doctor", "--offline"]));
    assert_contains(doctor.ok(), "a wall is missing");
}
