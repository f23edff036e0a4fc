//! `--suggest-policy`.

use super::*;

const CHECKED: &str = "# Checked: ";

#[track_caller]
fn suggest(node: &Node, setup: &str, deployments: Value) -> String {
    run_plan(node, setup, deployments, &["--suggest-policy"]).ok()
}

#[test]
fn the_real_run_under_the_suggestion_does_what_was_planned() {
    let node = Node::new();
    let (srv, scratch) = (node.at("srv"), node.at("handed-on"));
    node.write("srv/conf", "old\n");
    node.write("srv/untouched", "");
    let steps = json!([
        script(&format!(
            "set -e; sed -i s/old/new/ {srv}/conf; mkdir -p {srv}/new/deep; echo 1 > {scratch}"
        )),
        script(&format!(
            "set -e; cat {scratch} {srv}/conf > {srv}/new/deep/both; chmod 4755 {srv}/new/deep/both"
        )),
    ]);
    let policy = suggest(&node, "", steps.clone());
    let table = "[hook.script]\nexec = \"isolated\"\n\
                 write = [\"{root}/handed-on\", \"{root}/srv/conf\", \"{root}/srv/new\"]\n\
                 privileged_files = true\n";
    assert!(policy.starts_with(CHECKED) && policy.ends_with(table), "{policy}");

    node.policy(&policy);
    node.apply(steps).iter().for_each(|applied| _ = applied.complete());
    assert_eq!(node.read("srv/new/deep/both"), "1\nnew\n");
}

#[test]
fn files_that_only_root_reads_are_granted_even_if_the_script_would_go_on_without() {
    let setup = "cd /srv; mkdir -m 700 closed; touch secret unused public closed/a closed/b; chmod 600 secret unused";
    let lines = "cat secret public > out || true; test -e closed/a || true; ls -l unused; su -s /bin/true nobody";
    let policy = suggest(&Node::new(), setup, step(lines));
    assert_contains(
        &policy,
        "read = [\"/srv/closed/a\", \"/srv/secret\"]\nwrite = [\"/srv/out\"]\n",
    );
    assert!(policy.starts_with(CHECKED), "{policy}");
}

#[test]
fn a_file_that_is_there_only_at_a_checkpoint_is_granted_too() {
    let lines = "touch download kept; systemctl restart app; rm download";
    let without = isolated("write = ['/srv/kept']\nservices = ['app']");
    plan(&without, "", step(lines))[0].failed_with("\"/srv/download\"");
    let policy = suggest(&Node::new(), "", step(lines));
    assert_contains(&policy, "write = [\"/srv/download\", \"/srv/kept\"]\n");
    assert!(policy.starts_with(CHECKED), "{policy}");
}

#[test]
fn what_a_unit_may_need_in_run_and_the_logs_is_granted() {
    let log = format!("/var/log/heatshield-{}", std::process::id());
    let steps = json!([
        step(&format!("mkdir /run/app; touch {log} /tmp/heatshield-junk")),
        step("mkdir -p /run/app; systemctl start app"),
    ]);
    // A ramfs cannot be idmapped, like a tmpfs before Linux 6.3.
    for kind in ["tmpfs", "ramfs"] {
        let policy = suggest(&Node::new(), &format!("mount -t {kind} none /run"), steps.clone());
        assert_contains(&policy, &format!("write = [\"/run/app\", \"{log}\"]\n"));
        assert!(policy.starts_with(CHECKED), "{policy}");
    }
}

#[test]
fn scratch_is_granted_only_where_a_later_deployment_uses_it() {
    let name = format!("/tmp/heatshield-{}", std::process::id());
    let steps = json!([
        step(&format!("touch {name}-used {name}-unused")),
        step(&format!("cat {name}-used"))
    ]);
    assert_contains(suggest(&Node::new(), "", steps), &format!("write = [\"{name}-used\"]\n"));
}

#[test]
fn names_that_differ_and_renames_between_grants_get_their_directory() {
    let setup = "mkdir -p /srv/random /srv/app/a /srv/app/b";
    let policy = suggest(&Node::new(), setup, step("mktemp random/XXXXXXXX"));
    assert!(
        policy.starts_with(CHECKED) && policy.ends_with("write = [\"/srv/random\"]\n"),
        "{policy}"
    );

    let rename = "chmod 700 app/a app/b; touch app/a/x; python3 -c 'import os; os.rename(\"app/a/x\", \"app/b/x\")'";
    let policy = suggest(&Node::new(), setup, step(rename));
    assert!(
        policy.starts_with(CHECKED) && policy.ends_with("write = [\"/srv/app\"]\n"),
        "{policy}"
    );
}

#[test]
fn a_table_that_grants_too_little_is_replaced_and_keeps_its_other_keys() {
    let node = isolated("write = ['/srv/unused']\ntimeout = '5m'");
    let policy = suggest(&node, "", step("touch made; systemctl restart app"));
    let table = "write = [\"/srv/made\"]\nservices = [\"app.service\"]\ntimeout = \"5m\"\n";
    assert!(policy.ends_with(table), "{policy}");
}

#[test]
fn a_component_that_asks_for_everything_gets_a_directory_and_never_the_root() {
    let writing = |path: &str| deployment("json-file", json!({path: 1}));
    let policy = suggest(&Node::new(), "mkdir /srv/dir", writing("/srv/dir/a.json"));
    assert!(policy.ends_with("[hook.json-file]\nwrite = [\"/srv/dir\"]\n"), "{policy}");

    let ran =
        run_plan(&Node::new(), "", writing("/heatshield-planned.json"), &["--suggest-policy"]);
    assert!(ran.code == 1 && ran.stdout.ends_with("[hook.json-file]\n"), "{ran:?}");
    assert_contains(&ran.stdout, "unverified");
    assert_contains(&ran.stdout, "a change of /heatshield-planned.json");
}

#[test]
fn host_is_suggested_only_where_nothing_else_will_do_and_a_comment_says_why() {
    let policy = suggest(&Node::new(), "", step("mount -t tmpfs none /srv"));
    assert_contains(
        &policy,
        "# Only exec = \"host\" will do, because of:\n#   - mount: none on /srv\n",
    );
    assert!(policy.contains("unverified") && policy.ends_with("\nexec = \"host\"\n"), "{policy}");

    let policy = suggest(&Node::new(), "", step("mount -t tmpfs none /srv || true"));
    assert_contains(&policy, "Only exec = \"host\" allows them:\n#   - mount: none on /srv\n");
    assert!(
        policy.contains("unverified") && policy.ends_with("\nexec = \"isolated\"\n"),
        "{policy}"
    );
}

#[test]
fn an_origin_is_granted_and_verified_only_if_it_was_reached() {
    let server = Listener::new();
    let fetch = step(&format!("curl -s {} > page || true", server.url));
    let line = format!("http = [{:?}]\n", server.url);
    let policy = suggest(&Node::new(), "", fetch.clone());
    assert!(policy.contains("unverified") && policy.ends_with(&line), "{policy}");
    let policy =
        run_plan(&Node::new(), "", fetch, &["--suggest-policy", "--allow-http", &server.url]).ok();
    assert!(policy.starts_with(CHECKED) && policy.ends_with(&line), "{policy}");
}

#[test]
fn other_paths_or_contents_are_excused_only_if_they_are_chance() {
    let setup = "export HEAT_MODE=a; mkdir /srv/app";
    for (lines, doubt) in [
        ("echo $HEAT_MODE > app/conf", "leaves another content, mode or owner at /srv/app/conf"),
        ("mkdir new; touch new/x$HEAT_MODE", "does not change /srv/new/xa"),
    ] {
        let policy = suggest(&Node::new(), setup, step(lines));
        assert!(policy.contains(doubt), "{policy}");
    }
    let policy = suggest(&Node::new(), setup, step("head -c 16 /dev/urandom > app/key"));
    assert!(policy.starts_with(CHECKED), "{policy}");
}

#[test]
fn a_test_of_permissions_and_a_link_in_a_closed_directory_get_their_grants() {
    let setup = "cd /srv; mkdir -m 700 closed; touch key; chmod 600 key; echo x > open; ln -s ../open closed/link";
    let lines = "if [ -r key ]; then cat closed/link; fi > out || true";
    let policy = suggest(&Node::new(), setup, step(lines));
    assert_contains(&policy, "read = [\"/srv/closed/link\", \"/srv/key\"]\n");
    assert!(policy.starts_with(CHECKED), "{policy}");
}

#[test]
fn the_check_never_opens_heats_credentials() {
    let (node, server) = (Node::new(), Listener::new());
    let settings = node.write("etc/os-collect-config.conf", "sesame");
    let lines = format!("echo >> {settings}; curl -s --data-binary @{settings} {}", server.url);
    let flags = ["--suggest-policy", "--allow-http", &server.url];
    assert_contains(run_plan(&node, "", step(&lines), &flags).stdout, "a change of ");
    let bodies = Vec::from_iter(server.received().into_iter().map(|request| request.body));
    assert!(bodies.len() > 1 && bodies.iter().all(|body| body == b"\n"), "{bodies:?}");
}

#[test]
fn scratch_that_would_be_lost_is_named_and_a_full_disk_is_an_error() {
    let (node, lines) = (Node::new(), step("mkdir /run/heatshield-test"));
    let policy = suggest(&node, "", lines.clone());
    assert_contains(policy, "unless `write` names them:\n#   - /run/heatshield-test\n");
    assert_eq!(run_plan(&node, "exec > /dev/full", lines, &["--suggest-policy"]).code, 2);
}

#[test]
fn a_patterns_table_is_kept_and_given_once() {
    let table = "[hook.\"s-*\"]\nexec = \"isolated\"\nsource = \"builtin:script\"\n\
                 write = [\"/srv/{group}\"]\n";
    let steps = ["s-1", "s-2"].map(|group| step(&format!("touch {group}/a")).with("group", group));
    let policy = suggest(&Node::with_policy(table), "mkdir /srv/s-1 /srv/s-2", steps.into());
    assert!(policy.starts_with(CHECKED) && policy.ends_with(table), "{policy}");
    assert_eq!(policy.matches("[hook.").count(), 1, "{policy}");
}
