//! Who a hook may give files to, and whose links it makes. All of it takes root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};

use crate::support::*;

const SRV: &str = "write = ['{root}/srv']";
const DAEMON: u32 = 1;
const NOBODY: u32 = 65_534;

fn owner(node: &Node, path: &str) -> (u32, u32) {
    let found = node.path(path).symlink_metadata().unwrap();
    (found.uid(), found.gid())
}

fn file_of(node: &Node, path: &str, uid: u32, gid: u32) -> String {
    let file = node.write(path, "old");
    chown(&file, Some(uid), Some(gid)).unwrap();
    file
}

fn set_mode(node: &Node, path: &str, mode: u32) {
    fs::set_permissions(node.path(path), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn owners_are_set_and_kept_directly_and_through_each_kind_of_copy() {
    for how in ["", "changes = 'commit'", "exec = 'isolated'"] {
        let node = Node::with_probe(&format!("{SRV}\n{how}"));
        let kept = file_of(&node, "srv/kept", 1234, 4321);
        let half = file_of(&node, "srv/half", 1234, 4321);
        let (named, dir) = (node.at("srv/named"), node.at("srv/dir"));
        let steps: &[&[&str]] = &[
            &["write-owned", &kept, "640", "", ""],
            &["write-owned", &half, "640", "", "daemon"],
            &["write-owned", &named, "640", "nobody", "daemon"],
            &["mkdir", &dir],
            &["chown", &dir, "daemon", "77"],
            &["chown", &dir, "daemon", "77"],
            &["symlink", "named", &node.at("srv/link")],
        ];
        node.deploy(probe(steps)).complete();
        let owners =
            ["kept", "half", "named", "dir", "link"].map(|one| owner(&node, &format!("srv/{one}")));
        assert_eq!(
            owners,
            [(1234, 4321), (1234, DAEMON), (NOBODY, DAEMON), (DAEMON, 77), (0, 0)],
            "{how}"
        );
        assert_eq!((node.read("srv/link"), node.mode("srv/kept")), ("owned".into(), 0o640));
        assert_eq!(node.path("srv").read_dir().unwrap().count(), 5);
    }
}

#[test]
fn an_isolated_hook_knows_the_users_that_it_has_added() {
    let node = Node::with_probe("exec = 'isolated'\nchanges = 'discard'");
    let steps: &[&[&str]] = &[
        &["run", "/usr/sbin/useradd", "--uid", "4567", "only-in-the-copy"],
        &["write-owned", "/etc/file", "600", "only-in-the-copy", ""],
        &["symlink", "../usr", "/etc/link"],
        &["run", "sh", "-c", "stat -c %u /etc/file; readlink /etc/link"],
    ];
    assert_eq!(node.deploy(probe(steps)).complete()["deploy_stdout"], "4567\n../usr\n");
    let beyond = probe(&[&["write-owned", "/etc/file", "600", "65536", ""]]);
    node.deploy(beyond).failed_with("there is no user");
}

#[test]
fn no_owner_changes_outside_the_hooks_own_files_in_its_grant() {
    let node = Node::with_probe(&format!("{SRV}\nread = ['{{root}}/outside']"));
    let (outside, linked) = (node.write("outside/file", ""), node.write("outside/linked", ""));
    let theirs = file_of(&node, "srv/theirs", DAEMON, DAEMON);
    fs::hard_link(linked, node.path("srv/twin")).unwrap();
    symlink(&outside, node.path("srv/link")).unwrap();
    symlink("../outside", node.path("srv/out")).unwrap();
    for (path, cause) in [
        (outside.as_str(), "refused: policy does not let the hook write"),
        (&node.at("srv/twin"), "other hard links"),
        (&node.at("srv/link"), "failed to set the owner"),
        (&node.at("srv/out/file"), "failed to set the owner"),
        (&node.at("srv/../outside/file"), "failed to set the owner"),
        (&node.at("srv"), "the operator's to set"),
        (&theirs, "belongs to another user"),
    ] {
        node.deploy(probe(&[&["chown", path, "nobody", ""]])).failed_with(cause);
    }
    let paths = ["outside/file", "outside/linked", "srv", "srv/theirs"];
    assert_eq!(paths.map(|path| owner(&node, path).0), [0, 0, 0, DAEMON]);
}

#[test]
fn a_hook_that_is_an_ordinary_user_gives_nothing_away() {
    let node = Node::with_probe(&format!("{SRV}\nuser = 'nobody'"));
    let (own, roots) = (file_of(&node, "srv/own", NOBODY, 4321), file_of(&node, "srv/roots", 0, 0));
    chown(node.path("srv"), Some(NOBODY), None).unwrap();
    for step in [
        &["chown", &own, "root", ""][..],
        &["chown", &own, "", "root"],
        &["chown", &own, "no-such-user", ""],
        &["write-owned", &own, "644", "root", ""],
        &["write-owned", &own, "644", "", "daemon"],
    ] {
        node.deploy(probe(&[step])).failed_with("cannot give a file to another");
    }
    node.deploy(probe(&[&["write-private", &own, ""], &["write-private", &roots, ""]])).complete();
    // It could have written its own file in place. It could not have made one of root's.
    assert_eq!(
        [owner(&node, "srv/own"), owner(&node, "srv/roots")],
        [(NOBODY, 4321), (NOBODY, NOBODY)]
    );

    let ungranted = Node::with_probe("");
    let in_config_dir = probe(&[&["write-owned", "file", "644", "root", ""]]);
    ungranted.deploy(in_config_dir).failed_with("cannot give a file to another");
}

#[test]
fn a_file_that_another_could_have_planted_does_not_get_the_secret() {
    for mode in [0o1777, 0o775] {
        let node = Node::with_probe(SRV);
        let planted = file_of(&node, "srv/secret", NOBODY, NOBODY);
        set_mode(&node, "srv", mode);
        node.deploy(probe(&[&["write-private", &planted, "sesame"]])).complete();
        assert_eq!(owner(&node, "srv/secret"), (0, 0), "{mode:o}");
    }
}

#[test]
fn a_link_takes_the_permissions_that_the_kernel_would_ask_for() {
    let node = Node::with_probe(&format!("{SRV}\nuser = 'nobody'"));
    node.write("srv/closed/.keep", "");
    set_mode(&node, "srv", 0o1777);
    symlink("old", node.path("srv/theirs")).unwrap();
    lchown(node.path("srv/theirs"), Some(DAEMON), None).unwrap();
    let link = |path: &str| node.deploy(probe(&[&["replace-link", "new", &node.at(path)]]));
    link("srv/closed/link").failed_with("Permission denied");
    link("srv/theirs").failed_with("belongs to another user");
    link("srv/own").complete();
    assert_eq!(owner(&node, "srv/own"), (NOBODY, NOBODY));
}
