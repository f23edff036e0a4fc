//! A plan changes nothing, records nothing and signals nothing.

use std::path::Path;
use std::process::Command;

use super::*;

/// Every path with its inode, size and time of last change, which no write can leave as it was.
fn state_of(dirs: &[&str]) -> String {
    Ran::of(Command::new("find").args(dirs).args(["-printf", "%p %i %s %C@\\n"])).ok()
}

fn workspaces_of(pid: u32) -> usize {
    let all = heatshield::files::list(Path::new("/var/tmp/heatshield-plans")).unwrap();
    let prefix = format!("/var/tmp/heatshield-plans/heatshield-{pid}-");
    all.iter().filter(|dir| dir.to_string_lossy().starts_with(&prefix)).count()
}

#[test]
fn the_root_is_the_same_afterwards_and_heat_hears_nothing() {
    let (node, heat) = (Node::with_own_cache(), Listener::new());
    node.policy(&format!(
        "{HOST_SCRIPTS}[hook.json-file]\nwrite = ['{{root}}/new']\n\
         [hook.committing]\nsource = 'builtin:script'\nexec = 'isolated'\nwrite = ['{{root}}/srv']\n\
         services = ['app']"
    ));
    node.write("srv/kept", "kept");
    node.write("usr/libexec/os-apply-config/templates/etc/colour", "{{colour}}");
    node.write_program("bin/systemctl", &format!("#!/bin/sh\ntouch {}\n", node.at("called")));
    let (root, srv) = (node.at(""), node.at("srv"));
    let steps = [
        script(&format!(
            "set -e; echo x >> {srv}/kept; chmod 700 {srv}; useradd heatshield-planned"
        )),
        deployment("committing", format!("set -e; rm {srv}/kept; systemctl restart app")),
        deployment("json-file", json!({node.at("new/a.json"): 1})),
        deployment("os-apply-config", json!({"colour": "green"})),
    ];
    let file =
        node.write("metadata.json", json!(steps.map(|one| one.signalling(&heat))).to_string());

    let before = state_of(&[&root, "/etc"]);
    for flag in ["--json", "--suggest-policy"] {
        let mut command = node.command(&["plan", &file, flag]);
        command.env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", node.at("bin")));
        let plan = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
        let (pid, output) = (plan.id(), plan.wait_with_output().unwrap());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        assert_contains(String::from_utf8_lossy(&output.stdout), "/etc/shadow");
        assert_eq!(workspaces_of(pid), 0);
    }
    assert_eq!(state_of(&[&root, "/etc"]), before);
    assert_eq!(heat.received().len(), 0);
}

#[test]
fn an_interrupted_plan_leaves_nothing_and_the_next_clears_up_after_a_killed_one() {
    use std::io::{BufRead, BufReader};

    use rustix::process::{Pid, Signal, kill_process};

    let node = Node::new();
    let file = node.write("metadata.json", script("echo running; sleep 600").to_string());
    for signal in [Signal::TERM, Signal::KILL] {
        let mut command = node.command(&["plan", &file]);
        let mut running = Background(command.stdout(std::process::Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(running.0.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("running")));
        let pid = running.0.id();
        assert_eq!(workspaces_of(pid), 1);
        kill_process(Pid::from_child(&running.0), signal).unwrap();
        assert!(!running.0.wait().unwrap().success());
        if signal == Signal::KILL {
            wait_until("its programs to end", || node.processes().is_empty());
            plan(&node, "", script("true"));
        }
        assert_eq!(workspaces_of(pid), 0);
    }
}

#[test]
fn without_root_or_a_capable_kernel_it_is_refused_with_the_cause() {
    let node = Node::new();
    let file = node.write("metadata.json", script("true").to_string());
    let copy = node.at("heatshield");
    Ran::of(Command::new("install").args([BINARY, &copy])).ok();
    for (wrapper, cause) in [
        (["--reuid=65534", "--regid=65534", "--clear-groups"], "only root can make"),
        (
            ["--bounding-set=-sys_admin", "--inh-caps=-sys_admin", "--"],
            "cannot make one: failed to",
        ),
    ] {
        let ran = Ran::of(node.program("setpriv").args(wrapper).args([&copy, "plan", &file]));
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
        assert_contains(ran.stderr, cause);
    }
}

#[test]
fn it_works_in_no_directory_that_another_user_has_made() {
    let setup = "mount -t tmpfs none /var/tmp; install -d -o 5 -m 700 /var/tmp/heatshield-plans";
    let ran = run_plan(&Node::new(), setup, script("true"), &[]);
    assert_eq!(ran.code, 2);
    assert_contains(ran.stderr, "is not a directory of root's alone");
}
