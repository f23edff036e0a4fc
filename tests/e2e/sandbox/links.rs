//! A hook's symbolic links lead only to where it could write anyway.

use std::os::unix::fs::symlink;

use super::{Canary, assert_refused};
use crate::support::*;

const GRANTS: &str = "write = ['{root}/srv', '{root}/more']\nread = ['{root}/outside']";

fn target_of(node: &Node, link: &str) -> String {
    node.path(link).read_link().unwrap().to_str().unwrap().into()
}

#[test]
fn a_link_is_made_read_through_and_replaced() {
    let node = Node::with_probe(GRANTS);
    node.write("srv/releases/1/version", "one");
    let (link, elsewhere) = (node.at("srv/current"), node.at("more/2"));
    let made = probe(&[&["symlink", "releases/1", &link], &["read", &format!("{link}/version")]]);
    assert_eq!(node.deploy(made).complete()["result"], "one");

    node.deploy(probe(&[&["symlink", "releases/2", &link]])).failed_with("exists");
    assert_eq!(target_of(&node, "srv/current"), "releases/1");
    node.deploy(probe(&[&["replace-link", &elsewhere, &link]])).complete();
    assert_eq!(target_of(&node, "srv/current"), elsewhere);
    assert_eq!(node.path("srv").read_dir().unwrap().count(), 2);

    let file = node.at("srv/releases/1/version");
    node.deploy(probe(&[&["replace-link", "other", &file]])).failed_with("remove it first");
    let endless = "a/../".repeat(1000) + "other";
    node.deploy(probe(&[&["replace-link", &endless, &link]])).failed_with("File name too long");
    assert_eq!(node.read("srv/releases/1/version"), "one");
}

#[test]
fn a_link_that_climbs_stays_inside_when_its_directory_is_moved() {
    let node = Node::with_probe(GRANTS);
    node.write("srv/a/b/.keep", "");
    let steps: &[&[&str]] = &[
        &["symlink", "../../outside", &node.at("srv/a/b/link")],
        &["rename", &node.at("srv/a/b"), &node.at("srv/b")],
    ];
    node.deploy(probe(steps)).complete();
    assert_eq!(target_of(&node, "srv/b/link"), node.at("srv/outside"));
}

#[test]
fn no_link_leads_out_of_write_or_is_made_outside_it() {
    let node = Node::with_probe(GRANTS);
    let canary = Canary::new(&node, "outside");
    node.write("srv/file", "");
    symlink(&canary.dir, node.path("srv/operators")).unwrap();
    let (link, file) = (node.at("srv/link"), node.at("srv/file"));
    let mut cases = Vec::new();
    for verb in ["symlink", "replace-link"] {
        for (target, path) in [
            (canary.file.as_str(), link.as_str()),
            ("../outside/canary", &link),
            ("file/../../outside", &link),
            ("operators/canary", &link),
            (&node.at("srv/../outside"), &link),
            (&file, &node.at("outside/new")),
            (&file, &node.at("srv/operators/new")),
            (&file, &node.at("srv/../outside/new")),
            (&file, "in-the-config-dir"),
        ] {
            cases.push((probe(&[&[verb, target, path]]), "refused: policy does not let the hook"));
        }
    }
    assert_refused(&node, cases);
    canary.assert_untouched();
    assert_eq!(node.path("srv").read_dir().unwrap().count(), 2);
}

#[test]
fn tenant_code_makes_no_link() {
    let node = Node::with_probe(&format!("{GRANTS}\nexec = 'confined'"));
    let link = probe(&[&["replace-link", "file", &node.at("srv/link")]]);
    assert_refused(&node, vec![(link, "tenant code makes none")]);
    assert_eq!(node.path("srv").read_dir().unwrap().count(), 0);
}
