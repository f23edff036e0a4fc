//! A settings file that cannot be written when boot data first arrives.

use crate::support::*;

/// A server whose `etc` is a link to nowhere, in which not even root can write.
fn first_boot() -> (Node, MockHeat) {
    let node = Node::new();
    let heat = MockHeat::serving(&node);
    std::fs::remove_dir_all(node.path("etc")).unwrap();
    std::os::unix::fs::symlink("later", node.path("etc")).unwrap();
    node.write("policy.toml", HOST_SCRIPTS);
    let request = json!({"metadata_url": format!("{}/?temp_url_sig=sesame", heat.listener.url)});
    let settings = json!({"collectors": ["request"], "polling_interval": 0.1, "request": request});
    let boot = json!({"deployments": [], "os-collect-config": settings});
    node.write("var/lib/heat-cfntools/cfn-init-data", boot.to_string());
    (node, heat)
}

fn agent(node: &Node) -> std::process::Command {
    let mut command = node.command(&["agent"]);
    command.env("HEATSHIELD_POLICY", node.path("policy.toml"));
    command
}

fn problems(node: &Node) -> String {
    node.status()["problems"].to_string()
}

#[test]
fn the_agent_polls_meanwhile_and_writes_the_file_once_it_can() {
    let (node, heat) = first_boot();
    node.write_program(
        "usr/libexec/os-refresh-config/configure.d/10-env",
        "#!/bin/sh\nenv >> seen",
    );
    let first = script("true");
    heat.list(&[&first]);
    let _agent = node.start(&mut agent(&node));
    assert_eq!(heat.result_of(&first)["deploy_status_code"], 0);
    assert_contains(problems(&node), "the settings from Heat are not stored: failed to create");
    assert!(!node.read("seen").contains("sesame"));

    node.run(&["status", "--wait"]);
    std::fs::create_dir(node.path("later")).unwrap();
    assert_contains(node.wait_for_file("etc/os-collect-config.conf"), "metadata_url");
    wait_until("the problem to go", || problems(&node) == "[]");
}

#[test]
fn each_new_agent_takes_the_settings_up_again() {
    let (node, heat) = first_boot();
    for _ in 0..2 {
        let next = script("true");
        heat.list(&[&next]);
        Ran::of(agent(&node).arg("--once")).ok();
        assert_eq!(heat.signals_for(&next).len(), 1);
    }
}
