//! The host's atomic write. `tests/live/authors/owners.rs` has what takes root.

use std::os::unix::fs::symlink;

use super::{Canary, assert_refused};
use crate::support::*;

#[test]
fn writers_in_one_directory_do_not_collide() {
    let shared = Node::new();
    shared.write("srv/.keep", "");
    let write = |name: &str| {
        let node = Node::with_probe(&format!("write = [{:?}]", shared.at("srv")));
        let (own, both) = (shared.at(&format!("srv/{name}")), shared.at("srv/both"));
        let round = [["write-often", &own, name, "5"], ["write-often", &both, name, "5"]];
        node.deploy(deployment("probe", json!(round.repeat(20)))).complete();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| write("first"));
        write("second");
    });
    assert_eq!([shared.read("srv/first"), shared.read("srv/second")], ["first", "second"]);
    assert!(["first", "second"].contains(&shared.read("srv/both").as_str()));
    assert_eq!(shared.path("srv").read_dir().unwrap().count(), 4);
}

#[test]
fn a_link_is_replaced_and_not_followed() {
    let node = Node::with_probe("write = ['{root}/srv']");
    let canary = Canary::new(&node, "outside");
    node.write("srv/.keep", "");
    symlink(&canary.file, node.path("srv/file")).unwrap();
    node.deploy(probe(&[&["write-owned", &node.at("srv/file"), "4666", "", ""]])).complete();
    assert_eq!((node.read("srv/file"), node.mode("srv/file")), ("owned".into(), 0o666));
    canary.assert_untouched();
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_no_draft() {
    let node = Node::with_probe("write = ['{root}/srv']");
    let (file, dir) = (node.write("srv/dir/file", "old"), node.at("srv/dir"));
    let cases = vec![
        (probe(&[&["write-owned", &file, "600", "no-such", ""]]), "no user \"no-such\" in /etc/"),
        (probe(&[&["write-owned", &file, "600", "", "4294967295"]]), "there is no group"),
        (probe(&[&["write-private", &dir, "x"]]), "Is a directory"),
    ];
    assert_refused(&node, cases);
    assert_eq!(node.read("srv/dir/file"), "old");
    assert_eq!(["srv", "srv/dir"].map(|dir| node.path(dir).read_dir().unwrap().count()), [1, 1]);
}

#[test]
fn a_file_may_be_larger_than_a_message_but_not_than_disk() {
    let node = Node::with_probe("disk = '70MiB'");
    node.deploy(probe(&[&["write-mebibytes", "large", "65"], &["remove", "large"]])).complete();
    assert_refused(
        &node,
        vec![(probe(&[&["write-mebibytes", "large", "71"]]), "disk = \"70MiB\"")],
    );
}
