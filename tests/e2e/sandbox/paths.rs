use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::{Canary, assert_refused};
use crate::support::*;

const CONFIG_DIR: &str = "var/lib/heat-config/heat-config-probe";

#[test]
fn with_no_policy_a_hook_has_its_config_dir() {
    let node = Node::with_probe("");
    let steps: &[&[&str]] = &[
        &["mkdir", "sub"],
        &["write", "sub/a", "mine"],
        &["rename", "sub/a", "b"],
        &["chmod", "b", "4750"],
        &["read", "b"],
    ];
    assert_eq!(node.deploy(probe(steps)).complete()["result"], "mine");
    assert_eq!(
        [CONFIG_DIR, &format!("{CONFIG_DIR}/b")].map(|path| node.mode(path)),
        [0o700, 0o750]
    );
}

#[test]
fn a_hook_keeps_its_files_when_a_grant_changes_its_user() {
    let node = Node::with_probe("");
    for lines in ["", "read = ['{root}/etc']", ""] {
        node.write("etc/heatshield/policy.d/more.toml", format!("[hook.probe]\n{lines}"));
        node.deploy(probe(&[&["write", "note", "x"], &["chmod", "note", "600"]])).complete();
    }
}

#[test]
fn a_new_mode_leaves_setgid_and_sticky_to_a_directory_and_not_to_a_file() {
    let node = Node::with_probe("write = ['{root}/srv']");
    let paths = [node.write("srv/shared/file", ""), node.at("srv/shared")];
    let modes = paths.map(|path| {
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o7777)).unwrap();
        node.deploy(probe(&[&["chmod", &path, "750"]])).complete();
        std::fs::metadata(path).unwrap().mode() & 0o7777
    });
    assert_eq!(modes, [0o750, 0o3750]);
}

#[test]
fn no_path_leads_out_of_the_config_dir() {
    let node = Node::with_probe("");
    let canary = Canary::new(&node, "outside");
    node.deploy(script("true")).complete();
    node.deploy(probe(&[&["write", "mine", "x"]])).complete();
    let inside = |name: &str| node.path(&format!("{CONFIG_DIR}/{name}"));
    symlink(&canary.dir, inside("absolute")).unwrap();
    symlink("../../../../outside", inside("relative")).unwrap();
    symlink("../../../../outside/canary", inside("file")).unwrap();

    let mut cases = Vec::new();
    for dir in [&canary.dir, "../../../../outside", "absolute", "relative"] {
        let (file, new) = (format!("{dir}/canary"), format!("{dir}/new"));
        let steps: [&[&str]; 10] = [
            &["read", &file],
            &["write", &file, "x"],
            &["write", &new, "x"],
            &["mkdir", &new],
            &["remove", &file],
            &["list", dir],
            &["list", &format!("{dir}/")],
            &["link", &file, "copy"],
            &["rename", "mine", &new],
            &["rename", &file, "taken"],
        ];
        cases.extend(steps.map(|step| (probe(&[step]), "refused: policy does not let the hook")));
        cases.push((probe(&[&["chmod", &file, "600"]]), "failed to set the mode"));
        cases.push((probe(&[&["write-private", &new, "x"]]), "failed to write"));
    }
    let (state, other) = (
        node.at("var/lib/heat-config/deployed"),
        node.at("var/lib/heat-config/heat-config-script"),
    );
    for step in [
        &["read", "file"][..],
        &["truncate", "file"],
        &["list", &state],
        &["list", &other],
        &["list", "/"],
        &["symlink", "mine", "link"],
    ] {
        cases.push((probe(&[step]), "refused: policy does not let the hook"));
    }
    cases.push((probe(&[&["read", "file/"]]), "os error"));
    cases.push((probe(&[&["chmod", "file", "600"]]), "failed to set the mode"));
    cases.push((probe(&[&["chmod", ".", "777"]]), "the operator's to set"));
    assert_refused(&node, cases);
    canary.assert_untouched();
}

#[test]
fn a_hard_link_cannot_change_a_mode_outside() {
    let node = Node::with_probe("write = ['{root}/granted']");
    let canary = Canary::new(&node, "outside");
    node.write("granted/.keep", "");
    std::fs::hard_link(&canary.file, node.path("granted/twin")).unwrap();
    assert_refused(
        &node,
        vec![(probe(&[&["chmod", &node.at("granted/twin"), "600"]]), "other hard links")],
    );
    canary.assert_untouched();
}

#[test]
fn a_read_grant_changes_nothing() {
    let node = Node::with_probe("read = ['{root}/shown']");
    let canary = Canary::new(&node, "shown");
    let (file, new) = (canary.file.as_str(), node.at("shown/new"));
    assert_eq!(
        node.deploy(probe(&[&["write", "mine", ""], &["read", file]])).complete()["result"],
        "tweet"
    );
    let steps: [&[&str]; 8] = [
        &["truncate", file],
        &["write", file, "x"],
        &["remove", file],
        &["link", file, "twin"],
        &["rename", file, "taken"],
        &["rename", "mine", &new],
        &["mkdir", &new],
        &["chmod", file, "600"],
    ];
    assert_refused(&node, steps.map(|step| (probe(&[step]), "[hook.probe]\nwrite = [")).into());
    canary.assert_untouched();
}

#[test]
fn a_granted_file_does_not_show_its_neighbours() {
    let node = Node::with_probe("read = ['{root}/outside/shown']");
    let (canary, shown) = (Canary::new(&node, "outside"), node.write("outside/shown", "visible"));
    assert_eq!(node.deploy(probe(&[&["read", &shown]])).complete()["result"], "visible");
    assert_refused(&node, vec![(probe(&[&["read", &canary.file]]), "does not let the hook read")]);
}

#[test]
fn the_lines_that_a_refusal_prints_allow_it() {
    let asks: [fn(&Node) -> Value; 5] = [
        |_| script("true"),
        |node| deployment("json-file", json!({node.at("etc/app/a.json"): 1})),
        |_| deployment("hiera", json!({"datafiles": {"a": {}}})),
        |_| deployment("hiera", json!({"hierarchy": ["a"], "datafiles": {"a": {}}})),
        |node| probe(&[&["read", &node.write("etc/info", "x")]]),
    ];
    for ask in asks {
        let node = Node::with_probe("");
        node.policy(&node.read("etc/heatshield/policy.toml").replace(HOST_SCRIPTS, ""));
        let mut applied = node.deploy(ask(&node));
        applied.failed_with("To allow it, put this in");
        for attempt in 0..2 {
            if let Some((_, lines)) = applied.text("deploy_stderr").rsplit_once("policy.toml:\n") {
                node.write(&format!("etc/heatshield/policy.d/{attempt}.toml"), lines);
                applied = node.deploy(ask(&node));
            }
        }
        applied.complete();
    }
}

#[test]
fn an_output_must_be_a_small_regular_file() {
    let node = Node::with_policy("[hook.script]\nexec = 'confined'\ndisk = '100GiB'");
    let canary = Canary::new(&node, "outside");
    let leaving = |command: &str| script(&format!("{command} $heat_outputs_path.result"));
    let cases = vec![
        (leaving(&format!("ln -s {}", canary.file)), "is not a regular file"),
        (leaving("mkfifo"), "is not a regular file"),
        (leaving("mkdir"), "is not a regular file"),
        (leaving("truncate -s 16G"), "the limit for an output is 8 MiB"),
    ];
    assert_refused(&node, cases);
}

#[test]
fn fault_17_names_never_become_paths() {
    let node = Node::with_policy(&format!(
        "{HOST_SCRIPTS}[hook.puppet]\nexec = 'host'\n[hook.hiera]\nwrite = ['{{root}}/']"
    ));
    let canary = Canary::new(&node, "outside");
    let mut cases = Vec::new();
    for name in ["../../../../outside/new", "a\0b"] {
        let by_name = deployment("puppet", "").with("options", json!({"enable_hiera": true}));
        cases.extend([
            (script("true").with("id", name), "is unusable: an id is"),
            (script("true").with("group", name), "is unusable: a group is"),
            (script("true").with("outputs", json!([{"name": name}])), "cannot be a file name"),
            (by_name.with("name", name), "cannot be a file name"),
            (deployment("hiera", json!({"datafiles": {name: {}}})), "cannot be a file name"),
        ]);
    }
    cases.push((script("true").with("id", "other.notify"), "is unusable"));
    assert_refused(&node, cases);
    canary.assert_untouched();
}
