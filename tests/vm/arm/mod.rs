//! The package for AArch64, installed on an emulated ARM kernel. `tests/run-arm` builds it.

use std::{env, fs};

use crate::support::*;

const WALLS: &str = r"
deployments:
  - id: walls
    name: walls
    group: script
    config: |
      #!/bin/sh
      grep Seccomp: /proc/self/status
      unshare --user true 2>&1
      echo new >/etc/made-in-a-copy
";

/// The first code block after the one that holds `text`, without the lines that differ between runs.
fn shown_after(text: &str, blocks_to_skip: usize) -> String {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let blocks = readme.split("```").skip(1).step_by(2);
    let block = blocks.skip_while(|block| !block.contains(text)).nth(1 + blocks_to_skip).unwrap();
    lasting_lines(block.split_once('\n').unwrap().1)
}

fn lasting_lines(text: &str) -> String {
    let differs = |line: &str| line.starts_with("  complete in") || line.starts_with("  compiling");
    let lines = text.lines().filter(|line| !differs(line));
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
#[ignore = "it needs the release build for AArch64: tests/run-arm"]
fn the_readmes_examples_run_on_arm_behind_both_walls() {
    let node = Node::with_own_cache();
    let package = env::var("HEATSHIELD_ARM_PACKAGE").expect("use tests/run-arm");
    node.write("job/heatshield.deb", fs::read(package).unwrap());
    for example in ["app.yaml", "hello.yaml", "hello-policy.toml"] {
        let path = format!("examples/{example}");
        node.write(&format!("job/{path}"), fs::read(repository(&path)).unwrap());
    }
    node.write("job/job", fs::read(repository("tests/vm/arm/job")).unwrap());
    node.write("job/walls.yaml", WALLS);
    let policy = "[hook.script]\nexec = 'isolated'\nwrite = ['/etc/made-in-a-copy']";
    node.write("job/walls.toml", policy);

    let mut boot = std::process::Command::new(repository("tests/vm/arm/boot"));
    let console = Ran::of(boot.arg(node.path("job"))).ok();
    assert!(node.path("job/out/finished").exists(), "{console}");
    let out = |name: &str| node.read(&format!("job/out/{name}"));

    for user in ["root", "nobody"] {
        let printed = lasting_lines(&out(&format!("hello-as-{user}")));
        assert_eq!(printed, shown_after("cargo run -- apply", 0));
        let audit: Value = serde_json::from_str(&out(&format!("audit-as-{user}"))).unwrap();
        assert_eq!(audit["landlock_abi"], 2, "{audit}");
    }
    // This takes the tracer, which reads the architecture's registers.
    assert_eq!(out("suggestion"), shown_after("--suggest-policy", 1));
    assert_contains(out("walls"), r"Seccomp:\t2");
    assert_contains(out("walls"), "unshare failed: Operation not permitted");
    assert_eq!(out("made-in-a-copy"), "new\n");
}
