//! The built-in steps among the parts on disk.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use super::*;

#[test]
fn a_bare_image_deploys_with_no_other_program_on_the_path() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let deployment = script("echo hello").signalling(&heat);
    Ran::of(node.refresh_command(&listing(&[&deployment])).env("PATH", "/nonexistent")).ok();
    assert_eq!(answer(&heat, &deployment)["deploy_stdout"], "hello\n");
    assert_eq!(node.mode("var/run/heat-config/heat-config"), 0o600);
}

#[test]
fn steps_sort_among_the_parts_and_replace_those_of_their_name() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let template = format!("#!/bin/sh\n{}\n", trace("template"));
    node.write_program(&format!("{TEMPLATES}/etc/made"), &template);
    for name in ["10-a", "20-os-apply-config", "30-b", "55-heat-config", "100-c"] {
        node.part(&format!("configure.d/{name}"), &trace(name));
    }
    node.part("post-configure.d/99-refresh-completed", &trace("99"));
    node.part("migration.d/last", &trace("last"));
    node.refresh(&listing(&[&script(&trace("hook"))])).ok();
    assert_eq!(node.read("trace"), "10-a\ntemplate\n30-b\nhook\n100-c\nlast\n");
}

#[test]
fn a_named_base_directory_runs_only_what_is_on_disk() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.part("configure.d/55-heat-config", &trace("disk"));
    let merged = deployment("os-apply-config", json!({})).signalling(&heat);
    let mut refresh = node.refresh_command(&listing(&[&script(&trace("hook")), &merged]));
    Ran::of(refresh.env("OS_REFRESH_CONFIG_BASE_DIR", node.path(PARTS))).ok();
    assert_eq!(node.read("trace"), "disk\n");
    assert!(heat.received().is_empty());
}

#[test]
fn a_later_part_can_start_a_pass_of_its_own() {
    let node = Node::with_policy(HOST_SCRIPTS);
    node.run(&["links", "bin"]).ok();
    let list = node.write("more.json", json!([script(&trace("second"))]).to_string());
    node.part("configure.d/60-more", &format!("HEAT_SHELL_CONFIG={list} bin/55-heat-config"));
    node.refresh(&listing(&[&script(&trace("first"))])).ok();
    assert_eq!(node.read("trace"), "first\nsecond\n");
}

#[test]
fn environment_d_reaches_templates_and_hooks() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    node.write(&format!("{PARTS}/environment.d/10-site.sh"), "echo noise; export SITE=$'a b\\nc'");
    node.write_program(&format!("{TEMPLATES}/etc/site"), "#!/bin/sh\nprintf %s \"$SITE\"");
    let hook = script("printf %s \"$SITE\"").signalling(&heat);
    let merged = deployment("os-apply-config", json!({})).signalling(&heat);
    node.refresh(&listing(&[&hook, &merged])).ok();
    assert_eq!(node.read("etc/site"), "a b\nc");
    assert_eq!(answer(&heat, &hook)["deploy_stdout"], "a b\nc");
    assert_eq!(answer(&heat, &merged)["deploy_status_code"], 0);
}

#[test]
fn a_reboot_ends_the_refresh_and_the_next_one_goes_on() {
    let heat = Listener::new();
    let node = Node::with_policy(&format!(
        "merge_config = true\nreboot_command = \"true\"\n{HOST_SCRIPTS}reboot = true"
    ));
    node.part("post-configure.d/10-later", &trace("later"));
    node.part("error.d/10-error", &trace("error"));
    let hook =
        script(&format!("[ -e booted ] || {{ touch booted; exit 194; }}; {}", trace("hook")));
    let merged = deployment("os-apply-config", json!({})).signalling(&heat);
    let metadata = listing(&[&hook, &merged]);

    assert_eq!(node.refresh(&metadata).code, 75);
    assert!(!node.path("trace").exists() && heat.received().is_empty());
    node.refresh(&metadata).ok();
    assert_eq!(node.read("trace"), "hook\nlater\n");
    assert_eq!(answer(&heat, &merged)["deploy_status_code"], 0);
}

#[test]
fn sigterm_answers_the_running_hook_and_leaves_the_rest() {
    for flags in [&[][..], &["--timeout", "900"]] {
        let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
        node.part("post-configure.d/10-later", &trace("later"));
        let running = script(&format!("{}; exec sleep 600", trace("hook"))).signalling(&heat);
        let next = script("true").signalling(&heat);
        let mut refresh = node.refresh_command(&listing(&[&running, &next]));
        let mut refresh = Background(refresh.args(flags).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the hook", || node.path("trace").exists());

        let pid = rustix::process::Pid::from_child(&refresh.0);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        assert_eq!(refresh.0.wait().unwrap().code(), Some(75));
        assert_failed(answer(&heat, &running), "interrupted");
        assert_eq!((heat.signals().len(), node.read("trace").as_str()), (1, "hook\n"));
    }
}

#[test]
fn clean_up_needs_policy_and_its_failure_stops_nothing() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let docker = node.write_program("docker", &format!("#!/bin/sh\n{}\nexit 1", trace("docker")));
    node.part("configure.d/10-first", "true");
    symlink(BINARY, node.path(&format!("{PARTS}/configure.d/50-heat-config-docker-cmd"))).unwrap();
    let refresh = |metadata: &Value| {
        Ran::of(node.refresh_command(metadata).env("HEAT_DOCKER_CMD", &docker)).ok();
    };
    refresh(&listing(&[]));
    assert!(!node.path("trace").exists(), "the link ran docker without policy");

    node.policy(&format!("{HOST_SCRIPTS}[hook.docker-cmd]\nexec = \"host\""));
    refresh(&json!({}));
    assert!(!node.path("trace").exists(), "metadata without a list was taken for an empty one");

    let hook = script(&trace("hook")).signalling(&heat);
    refresh(&listing(&[&hook]));
    assert!(node.read("trace").starts_with("docker\n") && node.read("trace").ends_with("hook\n"));

    // Without `exec`, the hook is refused and its clean-up fails.
    node.policy(&format!("{HOST_SCRIPTS}[hook.docker-cmd]"));
    let hook = script("true").signalling(&heat);
    refresh(&listing(&[&hook]));
    assert_eq!(answer(&heat, &hook)["deploy_status_code"], 0);
}
