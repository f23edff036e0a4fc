//! `heatshield clean`.

use std::os::unix::fs::symlink;

use super::snapshots::{RECORD, SETTINGS, Server, acts_only_as, used_disk};
use super::{gated, node_and_heat};
use crate::support::*;

/// The files that have any of these in their name or their content.
fn traces(node: &Node, words: &[&str]) -> String {
    let mut find = node.program("sh");
    let lines = r#"for word; do grep -rlsF "$word" etc var; find etc var -name "*$word*"; done"#;
    Ran::of(find.args(["-c", lines, "sh"]).args(words)).ok()
}

#[test]
fn it_leaves_no_trace_of_the_server_and_keeps_what_is_the_images() {
    let (node, original, unsent) = used_disk();
    let kept = [
        "var/lib/heat-config/hooks/own",
        "var/lib/heat-config/heat-config-script/notes",
        "var/lib/os-collect-config/local-data/image.json",
        "var/lib/os-collect-config/notes.json",
        "var/lib/heatshield/components/0.wasm",
        "var/lib/heatshield/listed-by.json",
    ];
    kept.iter().for_each(|file| _ = node.write(file, "{}"));
    let words = ["sesame", &unsent.id(), &original.heat.listener.url];
    let before = traces(&node, &words);
    assert_contains(&before, "heat-config-script");

    let planned = node.run(&["clean", "--dry-run"]).ok();
    assert_eq!(traces(&node, &words), before);
    let mut clean = node.command(&["--root", &node.at(""), "clean"]);
    let said = Ran::of(clean.env_remove("HEATSHIELD_ROOT")).ok();
    assert_eq!(said, planned.replace("would remove", "removed"));
    assert_contains(&said, &format!("removed Heat's settings from {}", node.at(SETTINGS)));
    assert_contains(&said, &format!("removed all in {}", node.at("var/lib/heat-config/deployed")));
    assert_contains(&said, "cloud-init clean");

    assert_eq!(traces(&node, &words), "");
    assert!(!node.path("var/lib/heatshield/pass.pid").exists());
    kept.iter().for_each(|file| assert_eq!(node.read(file), "{}"));
    let image = "[DEFAULT]\ncommand = os-refresh-config\nmin_polling_interval = 0.1\n";
    assert_eq!(node.read(SETTINGS), image);
    assert_contains(node.run(&["clean"]).ok(), "nothing to remove");

    let copy = Server::new();
    copy.boot(&node);
    acts_only_as(&copy, &node, &original);
}

#[test]
fn it_refuses_while_the_agent_or_a_deployment_runs_or_changes_are_half_made() {
    let (node, heat) = node_and_heat();
    let refusal = || {
        let refused = node.run(&["clean"]);
        assert_eq!(refused.code, 2, "{refused:?}");
        assert_contains(node.read(SETTINGS), "metadata_url");
        refused.stderr
    };
    let slow = gated(&node);
    heat.list(&[&slow]);
    let agent = node.agent();
    node.wait_for_file("runs");
    assert_contains(refusal(), "systemctl stop heatshield");
    drop(agent);
    assert_contains(refusal(), "a deployment is running");
    node.kill_everything();
    node.write("var/lib/heatshield/changes/open/1-site/0.json", "");
    assert_contains(refusal(), "heatshield recover");
}

#[test]
fn under_a_root_it_follows_no_link_or_setting_out_of_it() {
    let (image, machine) = (Node::new(), Node::new());
    let own = ["run/heat-config/heat-config", "run/os-collect-config/cfn.json", "cache/cfn.json"];
    own.iter().for_each(|file| _ = machine.write(file, "{}"));
    symlink(machine.path("run"), image.path("var/run")).unwrap();
    image.settings(&format!("cachedir = {}", machine.at("cache")));
    let cached = image.write(&machine.at("cache/cfn.json")[1..], "{}");
    let said = image.run(&["clean"]).ok();
    assert_contains(&said, &format!("removed {cached}\n"));
    assert_eq!(said.matches("which lies outside the root").count(), own.len(), "{said}");
    own.iter().for_each(|file| assert_eq!(machine.read(file), "{}"));
}

#[test]
fn under_a_root_it_refuses_if_a_link_hides_the_journal() {
    let image = Node::new();
    image.write("data/heat-config/deployed/1.json", "{}");
    image.write("var/lib/other", "");
    symlink("/data/heat-config", image.path("var/lib/heat-config")).unwrap();
    let refused = image.run(&["clean"]);
    assert_eq!(refused.code, 2);
    assert_contains(refused.stderr, "var/lib/heat-config leads out of");
}

#[test]
fn it_removes_nothing_if_a_file_of_the_operators_still_names_the_server() {
    let (node, ..) = used_disk();
    node.write(
        "etc/os-collect-config.conf.d/a.conf",
        "[request]\nmetadata_url = http://127.0.0.1:1",
    );
    let ran = node.run(&["clean"]);
    assert_eq!(ran.code, 1);
    assert_contains(ran.stdout, "still sets [request]");
    assert!(node.path(RECORD).exists());
    assert_contains(node.read(SETTINGS), "metadata_url");
}

#[test]
fn on_a_copy_it_leaves_nothing_of_the_originals_scripts() {
    let ((node, original, unsent), copy) = (used_disk(), Server::new());
    copy.boot(&node);
    acts_only_as(&copy, &node, &original);
    node.run(&["clean"]).ok();
    assert_eq!(traces(&node, &[&unsent.id()]), "");
}
