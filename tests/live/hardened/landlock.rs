//! The real kernel, less one feature at a time. See `weaker.c`.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::support::*;

/// The binary on a kernel that reports its true version, but has this fault.
fn weakened(node: &Node, fault: &str, args: &[&str]) -> Command {
    if !node.path("weaker.so").exists() {
        let source = repository("tests/live/hardened/weaker.c");
        Ran::of(node.program("cc").args(["-shared", "-fPIC", "-o", "weaker.so"]).arg(source)).ok();
        // The socket must stay open for as long as the node is used.
        UnixDatagram::bind(node.path("notify")).map(std::mem::forget).unwrap();
    }
    let with_systemds_socket = r#"mount -t tmpfs none /run; ln -s "$PWD" /run/systemd; exec "$@""#;
    let mut command = node.program("unshare");
    command.args(["--mount", "sh", "-ec", with_systemds_socket, "weakened", BINARY]).args(args);
    command.env("LD_PRELOAD", node.path("weaker.so")).env("FAULT", fault);
    command
}

#[test]
fn each_feature_is_tried_and_not_taken_on_trust() {
    let (node, real) = (Node::new(), heatshield::confine::landlock_abi());
    assert!(real >= 6, "this test needs Linux 6.12");
    for (fault, abi, how) in [
        ("none", real, ""),
        ("ignores sockets", real.min(8), "does not restrict named sockets"),
        ("rejects scopes", 5, "rejects ABI 6's rules"),
        ("ignores scopes", 5, "does not restrict signals"),
        ("ignores ioctl", 4, "does not restrict controlling devices"),
        ("ignores tcp", 3, "does not restrict TCP"),
        ("ignores truncate", 2, "does not restrict truncating"),
    ] {
        let found = Ran::of(&mut weakened(&node, fault, &["doctor", "--offline", "--json"])).json();
        let kernel = found.as_array().unwrap().iter().find(|one| one["check"] == "kernel").unwrap();
        let cause = format!(": the kernel reports ABI {real}, but {how}");
        let cause = if abi == real { "" } else { &cause };
        assert_eq!(kernel["message"], format!("Landlock ABI {abi}{cause}"));
    }
}

#[test]
fn a_confined_script_gets_the_walls_that_hold_or_is_refused() {
    let node = Node::with_policy("[hook.script]\nexec = 'confined'");
    let deploy = |fault| {
        let job = script("true");
        let file = node.write("metadata.json", job.to_string());
        (Ran::of(&mut weakened(&node, fault, &["apply", "--json", &file])).applied().remove(0), job)
    };
    let (applied, job) = deploy("rejects scopes");
    applied.complete();
    let audit = node.read(&format!("var/lib/heatshield/logs/{}.audit", job.id()));
    assert_contains(audit, "\"landlock_abi\": 5");

    deploy("ignores everything").0.failed_with("no Landlock that works");
}
