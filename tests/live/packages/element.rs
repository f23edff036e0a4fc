//! The diskimage-builder element's steps, under that tool's own runner.

use std::process::Command;

use super::guest::Guest;
use super::{released, tool};
use crate::support::*;

/// As disk-image-create does: `extra-data.d` outside the image, then `install.d` inside.
fn build(guest: &Guest, package: &str, policy: &str) -> Ran {
    let hooks = guest.path("tmp/in_target.d");
    Ran::of(
        Command::new("cp").arg("-a").arg(repository("packaging/elements/heatshield")).arg(&hooks),
    )
    .ok();
    let mut copy_runner = Command::new("sh");
    copy_runner.args([
        "-c",
        r#"install "$0"/lib/*/site-packages/diskimage_builder/lib/dib-run-parts "$1""#,
    ]);
    Ran::of(copy_runner.arg(tool("diskimage-builder")).arg(&hooks)).ok();

    let mut outside = Command::new("bash");
    outside.arg(hooks.join("dib-run-parts")).arg(hooks.join("extra-data.d"));
    outside.env("TMP_HOOKS_PATH", &hooks).env("DIB_HEATSHIELD_PACKAGES", package);
    Ran::of(outside.env("DIB_HEATSHIELD_POLICY", guest.write("root/my policy.toml", policy))).ok();

    guest.sh(
        "cd /tmp/in_target.d; DIB_HEATSHIELD_GROUPS='script hiera' ./dib-run-parts $PWD/install.d",
    )
}

#[test]
fn the_element_leaves_an_enabled_agent_with_its_policy() {
    let debs = ["heatshield_", "heatshield-compat_"].map(|name| released(name, ".deb")).join(" ");
    for package in [debs, released("heatshield-", ".tar.gz")] {
        let guest = Guest::new();
        build(&guest, &package, "[hook.json-file]\nwrite = ['/etc/myapp']").ok();
        assert_eq!(guest.sh("systemctl is-enabled heatshield").ok(), "enabled\n");

        let write = deployment("json-file", json!({"/etc/myapp/a.json": 1}));
        let list = json!([deployment("script", "#!/bin/sh\nid -u"), write]);
        guest.write("root/list.json", list.to_string());
        let applied = guest.sh("heatshield apply --json /root/list.json").applied();
        assert_eq!(applied[0].complete()["deploy_stdout"], "0\n");
        assert_eq!(guest.read("etc/myapp/a.json"), "1");
    }
}

#[test]
fn bad_policy_fails_the_image_build() {
    let built =
        build(&Guest::new(), &released("heatshield_", ".deb"), "[hook.script]\nexce = 'host'");
    assert_ne!(built.code, 0);
    assert_contains(built.stderr, "/etc/heatshield/policy.toml, line 2");
}
