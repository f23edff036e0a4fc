//! Settings files as oslo.config reads them.

use std::os::unix::process::CommandExt;

use super::{keystone, login};
use crate::support::*;

const FILE: &str = "etc/os-collect-config.conf";

/// The password that the agent logs in with, given these last lines of `[heat]`.
fn password_from(lines: &str) -> String {
    let (node, cloud) = (Node::new(), keystone("orchestration", |_| Answer::status(404)));
    let others = "collectors = heat\n[cfn]\nstack_name = stack";
    node.settings(&format!("{others}\n{}{lines}", login("heat", &cloud)));
    node.agent_once();
    let login = cloud.received()[0].json();
    let password = login["auth"]["identity"]["password"]["user"]["password"].as_str().unwrap();
    password.replace(node.root().to_str().unwrap(), "")
}

#[test]
fn a_value_goes_on_over_indented_lines() {
    for (lines, password) in [
        ("password = one\n  two  \n\tthree", "one\ntwo\nthree"),
        ("password = one\r\n  two\rother = 1", "one\ntwo"),
        ("password =\n  two", "\ntwo"),
        ("password = 'one '\n  'two'", "one \n'two'"),
        ("password = one\n  # two\n  [three]\n  four = 4", "one\n# two\n[three]\nfour = 4"),
        ("password = one\n# The value ends here.\n  other = 1", "one"),
        ("password = one\n \n  other = 1", "one"),
    ] {
        assert_eq!(password_from(lines), password, "{lines:?}");
    }
}

#[test]
fn keys_may_be_indented_evenly_or_not() {
    for (lines, password) in [
        ("[heat]\n  other = 1\n  password = one\n  more = 2", "one"),
        ("[heat]\n\tother = 1\n    password = one\n      # A comment.", "one"),
        ("[heat]\n  password = one\n    --two=2\n    http://three", "one\n--two=2\nhttp://three"),
    ] {
        assert_eq!(password_from(lines), password, "{lines:?}");
    }
}

#[test]
fn a_dollar_is_escaped_or_names_another_setting() {
    for (value, password) in [
        (r"a\$user_id", "a$user_id"),
        (r"a\$$user_id", r"a\$user_id"),
        ("$cfn.stack_name/${cfn.stack_name}/$user_id.txt", "stack/stack/u.txt"),
        ("$cachedir/file", "/var/lib/os-collect-config/file"),
    ] {
        assert_eq!(password_from(&format!("password = {value}")), password);
    }
}

#[test]
fn a_url_or_a_number_may_start_below_its_key_but_swallows_no_setting() {
    let (node, heat) = (Node::new(), Listener::answering(|_| Answer::body("{}")));
    node.poll(&format!("\n  {}/metadata\ntimeout =\n  30", heat.url));
    node.agent_once();
    assert_eq!(heat.received()[0].path, "/metadata");

    node.poll(&format!("{}/metadata\n  timeout = 30", heat.url));
    let refused = node.run(&["agent", "--once"]);
    assert_ne!(refused.code, 0);
    assert_contains(&refused.stderr, "line 5");
    assert_contains(&refused.stderr, "the indented line below it");

    node.settings("collectors = local\nunknown = 1\n  splay = 0");
    assert_contains(node.agent_once(), "`splay` is indented");
}

#[test]
fn a_value_of_several_lines_is_the_same_after_heats_settings_are_adopted() {
    let node = Node::new();
    node.settings("collectors = heat_local\ncommand = printf %s 'one\n  two = 2' > ran");
    let boot_data = json!({"os-collect-config": {"splay": 0}}).to_string();
    let boot_data = node.write("var/lib/heat-cfntools/cfn-init-data", boot_data);
    Ran::of(node.command(&[]).arg0("os-refresh-config").env("OS_CONFIG_FILES", boot_data)).ok();
    assert_contains(node.read(FILE), "splay = 0");
    node.agent_once();
    assert_eq!(node.read("ran"), "one\ntwo = 2");
}

#[test]
fn an_editors_lock_file_is_no_settings_file() {
    let node = Node::new();
    node.settings("collectors = local");
    node.write(&format!("{FILE}.d/a.conf"), "[DEFAULT]\n");
    std::os::unix::fs::symlink("me@host.1", node.path(&format!("{FILE}.d/.#a.conf"))).unwrap();
    node.agent_once();
}

#[test]
fn a_file_saved_as_utf16_is_read() {
    let node = Node::new();
    let text = format!("\u{feff}[DEFAULT]\r\ncollectors = local\r\ncachedir = {}", node.at("é"));
    node.write(FILE, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    node.agent_once();
    assert!(node.path("é").is_dir());
}
