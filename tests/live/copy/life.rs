//! A copy's beginning and end.

use heatshield::confine::tree;
use rustix::process::Pid;

use super::*;

#[test]
fn a_machine_that_cannot_give_a_copy_refuses_and_doctor_says_so_first() {
    let node = isolated("");
    // The kernel stacks no more than two overlays, and a copy takes both.
    let setup = "mkdir /srv/empty; mount -t overlay none -o lowerdir=/usr:/srv/empty /usr";
    let cause = "cannot give it a private copy: failed to mount /usr";
    let doctor = Ran::of(on_machine(&node, setup).args(["doctor", "--offline"]));
    assert_contains(&doctor.stdout, cause);
    assert_eq!(doctor.code, 1);
    let applied = deploy_on_machine(&node, setup, script("echo ran"));
    assert_eq!(applied.failed_with(cause).text("deploy_stdout"), "");
    assert_contains(node.run(&["doctor", "--offline"]).stdout, "private copies can be made");
    assert_eq!(leftovers(&node), 0);
}

#[test]
fn doctor_tries_each_groups_own_grants() {
    let node = isolated("write = ['/srv/ram']");
    let setup = "mkdir /srv/ram; mount -t ramfs none /srv/ram";
    let cause = "cannot give it a private copy: failed to mount /srv/ram";
    assert_contains(Ran::of(on_machine(&node, setup).args(["doctor", "--offline"])).stdout, cause);
    deploy_on_machine(&node, setup, script("true")).failed_with(cause);
}

#[test]
fn a_killed_pass_leaves_no_process_or_mount_and_the_next_removes_its_directory() {
    let server = Listener::new();
    let node = isolated(&format!("http = ['{}']", server.url));
    let lines = format!("setsid sleep 600 & touch /etc/new; curl {}; wait", server.url);
    let apply = node.start(&mut node.apply_command(&script(&lines)));
    wait_until("the script to start", || !server.received().is_empty());
    let processes = tree::descendants(Pid::from_child(&apply.0));
    assert!(processes.len() >= 4 && leftovers(&node) == 1);
    assert!(!std::fs::read_to_string("/proc/mounts").unwrap().contains("upperdir=disk/"));
    drop(apply);
    wait_until("its processes to die", || {
        processes.iter().all(|one| !is_alive(&one.pid.to_string()))
    });
    node.deploy(deployment("json-file", json!({}))).complete();
    assert_eq!(leftovers(&node), 0);
}

#[test]
fn each_limit_names_its_key() {
    let node = isolated("memory = '32MiB'\ndisk = '4MiB'\nfiles = 300\nprocesses = 20");
    for (lines, key) in [
        ("head -c 300000000 /dev/zero | tail -c 250000000 | sleep 600", "memory = \"32MiB\""),
        (
            "for dir in /etc /tmp /dev/shm; do head -c 1500000 /dev/zero > $dir/big; done",
            "disk = \"4MiB\"",
        ),
        ("cd /usr; n=0; while :; do n=$((n + 1)); : > $n; done", "files = 300"),
        ("perl -e 'for (1 .. 20000) { mkdir q(d); chdir q(d) }'", "files = 300"),
        ("for n in $(seq 100); do sleep 600 & done; wait", "processes = 20"),
    ] {
        node.deploy(script(lines)).failed_with(key);
    }
    assert_eq!(leftovers(&node), 0);
}

#[test]
fn hook_run_and_enable_grant_it() {
    let node = Node::new();
    let run = ["hook", "run", "builtin:script", "--allow-exec", "isolated", "--config", "id -un"];
    assert_contains(node.run(&run).ok(), "| root");
    node.run(&["hook", "enable", "script", "--isolated", "--yes"]).ok();
    assert_contains(node.run(&["policy", "explain", "script"]).ok(), "root, of its copy only");
}
