//! Whose signatures count, and how the commands show that.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use heatshield::model::Digest;

use super::*;

const CLASS: &str = "[hook.'student-*']\nsource = 'builtin:script'\nexec = 'host'\n\
                     signed_by = ['{root}/keys/{group}.pub', '{root}/keys/lab.pub']\n";

#[test]
fn each_group_of_a_pattern_has_its_own_key() {
    let node = server();
    node.policy(CLASS);
    let [first, second] = ["student-1", "student-2"].map(|name| node.new_key(name));
    let by = |key, group| node.signed(key, marking().with("group", group), &[]);
    node.deploy(by("student-1", "student-1")).complete();
    let cause = format!("it is signed by the key {first}, which is not among the usable keys");
    assert_refused(&node, by("student-1", "student-2"), &cause);
    assert_refused(&node, by("student-1", "student-2"), &format!("holds the key {second}"));
    assert_refused(&node, by("student-1", "student-3"), "keys/student-3.pub: No such file");
    node.deploy(by("lab", "student-3")).complete();
}

#[test]
fn a_key_that_others_can_replace_is_not_trusted() {
    let node = server();
    let signed = node.signed("lab", marking(), &[]);
    for (path, open, closed) in [("keys/lab.pub", 0o666, 0o644), ("keys", 0o777, 0o755)] {
        fs::set_permissions(node.path(path), Permissions::from_mode(open)).unwrap();
        assert_refused(&node, signed.clone(), &format!("chmod go-w {}", node.at(path)));
        assert_eq!(node.run(&["policy", "check"]).code, 1);
        fs::set_permissions(node.path(path), Permissions::from_mode(closed)).unwrap();
    }
    let key = node.read("keys/lab.pub");
    node.write("keys/lab.pub", node.read("lab.key"));
    assert_refused(&node, signed.clone(), "lab.pub is not a minisign public key");
    node.write("keys/lab.pub", format!("\u{feff}{}\r\n", key.replace('\n', "\r\n")));
    node.deploy(signed).complete();
}

#[test]
fn a_signature_of_a_hook_and_one_of_a_deployment_never_pass_for_each_other() {
    let node = server();
    let wasm = "[hook.wasm]\naccept = 'signed'\nkeys = ['{root}/keys/lab.pub']";
    node.policy(&format!("{HOST_SCRIPTS}{SIGNED_BY_LAB}{wasm}"));
    let hook = fs::read(repository("tests/hooks/probe.wasm")).unwrap();
    node.run(&["hook", "sign", &node.write("a.wasm", &hook), "--key", "lab.key"]).ok();
    let of_hook = with_signature(marking(), &node.read("a.wasm.minisig"));
    assert_refused(&node, of_hook, "the signature is for a hook or another file");

    let signature = node.signed("lab", marking(), &[])["options"]["signature"].take();
    let record = signature.as_str().unwrap().lines().nth(2).unwrap();
    let record = record.strip_prefix("trusted comment: ").unwrap();
    let message = format!("{record}\n").into_bytes();
    for (bytes, cause) in [(&hook, "does not match"), (&message, "the hook is unusable")] {
        let (base64, sha256) = (BASE64_STANDARD.encode(bytes), Digest::of(bytes));
        let offer = json!({"base64": base64, "sha256": sha256, "signature": signature});
        let brought = deployment("wasm", json!([])).with("options", json!({"component": offer}));
        assert_refused(&node, brought, cause);
    }

    // The key's owner signs other files, and may be talked into any comment.
    let secret = node.read("lab.key");
    let secret = BASE64_STANDARD.decode(secret.lines().nth(1).unwrap()).unwrap();
    let secret = minisign::SecretKey::from_bytes(&secret).unwrap();
    let signed = |bytes: &[u8], comment: &str| {
        let signature = minisign::sign(None, &secret, bytes, Some(comment), None).unwrap();
        with_signature(marking(), &signature.into_string())
    };
    assert_refused(&node, signed(&hook, record), "does not match its own text");
    for (from, to, cause) in [
        ("deployment-1 ", "deployment-2 ", "a newer format"),
        ("\"server\"", "\"region\": \"a\", \"server\"", "unknown field `region`"),
    ] {
        let later = record.replace(from, to);
        assert_refused(&node, signed(format!("{later}\n").as_bytes(), &later), cause);
    }
}

#[test]
fn a_key_that_would_guard_nothing_is_a_mistake() {
    for (policy, cause) in [
        (format!("{HOST_SCRIPTS}signed_by = []"), "`signed_by` needs a minisign public key file"),
        (format!("{HOST_SCRIPTS}signed_by = '/a.pub'"), "line 3"),
        (format!("{HOST_SCRIPTS}[hook.component]\n{SIGNED_BY_LAB}"), "the table of its `tool`"),
    ] {
        let node = Node::with_policy(&policy);
        let ran = Ran::of(&mut node.apply_command(&marking()));
        assert_contains(ran.stdout + &ran.stderr, cause);
        assert!(!node.path("ran").exists());
    }
}

#[test]
fn explain_doctor_and_the_audit_record_name_the_key() {
    let node = Node::with_policy(&format!("{CLASS}[hook.os-apply-config]\n{SIGNED_BY_LAB}"));
    let [lab, student] = ["lab", "student-1"].map(|name| node.new_key(name));
    node.new_key("staff-1");
    let named = format!("{student} ({})", node.at("keys/student-1.pub"));
    for command in ["policy explain student-1", "policy explain", "policy check"] {
        let said = node.run(&Vec::from_iter(command.split(' '))).ok();
        assert!(said.contains(&named) && said.contains(&lab) && !said.contains("staff"), "{said}");
    }
    assert_contains(node.run(&["doctor", "--offline"]).stdout, &named);
    let explained = node.run(&["policy", "explain", "student-2", "script", "--json"]).json();
    assert_contains(explained[0]["signed_by"][0]["error"].as_str().unwrap(), "student-2.pub");
    assert_eq!(explained[0]["signed_by"][1]["id"], lab);
    assert_eq!(explained[1]["signed_by"], Value::Null);

    let signed = node.signed("student-1", marking().with("group", "student-1"), &[]);
    node.deploy(signed.clone()).complete();
    assert_eq!(node.status()["deployments"][0]["audit"]["signed_by"], named);
    assert_contains(node.run(&["status", &signed.id()]).stdout, &named);
}

#[test]
fn a_check_warns_of_each_way_to_root_that_needs_no_signature() {
    let node = server();
    let warnings = |policy: &str| {
        node.policy(policy);
        let said = node.run(&["policy", "check"]).stdout;
        String::from_iter(said.lines().filter(|line| line.contains("needs no signature")))
    };
    node.write_program("var/lib/heat-config/hooks/tool", "#!/bin/sh");
    let open = format!(
        "merge_config = true\ntrust_metadata = true\n[hook.puppet]\nexec = 'host'\n{HOST_SCRIPTS}"
    );
    assert_eq!(warnings(&open), "");
    let said = warnings(&format!("{open}{SIGNED_BY_LAB}"));
    for way in ["tool: ", "puppet: ", "merging", "metadata"] {
        assert_contains(&said, way);
    }
    let closed = format!(
        "native_fallback = false\nmerge_config = true\n{HOST_SCRIPTS}{SIGNED_BY_LAB}\
         [hook.os-apply-config]\n{SIGNED_BY_LAB}"
    );
    assert_eq!(warnings(&closed), "");
}
