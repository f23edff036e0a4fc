//! What Heat hears when a refresh fails.

use super::*;

#[test]
fn a_part_that_fails_first_fails_the_deployments_that_heat_waits_for() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.part("pre-configure.d/10-check", "test -e mended || exit 3");
    node.part("error.d/10-report", &trace("error"));
    let awaited = script(&trace("awaited")).signalling(&heat);
    let metadata = listing(&[&awaited, &script(&trace("silent"))]);

    for _ in 0..2 {
        assert_eq!(node.refresh(&metadata).code, 1);
    }
    let cause =
        "did not run, because the pre-configure phase failed: 10-check failed: exit status: 3";
    assert_failed(answer(&heat, &awaited), cause);

    node.write("mended", "");
    node.refresh(&metadata).ok();
    assert_eq!(node.read("trace"), "error\nerror\nsilent\n");
    assert_eq!(heat.signals().len(), 1);
}

#[test]
fn a_bad_template_is_named_with_its_line() {
    for flags in [&[][..], &["--timeout", "900"]] {
        let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
        node.template("etc/a-good", "fine");
        node.template("etc/bad", "one\n{{#open}}\n");
        let hook = script("true").signalling(&heat);
        let merged = deployment("os-apply-config", json!({})).signalling(&heat);
        assert_eq!(Ran::of(node.refresh_command(&listing(&[&hook, &merged])).args(flags)).code, 1);
        for deployment in [&hook, &merged] {
            assert_failed(answer(&heat, deployment), "etc/bad: line 2: {{#open}} is never closed");
        }
        assert!(!node.path("etc/a-good").exists());
    }
}

#[test]
fn one_broken_metadata_file_does_not_hide_the_deployments_in_another() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.write("var/cache/heat-cfntools/last_metadata", "{\"cut");
    let hook = script("true").signalling(&heat);
    assert_eq!(node.refresh(&listing(&[&hook])).code, 1);
    assert_failed(answer(&heat, &hook), "last_metadata is not valid JSON");
}

#[test]
fn an_environment_file_that_fails_or_exits_is_reported() {
    for (text, cause) in [("false", "exit status: 1"), ("exit 0", "use `return`")] {
        let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
        node.write(&format!("{PARTS}/environment.d/site"), text);
        let hook = script("true").signalling(&heat);
        assert_eq!(node.refresh(&listing(&[&hook])).code, 1);
        assert_failed(answer(&heat, &hook), cause);
    }
}

#[test]
fn a_timeout_in_an_early_part_is_reported() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.part("pre-configure.d/10-hang", "exec sleep 600");
    let hook = script("true").signalling(&heat);
    assert_eq!(Ran::of(node.refresh_command(&listing(&[&hook])).args(["--timeout", "1"])).code, 1);
    assert_failed(answer(&heat, &hook), "10-hang failed: Timeout reached");
}

#[test]
fn a_hook_that_uses_up_the_time_fails_alone() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.deploy(script("true")).complete();
    let hanging = script("echo $$ > $HEATSHIELD_ROOT/pid; exec sleep 600").signalling(&heat);
    let next = script("true").signalling(&heat);
    let metadata = listing(&[&hanging, &next]);
    assert_eq!(Ran::of(node.refresh_command(&metadata).args(["--timeout", "8"])).code, 1);
    assert_failed(answer(&heat, &hanging), "55-heat-config failed: Timeout reached");
    wait_until("the script to die", || !is_alive(&node.read("pid")));

    node.refresh(&metadata).ok();
    assert_eq!(answer(&heat, &next)["deploy_status_code"], 0);
}

#[test]
fn a_part_with_windows_line_ends_is_told_so() {
    let node = Node::new();
    node.write_program(&format!("{PARTS}/configure.d/10-dos"), "#!/bin/sh\r\ntrue\r\n");
    assert_contains(node.refresh(&json!({})).stderr, "ends in CRLF");
}
