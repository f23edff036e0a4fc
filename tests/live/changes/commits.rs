//! What arrives, and when nothing does.

use std::fs::File;

use rustix::fs::{FlockOperation, fcntl_lock};

use super::*;

#[test]
fn a_run_that_does_not_succeed_leaves_the_machine_as_it_was() {
    let server = Server::granting("write = ['{root}/srv']\nservices = ['app']\ntimeout = '5s'");
    server.write("srv/conf", "old");
    let change = "echo new >conf; systemctl daemon-reload; echo new >later";
    server.isolated("echo new >conf; exit 1").failed_with("");
    server.isolated(&format!("{change}; sleep 600")).failed_with("timeout");
    server.pausing(change, |id| _ = server.run(&["cancel", id]).ok()).failed_with("cancelled");
    let error_output = json!([{"name": "oops", "error_output": true}]);
    let fails_by_output = server.script(&format!("{change}; echo x >$heat_outputs_path.oops"));
    assert_eq!(server.deploy(&fails_by_output.with("outputs", error_output)).status(), "failed");
    assert_eq!(server.directly("cat *"), "old");
    server.assert_settled();

    server.grant("write = ['{root}/srv']\nchanges = 'discard'");
    server.isolated("echo new >conf").complete();
    assert_eq!(server.read("srv/conf"), "old");
}

#[test]
fn a_file_that_was_only_opened_is_no_change_and_scratch_is_dropped() {
    let server = Server::granting("read = ['{root}/srv', '{root}/var/log', '{root}/var/cache']");
    server.write("srv/conf", "same\n");
    server.write("var/log/app.log", "old");
    server.write("var/cache/debconf/config.dat", "old");
    let lines = "true >>conf; echo same >conf; echo x >/tmp/x; echo new >../var/log/app.log";
    let applied = server.isolated(lines);
    applied.complete();
    assert_eq!(server.read("var/log/app.log"), "old");
    assert_contains(server.run(&["diff", id_of(&applied)]).stderr, "no changes of");
    server.isolated("mkdir ../var/log/app").failed_with("/var/log/app/\n");
    server.isolated("echo new >../var/cache/debconf/config.dat").failed_with("config.dat\n");
}

#[test]
fn a_granted_file_can_be_replaced_by_rename() {
    let server = Server::granting("write = ['{root}/srv/secret']");
    server.directly("echo old >secret; chown 33:34 secret; chmod 600 secret");
    let first = server.tree();
    let applied = server.isolated("sed -i s/old/new/ secret");
    applied.complete();
    assert_eq!(server.directly("cat secret; stat -c '%a %u:%g' secret"), "new\n600 33:34\n");
    server.run(&["undo", id_of(&applied)]).ok();
    assert_same(&server.tree(), &first, "after undo");
}

#[test]
fn holes_stay_holes_and_times_arrive() {
    let server = Server::granting("write = ['{root}/srv']\ndisk = '2TiB'");
    server.isolated("truncate -s 1T sparse; echo end >>sparse; touch -d @1000 sparse").complete();
    let found = server.path("srv/sparse").metadata().unwrap();
    assert_eq!((found.len(), found.mtime()), ((1 << 40) + 4, 1000));
    assert!(found.blocks() < 1000);
    assert_eq!(server.directly("tail -c 4 sparse"), "end\n");
}

#[test]
fn the_package_database_is_locked_for_the_run_and_its_lock_is_never_replaced() {
    let server = Server::granting("write = ['{root}/srv', '{root}/var/lib/dpkg']");
    let lock = server.write("var/lib/dpkg/lock-frontend", "");
    let try_lock = || {
        let file = File::options().write(true).open(&lock).unwrap();
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).is_ok()
    };
    let lines = format!("rm {lock}; echo new >{lock}; echo new >../var/lib/dpkg/status");
    let mut was_free = true;
    server.pausing(&lines, |_| was_free = try_lock()).complete();
    assert!(!was_free && try_lock());
    assert_eq!(server.directly("cat ../var/lib/dpkg/*"), "new\n");
}

#[test]
fn accounts_wait_for_their_lock() {
    let server = Server::granting("write = ['{root}/srv', '{root}/etc/passwd']");
    server.write("etc/passwd", "old");
    let lock = File::create(server.path("etc/.pwd.lock")).unwrap();
    fcntl_lock(&lock, FlockOperation::LockExclusive).unwrap();
    server.isolated("echo new >../etc/passwd").failed_with("another program holds");
    assert_eq!(server.read("etc/passwd"), "old");
    drop(lock);
    server.assert_settled();
    server.isolated("echo new >../etc/passwd").complete();
}

#[test]
fn another_file_system_keeps_its_own_originals_and_a_full_one_gets_nothing() {
    let server = Server::new();
    let apply = |lines: &str, id: &str| {
        let file =
            server.write(&format!("{id}.json"), server.script(lines).with("id", id).to_string());
        format!("{BINARY} apply {file} >>log 2>&1")
    };
    let lines = [
        "mount -t ext4 -o loop image srv; rmdir srv/lost+found; echo old >srv/conf",
        &apply("echo new >conf; mkdir dir; echo new >dir/file", "fits"),
        "cat srv/conf; ls -A srv",
        &format!("! {}", apply("echo newer >conf; head -c 20M /dev/urandom >large", "large")),
        &format!("{BINARY} undo fits >>log; cat srv/conf; ls -A srv"),
    ];
    server.directly("truncate -s 8M ../image; mkfs.ext4 -q ../image");
    let ran = Ran::of(server.program("unshare").args(["--mount", "sh", "-ec", &lines.join("\n")]));
    assert_eq!(
        ran.stdout,
        "new\n.heatshield-changes\nconf\ndir\nold\nconf\n",
        "{}",
        server.read("log")
    );
    assert_contains(server.read("log"), "No space left");
}

#[test]
fn a_component_commits_and_so_does_hook_run() {
    let server = Server(Node::with_probe("write = ['{root}/srv']\nchanges = 'commit'"));
    let conf = server.write("srv/conf", "old");
    server
        .deploy(&probe(&[&["write", &conf, "new"], &["fail", "as asked"]]))
        .failed_with("as asked");
    assert_eq!(server.read("srv/conf"), "old");
    server.deploy(&probe(&[&["write", &conf, "new"]])).complete();
    assert_eq!(server.read("srv/conf"), "new");

    let server = Server::new();
    let run = |lines: &str| {
        let config = server.script(lines)["config"].as_str().unwrap().to_owned();
        server.run(&["hook", "run", "builtin:script", "--config", &config]).code
    };
    assert_eq!((run("echo >failed; exit 1"), run("echo >worked")), (1, 0));
    assert_eq!(server.directly("ls"), "worked\n");
    server.run(&["undo", &server.directly("ls ../var/lib/heatshield/changes/kept")[21..29]]).ok();
    assert_eq!(server.directly("ls"), "");
}

#[test]
fn a_run_that_asks_for_a_reboot_commits_only_if_it_gets_one() {
    let server = Server::granting("write = ['{root}/srv']\nreboot = true");
    let lines = "[ -e first ] || { echo >first; exit 194; }; echo >second";
    server.isolated(lines).failed_with("reboot_command");
    assert_eq!(server.directly("ls"), "");

    let policy = server.read("etc/heatshield/policy.toml");
    server.policy(&format!("reboot_command = 'true'\n{policy}"));
    let deployment = server.script(lines);
    server.deploy(&deployment);
    assert_eq!(server.directly("ls"), "first\n");
    server.deploy(&deployment).complete();
    assert_eq!(server.directly("ls"), "first\nsecond\n");
}
