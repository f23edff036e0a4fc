//! A server that had the Python agent. `tests/live/packages` does the same with the real one.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

const PARTS: &str = "usr/libexec/os-refresh-config";

fn paint(colour: &str) -> Value {
    deployment("os-apply-config", json!({"colour": colour})).with("name", "paint")
}

/// The Python agent has merged this config and answered for it.
fn after_python(merged: &Value) -> (Node, MockHeat) {
    let node = Node::new();
    node.write("var/lib/os-collect-config/paint.json.last", merged["config"].to_string());
    node.write(&format!("var/lib/os-apply-config-deployments/deployed/{}", merged.id()), "");
    node.run(&["links", "bin"]).ok();
    let heat = MockHeat::serving(&node);
    heat.list(&[merged]);
    (node, heat)
}

fn colour(node: &Node) -> String {
    let mut read = node.program(node.path("bin/os-apply-config"));
    Ran::of(read.args(["--key", "colour", "--key-default", "gone"])).ok().trim().into()
}

fn doctor(node: &Node) -> String {
    node.run(&["doctor", "--offline"]).stdout
}

#[test]
fn a_config_that_is_merged_stays_so_but_opens_the_way_for_no_other() {
    let (node, heat) = after_python(&paint("green"));
    node.agent_once();
    assert_eq!(colour(&node), "green");
    assert_contains(doctor(&node), "\"paint\" stay merged, but a new or changed one will fail");

    let changed = paint("red");
    heat.list(&[&changed]);
    node.agent_once();
    assert_contains(heat.result_of(&changed).to_string(), "merge_config = true");
    assert_eq!(colour(&node), "gone");
}

#[test]
fn where_policy_drops_it_the_log_and_doctor_say_so() {
    let (node, _heat) = after_python(&paint("green"));
    node.policy("merge_config = false");
    assert_contains(node.agent_once(), "merge_config");
    assert_eq!(colour(&node), "gone");
    assert_contains(doctor(&node), "will not find the keys of the configs \"paint\"");
}

#[test]
fn a_part_that_reads_keys_gets_new_configs_too() {
    let (node, heat) = after_python(&paint("green"));
    let reader = "#!/bin/sh\nbin/os-apply-config --key colour --key-default gone >seen\n";
    for (part, wanted, seen) in
        [("99-refresh-completed", "red", "gone"), ("10-own", "blue", "blue")]
    {
        node.write_program(&format!("{PARTS}/post-configure.d/{part}"), reader);
        heat.list(&[&paint(wanted)]);
        node.agent_once();
        assert_eq!(colour(&node), seen);
    }
    assert_eq!(node.read("seen"), "blue\n");
}

#[test]
fn doctor_names_the_groups_that_would_stop_working() {
    let node = Node::new();
    assert!(!doctor(&node).contains("migration"));
    for group in ["script", "kubelet"] {
        let ran = deployment(group, "");
        node.write(&format!("var/lib/heat-config/deployed/{}.json", ran.id()), ran.to_string());
    }
    node.write("opt/stack/os-config-refresh/configure.d/10-own", "");
    node.write(&format!("{PARTS}/configure.d/10-other"), "");
    let said = doctor(&node);
    assert_contains(&said, "script: this server has used it, but policy grants it nothing");
    assert_contains(&said, "kubelet: it has no hook");
    assert_contains(&said, "os-config-refresh do not run");

    node.policy(HOST_SCRIPTS);
    assert!(!doctor(&node).contains("script: this server"));
}

/// An image with heatshield in /usr, and a way to run its `links`.
fn image() -> (Node, impl Fn(&Node, &[&str]) -> Ran) {
    let node = Node::new();
    Ran::of(Command::new("install").args(["-D", BINARY, &node.at("usr/bin/heatshield")])).ok();
    node.write("usr/lib/systemd/system/heatshield.service", "");
    let links = |node: &Node, args: &[&str]| {
        Ran::of(node.program(node.path("usr/bin/heatshield")).arg("links").args(args))
    };
    (node, links)
}

#[test]
fn the_names_that_a_removed_agent_has_freed_are_linked_and_its_leftovers_spared() {
    let (node, links) = image();
    let part = format!("{PARTS}/configure.d/55-heat-config");
    node.write(&part, "theirs");
    assert_contains(links(&node, &["--install"]).ok(), "belong to a Python agent");
    let ours = ["usr/bin/os-apply-config", "usr/lib/systemd/system/os-collect-config.service"];
    assert!(ours.iter().all(|link| node.path(link).exists()));

    links(&node, &["--remove"]).ok();
    assert!(!ours.iter().any(|link| node.path(link).is_symlink()));
    assert_eq!(node.read(&part), "theirs");
}

#[test]
fn a_drop_in_that_starts_the_python_agent_never_gets_to_start_it_in_our_place() {
    let (node, links) = image();
    let drop_in = "etc/systemd/system/os-collect-config.service.d/venv.conf";
    node.write(drop_in, "[Service]\nEnvironment=\"PATH=/srv/tools:/usr/bin\"\nExecStart=\nExecStart=-/srv/venv/bin/python -m x\n");
    node.write("srv/tools/os-apply-config", "theirs");
    node.write("srv/venv/bin/os-collect-config", "theirs");
    assert_contains(links(&node, &["--install"]).ok(), "venv.conf would then apply");
    assert!(!node.path("usr/lib/systemd/system/os-collect-config.service").exists());
    let is_linked = |name| node.path("usr/bin").join(name).exists();
    let names = ["os-collect-config", "os-apply-config", "heat-config-notify"];
    assert_eq!(names.map(is_linked), [false, false, true]);
}

#[test]
fn neither_a_kept_file_nor_a_newer_one_is_overwritten() {
    let (node, links) = image();
    let program = "usr/bin/os-apply-config";
    node.write(program, "old");
    links(&node, &["--install", "--force"]).ok();
    std::fs::remove_file(node.path(program)).unwrap();
    node.write(program, "new");

    assert_contains(links(&node, &["--install", "--force"]).stderr, "what it replaced before");
    assert_contains(links(&node, &["--remove"]).ok(), "has been replaced since");
    assert_eq!(node.read(program), "new");
    assert_eq!(node.read(&format!("{program}.before-heatshield")), "old");
}

#[test]
fn a_swap_in_a_virtual_environment_is_undone_and_the_link_into_it_stays() {
    let (node, links) = image();
    let unit = "usr/lib/systemd/system/os-collect-config.service";
    node.write(unit, "[Service]\nExecStart=/srv/unit/bin/os-collect-config\n");
    // This hides the unit, which alone knows of one of the environments.
    links(&node, &["--install", "--force"]).ok();
    let swapped = [
        "opt/heat/bin/os-apply-config",
        "srv/unit/bin/os-collect-config",
        "srv/linked/bin/os-refresh-config",
    ];
    for program in swapped {
        node.write(&format!("{program}.before-heatshield"), "theirs");
        symlink(node.path("usr/bin/heatshield"), node.path(program)).unwrap();
    }
    std::fs::create_dir_all(node.path("usr/local/bin")).unwrap();
    symlink(node.path(swapped[2]), node.path("srv/alternative")).unwrap();
    symlink(node.path("srv/alternative"), node.path("usr/local/bin/os-refresh-config")).unwrap();

    links(&node, &["--remove"]).ok();
    swapped.iter().for_each(|program| assert!(!node.path(program).is_symlink(), "{program}"));
    swapped.iter().for_each(|program| assert_eq!(node.read(program), "theirs"));
    assert_eq!(node.read("usr/local/bin/os-refresh-config"), "theirs");
}
