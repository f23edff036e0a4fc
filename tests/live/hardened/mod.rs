//! Hardened images: noexec, a read-only /usr, umask 077, and a kernel that overstates its Landlock.

mod landlock;

use std::process::Command;

use crate::support::*;

/// Only /srv, which is empty, takes commits. The binary's directory keeps its options.
const HARDENING: &str = r#"
    mount --bind "${1%/*}" "${1%/*}"
    mount -t tmpfs -o mode=755,noexec none /srv
    mount -t tmpfs -o mode=755,ro none /usr/src
    for dir in /tmp /var /dev/shm "$PWD" "$(realpath var/lib/heatshield/compiled)"; do
        mount --rbind "$dir" "$dir"
        mount -o remount,bind,noexec "$dir"
    done
    mount --rbind /usr /usr
    mount -o remount,bind,ro /usr
    cd "$PWD"
    umask 077
    "$@""#;

/// The binary on such a machine, between two scripts.
fn hardened(node: &Node, first: &str, args: &[&str], then: &str) -> Command {
    let mut command = node.program("unshare");
    let lines = format!("{first}\n{HARDENING}\n{then}");
    command.args(["--mount", "sh", "-ec", &lines, "hardened", BINARY]).args(args);
    command
}

fn apply(node: &Node, list: &[Value], then: &str) -> Vec<Applied> {
    let file = node.write("metadata.json", json!(list).to_string());
    Ran::of(&mut hardened(node, "", &["apply", "--json", &file], then)).applied()
}

fn scripts_as(group: &str, lines: &str) -> String {
    format!("[hook.{group}]\nsource = 'builtin:script'\n{lines}\n")
}

#[test]
fn each_kind_of_hook_and_script_runs() {
    let policy = [
        "[hook.json-file]\nwrite = ['{root}/etc/app']\n".into(),
        scripts_as("host", "exec = 'host'"),
        scripts_as("confined", "exec = 'confined'\nwrite = ['{root}/srv/deep/own']"),
        scripts_as("viewless", "exec = 'confined'\nread = ['/proc']"),
        scripts_as("isolated", "exec = 'isolated'\nwrite = ['/srv']"),
        scripts_as("'student-*'", "exec = 'isolated'\nchanges = 'keep'"),
    ];
    let node = Node::with_policy(&policy.concat());
    node.write_program("var/lib/heat-config/hooks/native", "#!/bin/sh\necho '{\"ran\": true}'");
    let own_program = "for dir in /tmp $PWD; do cp /bin/true $dir/it; $dir/it; done";
    let in_bash = |group, lines: &str| {
        deployment(group, format!("#!/bin/bash -e\n{lines}\n[[ $- == *e* ]] && echo ran"))
    };
    let list = [
        in_bash("host", "test $(umask) = 0077"),
        in_bash(
            "confined",
            &format!("{own_program}; fallocate --posix -l 1M {}/a", node.at("srv/deep/own")),
        ),
        in_bash("viewless", "touch $PWD/a"),
        in_bash(
            "isolated",
            &format!("{own_program}; mkdir /srv/app; touch /srv/app/a; su -s /bin/true nobody"),
        ),
        in_bash("student-1", &format!("{own_program}; cp /bin/true /usr/bin/kept")),
        in_bash("student-1", "su -s /usr/bin/kept nobody"),
        deployment("json-file", json!({node.at("etc/app/a.json"): 1})),
        deployment("native", ""),
    ];
    let applied = apply(&node, &list, "stat -c %a /srv/app /srv/app/a >committed");
    for one in &applied[..6] {
        assert_eq!(one.complete()["deploy_stdout"], "ran\n");
    }
    assert_eq!(node.read("committed"), "755\n644\n");
    assert_eq!(node.read("etc/app/a.json"), "1");
    assert_eq!(applied[7].signal()["ran"], true);
    assert_eq!(["srv/deep", "var/lib/heatshield/work"].map(|dir| node.mode(dir)), [0o755, 0o711]);
}

#[test]
fn a_plan_and_a_workspace_without_an_image_work() {
    let student = scripts_as("'student-*'", "exec = 'isolated'\nchanges = 'keep'");
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}{student}"));
    let steps = ["mkdir /opt/new; cp /bin/true /opt/new/it", "su -s /opt/new/it nobody"];
    let planned = node.write("planned.json", json!(steps.map(script)).to_string());
    let said = Ran::of(&mut hardened(&node, "", &["plan", &planned], "")).ok();
    assert_contains(said, "2 would complete");

    let kept = json!(steps.map(|step| deployment("student-1", step)));
    let args = ["apply", "--json", &node.write("kept.json", kept.to_string())];
    let without_loop_devices = "mount --bind /dev/null /dev/loop-control";
    Ran::of(&mut hardened(&node, without_loop_devices, &args, "")).applied()[1].complete();
}

#[test]
fn the_agent_runs_parts_and_templates_that_are_scripts() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let (heat, job) = (MockHeat::serving(&node), script("echo ran"));
    heat.list(&[&job]);
    node.write_program("usr/libexec/os-refresh-config/configure.d/10-own", "#!/bin/sh\ntouch part");
    node.write_program("usr/libexec/os-apply-config/templates/etc/new/a", "#!/bin/sh\necho made");
    Ran::of(&mut hardened(&node, "", &["agent", "--once"], "")).ok();
    assert_eq!(heat.result_of(&job)["deploy_stdout"], "ran\n");
    assert_eq!((node.read("etc/new/a"), node.mode("etc/new")), ("made\n".into(), 0o700));
    assert!(node.path("part").exists());
}

#[test]
fn what_cannot_work_is_named_by_the_signal_and_by_doctor() {
    let isolated = scripts_as("isolated", "exec = 'isolated'\nwrite = ['/usr/src']");
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}{isolated}"));
    let compiled_hook = node.at("var/lib/heat-config/hooks/compiled");
    Ran::of(Command::new("install").args(["-D", "/bin/true", &compiled_hook])).ok();
    let list = [
        script("cp /bin/true ./it; ./it"),
        deployment("compiled", ""),
        deployment("isolated", "touch /usr/src/a"),
    ];
    for (one, cause) in list.into_iter().zip(["mounted noexec: /tmp", "mounted noexec", "ead-only"])
    {
        apply(&node, &[one], "")[0].failed_with(cause);
    }

    let said = Ran::of(&mut hardened(&node, "", &["doctor", "--offline"], "")).stdout;
    for finding in [
        "mounted noexec: /tmp, /var/tmp, /var/lib.",
        "/usr is mounted read-only",
        "isolated: it may write /usr/src, which is on a read-only file system",
        "compiled is no script, and its file system is mounted noexec",
    ] {
        assert_contains(&said, finding);
    }
}

#[test]
fn templates_and_parts_that_are_scripts_may_be_named_by_relative_paths() {
    let node = Node::new();
    node.run(&["links", &node.at("bin")]).ok();
    node.write("m.json", "{}");
    node.write_program("templates/etc/a", "#!/bin/sh\necho made");
    node.write_program("parts/configure.d/10-own", "#!/bin/sh\ntouch part");
    let then = "bin/os-apply-config -t ./templates -m m.json -o out
        OS_REFRESH_CONFIG_BASE_DIR=parts bin/os-refresh-config";
    Ran::of(&mut hardened(&node, "", &["--version"], then)).ok();
    assert_eq!(node.read("out/etc/a"), "made\n");
    assert!(node.path("part").exists());
}

#[test]
fn a_confined_hook_cannot_have_a_first_line_read_that_it_may_not_read() {
    let node = Node::with_probe("exec = 'confined'\nread = ['/proc']");
    let secret = node.write_program("secret", "#!/bin/echo sesame\n");
    let applied = apply(&node, &[probe(&[&["run", &secret]])], "");
    let said = applied[0].signal().to_string();
    assert_contains(&said, "failed to start");
    assert!(!said.contains("sesame"), "{said}");
}

#[test]
fn doctor_notices_a_binary_that_was_installed_under_umask_077() {
    let node = Node::new();
    Ran::of(node.program("install").args(["-m700", BINARY, "heatshield"])).ok();
    let said = Ran::of(node.program(node.path("heatshield")).args(["doctor", "--offline"])).ok();
    assert_contains(said, &format!("chmod 755 {}", node.at("heatshield")));
}
