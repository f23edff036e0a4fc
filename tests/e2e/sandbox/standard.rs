//! What every component has with no grant: a temporary directory and the time zones.

use std::path::Path;

use super::assert_refused;
use crate::support::*;

const ZONE: &str = "/usr/share/zoneinfo/Europe/Warsaw";

#[test]
fn each_run_has_a_temporary_directory_of_its_own() {
    for lines in ["", "write = ['{root}/srv']", "exec = 'confined'", "exec = 'host'"] {
        let node = Node::with_probe(lines);
        // The step fails if the file exists.
        let twice =
            node.apply(json!([probe(&[&["temporary", "a"]]), probe(&[&["temporary", "b"]])]));
        for applied in twice {
            assert!(!Path::new(applied.complete()["result"].as_str().unwrap()).exists());
        }
        assert_eq!(node.path("var/lib/heatshield/work").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_hooks_programs_find_its_temporary_files() {
    for lines in ["exec = 'confined'", "exec = 'host'"] {
        let shown =
            Node::with_probe(lines).deploy(probe(&[&["temporary", "a"], &["show-temporary"]]));
        assert_eq!(shown.complete()["deploy_stdout"], "a");
    }
}

#[test]
fn a_hook_has_the_path_of_its_programs_if_it_may_run_any() {
    assert!(Node::with_probe("").deploy(probe(&[&["env"]])).complete()["result"]["PATH"].is_null());
    for lines in ["exec = 'confined'", "exec = 'host'"] {
        let ran = Node::with_probe(lines).deploy(probe(&[&["run", "printenv", "PATH"], &["env"]]));
        assert_eq!(ran.complete()["result"]["PATH"], ran.text("deploy_stdout").trim_end());
    }
}

#[test]
fn temporary_files_count_towards_disk() {
    let node = Node::with_probe("disk = '4MiB'");
    assert_refused(&node, vec![(probe(&[&["forever", "temporary"]]), "disk = \"4MiB\"")]);
}

#[test]
fn time_zones_can_be_read_and_nothing_beside_them() {
    let size = std::fs::metadata(ZONE).expect("this test needs the package tzdata").len();
    for lines in ["", "exec = 'confined'"] {
        let node = Node::with_probe(lines);
        assert_eq!(node.deploy(probe(&[&["size", ZONE]])).complete()["result"], size);
        let steps: [&[&str]; 3] = [
            &["list", "/usr/share"],
            &["list", "/usr/share/zoneinfo/.."],
            // Were it allowed, it would still change nothing.
            &["mkdir", "/usr/share/zoneinfo/Europe"],
        ];
        assert_refused(&node, steps.map(|step| (probe(&[step]), "refused: policy")).into());
    }
}
