//! heatshield as people get it from source.

use super::{cargo, in_checkout, target_dir, tool};
use crate::support::*;

#[test]
fn licences_and_sources_pass_cargo_deny() {
    let mut deny = in_checkout(tool("bin/cargo-deny").to_str().unwrap());
    Ran::of(deny.args(["--locked", "check", "licenses", "sources", "bans"])).ok();
}

/// It installs the last commit. `--debug` and the shared build directory spare a second build of wasmtime.
#[test]
fn cargo_install_from_git_runs_the_example_in_the_readme() {
    let node = Node::new();
    Ran::of(node.program("git").args(["clone", "--quiet"]).arg(repository("")).arg("clone")).ok();
    let mut install = cargo();
    install.args(["install", "--locked", "--debug", "heatshield", "--git"]);
    install.arg(format!("file://{}", repository("").display())).args(["--root", &node.at("usr")]);
    install.args(["--target-dir", &node.at("target")]).env("CARGO_BUILD_BUILD_DIR", target_dir());
    Ran::of(install.current_dir(node.root())).ok();

    let readme = node.read("clone/README.md");
    let (_, rest) = readme.split_once("```sh\n").expect("the README has no example");
    let example = rest.split("```").next().unwrap().replace("cargo run -- ", "heatshield ");
    let mut shell = node.program("sh");
    shell.args(["-ec", &example]).current_dir(node.path("clone"));
    assert_contains(
        Ran::of(shell.env("PATH", node.at("usr/bin") + ":/usr/bin:/bin")).ok(),
        "complete",
    );
}
