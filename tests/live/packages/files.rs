//! The released files, each read by the tool that it is for.

use std::process::Command;

use heatshield::model::Digest;

use super::guest::Guest;
use super::{DIST, VERSION, released};
use crate::support::*;

/// A root that holds the tarball's files and nothing else.
fn unpacked() -> Node {
    let node = Node::with_own_cache();
    let tarball = released("heatshield-", ".tar.gz");
    Ran::of(node.program("tar").args(["-xf", &tarball, "--strip-components=1"])).ok();
    node
}

#[test]
fn the_checksums_cover_every_file() {
    let checked = Ran::of(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(&*DIST));
    assert_eq!(checked.ok().lines().count() + 1, heatshield::files::list(&DIST).unwrap().len());
}

#[test]
#[ignore = "it needs the release build: tests/run-release"]
fn the_binary_is_small() {
    let size = unpacked().path("bin/heatshield").metadata().unwrap().len();
    assert!(size < 30_000_000, "the binary has grown to {size} bytes");
}

#[test]
fn the_sbom_describes_the_binary() {
    let binary = std::fs::read(unpacked().path("bin/heatshield")).unwrap();
    let sbom = std::fs::read(released("heatshield-", ".cdx.json")).unwrap();
    let sbom: Value = serde_json::from_slice(&sbom).unwrap();
    let digest = Digest::of(&binary).to_string();
    assert_eq!(sbom["metadata"]["component"]["hashes"][0]["content"], digest);
    let lists = |name| sbom["components"].as_array().unwrap().iter().any(|one| one["name"] == name);
    assert!(["wasmtime", "glibc", "hook-script"].into_iter().all(lists));
    assert!(!["tiny_http", "wit-bindgen-go"].into_iter().any(lists));
}

#[test]
fn man_pages_and_completions_know_the_commands() {
    let node = unpacked();
    let page = Ran::of(node.program("man").args(["-M", "share/man", "heatshield-hook-enable"]));
    assert_contains(page.ok(), "--yes");
    let complete = "source share/bash-completion/completions/heatshield
        COMP_WORDS=(heatshield doc) COMP_CWORD=1; _heatshield heatshield doc heatshield; echo $COMPREPLY";
    assert_eq!(Ran::of(node.program("bash").args(["-c", complete])).ok(), "doctor\n");
}

#[test]
#[ignore = "it needs the release build: tests/run-release"]
fn the_rpm_installs_into_an_empty_root_and_needs_nothing_there() {
    let rpms = ["heatshield-", "heatshield-compat-"].map(|name| released(name, ".rpm"));
    let node = Node::with_own_cache();
    let rpm =
        |args: &[&str]| Ran::of(node.program("rpm").args(["--root", &node.at("")]).args(args));
    assert_contains(rpm(&["-qip", &rpms[0]]).ok(), &format!("Version     : {VERSION}"));
    assert_contains(rpm(&["-qp", "--conflicts", &rpms[1]]).ok(), "os-collect-config");

    rpm(&["--install", "--nodeps", &rpms[0], &rpms[1]]).ok();
    for program in ["heatshield", "os-apply-config"] {
        let shown = Ran::of(node.program("chroot").args([
            ".",
            &format!("/usr/bin/{program}"),
            "--version",
        ]));
        assert_contains(shown.ok(), VERSION);
    }
}

#[test]
fn the_first_release_does_not_satisfy_the_compat_package() {
    let output = |program: &str, args: &[&str]| Ran::of(Command::new(program).args(args)).ok();
    output("dpkg", &["--compare-versions", VERSION, "gt", "0.1.0"]);
    let [deb, rpm] = [("heatshield-compat_", ".deb"), ("heatshield-compat-", ".rpm")]
        .map(|(start, end)| released(start, end));
    let needs = output("dpkg-deb", &["--field", &deb, "Depends"]);
    assert_contains(needs, &format!("heatshield (>= {VERSION})"));
    assert_contains(
        output("rpm", &["-qp", "--requires", &rpm]),
        &format!("heatshield >= {VERSION}"),
    );
}

#[test]
fn the_rpm_sets_up_the_service_where_there_is_a_system() {
    let guest = Guest::new();
    let package = released("heatshield-", ".rpm");
    let rpm = |args: &[&str]| {
        let mut rpm = guest.program("unshare");
        rpm.args(["--net", "--pid", "--fork", &format!("--mount-proc={}", guest.at("proc"))]);
        Ran::of(rpm.args(["rpm", "--nodeps", "--root", &guest.at("")]).args(args)).ok()
    };
    let link = guest.path("etc/systemd/system/multi-user.target.wants/heatshield.service");
    rpm(&["--install", &package]);
    rpm(&["--reinstall", &package]);
    assert!(link.is_symlink());
    guest.sh("id heatshield && ls /var/lib/heatshield/compiled/*.cwasm").ok();
    rpm(&["--erase", "heatshield"]);
    assert!(!link.is_symlink());
}

#[test]
#[ignore = "it needs the release build: tests/run-release"]
fn the_static_binary_resolves_names_whatever_nsswitch_lists() {
    let guest = Guest::new();
    guest.take(&unpacked().at("bin/heatshield"));
    guest.write("etc/hosts", "127.0.0.1 in-hosts.test\n");
    guest.write("etc/resolv.conf", "nameserver 127.0.0.1\n");
    let fedora = "files myhostname resolve [!UNAVAIL=return] dns";
    for services in [fedora, "myhostname resolve"] {
        guest.write("etc/nsswitch.conf", format!("hosts: {services}\n"));
        for (name, outcome) in [
            ("in-hosts.test", "Connection refused"),
            ("in-dns.test", "Connection refused"),
            ("nowhere.test", "no address"),
        ] {
            let settings = format!(
                "[DEFAULT]\ncollectors = request\n[request]\nmetadata_url = http://{name}:1/\n"
            );
            guest.write("etc/os-collect-config.conf", settings);
            let shown = guest.sh(
                "dnsmasq --no-resolv --no-hosts --local=/test/ --host-record=in-dns.test,127.0.0.1
                 /root/heatshield doctor",
            );
            assert_contains(shown.stdout + &shown.stderr, outcome);
        }
    }
}
