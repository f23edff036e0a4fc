//! The cache of machine code mends itself.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::component_starting_with;
use crate::support::*;

/// A node that has run the group `small` once, and the artifact that it compiled.
fn node_and_artifact() -> (Node, PathBuf) {
    let node = Node::with_own_cache();
    let source = node.write("small.wasm", component_starting_with("", ""));
    node.policy(&format!("{HOST_SCRIPTS}[hook.small]\nsource = '{source}'"));
    node.deploy(deployment("small", "")).complete();
    let cache = heatshield::files::list(&node.path("var/lib/heatshield/compiled")).unwrap();
    (node, cache[0].clone())
}

#[test]
fn damaged_machine_code_is_compiled_again() {
    let (node, artifact) = node_and_artifact();
    let whole = fs::read(&artifact).unwrap();
    let third = whole.len() / 3;
    let mut damaged = vec![Vec::new(), whole[..2 * third].into(), vec![0; whole.len()]];
    for start in [0, third, 2 * third] {
        let (mut zeroed, mut flipped) = (whole.clone(), whole.clone());
        zeroed[start..start + third].fill(0);
        flipped[start + third / 2] ^= 1;
        damaged.extend([zeroed, flipped]);
    }
    // Code that lacks its checksum cannot be trusted either.
    damaged.push(whole[..whole.len() - 4].into());
    for bytes in damaged {
        fs::write(&artifact, bytes).unwrap();
        node.deploy(deployment("small", "")).complete();
        assert!(fs::read(&artifact).unwrap() == whole);
    }

    fs::remove_file(&artifact).unwrap();
    fs::create_dir_all(artifact.join("in-the-way")).unwrap();
    node.deploy(deployment("small", "")).complete();
}

#[test]
fn whole_machine_code_is_kept() {
    let (node, artifact) = node_and_artifact();
    let inode = artifact.metadata().unwrap().ino();
    node.deploy(deployment("small", "")).complete();
    assert_eq!(artifact.metadata().unwrap().ino(), inode);
}

#[test]
fn damage_in_the_middle_of_a_pass_is_found() {
    let (node, artifact) = node_and_artifact();
    let whole = fs::read(&artifact).unwrap();
    let damage = script(&format!("printf x | dd of={artifact:?} bs=1 seek=2000 conv=notrunc"));
    let applied = node.apply(json!([deployment("small", ""), damage, deployment("small", "")]));
    applied.iter().for_each(|one| _ = one.complete());
    assert!(fs::read(&artifact).unwrap() == whole);
}
