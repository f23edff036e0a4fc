//! Each deployment finds what the earlier ones left, and reports only what it did itself.

use super::*;

const FILES: &str =
    "mkdir -p /srv/dir/sub; echo old | tee /srv/dir/sub/a /srv/dir/b /srv/c /srv/d >/dev/null";

#[test]
fn later_deployments_find_what_earlier_ones_left() {
    let steps = [
        "echo new > c; rm d; rm -r dir; mkdir -m 750 dir; echo e > dir/e; chown 5:6 dir/e; ln -s c link",
        "cat link dir/e; ls . dir; stat -c '%a %u:%g' dir dir/e; rm dir/e; echo back > d",
        "ls -A dir; cat d; rmdir dir",
    ];
    let planned = plan(&Node::new(), FILES, json!(steps.map(step)));
    let first = [
        "modified /srv/c",
        "removed /srv/d",
        "modified /srv/dir",
        "removed /srv/dir/b",
        "added /srv/dir/e",
        "removed /srv/dir/sub",
        "removed /srv/dir/sub/a",
        "added /srv/link",
    ];
    assert_eq!(changes(&planned[0]), first);
    assert_eq!(printed(&planned[1]), "new\ne\n.:\nc\ndir\nlink\n\ndir:\ne\n750 0:0\n644 5:6\n");
    assert_eq!(changes(&planned[1]), ["added /srv/d", "removed /srv/dir/e"]);
    assert_eq!(printed(&planned[2]), "back\n");
    assert_eq!(changes(&planned[2]), ["removed /srv/dir"]);
}

#[test]
fn host_scripts_hand_on_scratch_and_it_is_no_change() {
    let name = uuid::Uuid::new_v4();
    let files = format!("/tmp/{name} /var/log/{name} relative");
    let steps = [script(&format!("echo x | tee {files}")), script(&format!("cat {files}"))];
    let planned = plan(&Node::new(), "", json!(steps));
    assert_eq!(planned[0].0["changes"], json!([]));
    assert_eq!(printed(&planned[1]), "x\nx\nx\n");
}

#[test]
fn the_plans_own_files_are_out_of_a_scripts_sight_and_reach() {
    let node = Node::new();
    std::fs::create_dir(node.path("disk")).unwrap();
    let setup = format!("mount --bind {} /var/tmp; touch /var/tmp/other", node.at("disk"));
    let steps = ["ls /var/tmp; rm -r /var/tmp/*; echo x > left", "ls /var/tmp; cat left"];
    let planned = plan(&node, &setup, json!(steps.map(step)));
    assert_eq!([printed(&planned[0]), printed(&planned[1])], ["other\n", "x\n"]);
}

#[test]
fn a_failed_host_script_leaves_its_changes_and_a_failed_commit_does_not() {
    let steps = json!([step("echo x > made; exit 3"), step("ls")]);
    for (node, left) in [(Node::new(), "made\n"), (isolated("write = ['/srv']"), "")] {
        let ran = run_plan(&node, "", steps.clone(), &["--json"]);
        let planned = ran.applied();
        assert_eq!((ran.code, &planned[0].signal()["deploy_status_code"]), (1, &json!(3)));
        assert_eq!(changes(&planned[0]), ["added /srv/made"]);
        assert_eq!(printed(&planned[1]), left);
    }
}

#[test]
fn a_later_group_reads_no_more_of_what_was_left_than_of_the_machine() {
    let tables =
        "[hook.narrow]\nsource = 'builtin:script'\nexec = 'isolated'\nread = ['/srv/given']";
    let left = step(
        "mkdir -m 700 closed given; echo sesame | tee closed/a secret given/b; chmod 600 secret; echo open > open",
    );
    let reader = step(
        "cat open given/b; cat secret || true; cat closed/a || true; chmod 644 secret || true",
    );
    let planned =
        plan(&Node::with_policy(tables), "", json!([left, reader.with("group", "narrow")]));
    assert_eq!(printed(&planned[1]), "open\nsesame\n");
}

#[test]
fn units_stay_as_the_plan_has_left_them() {
    let unit = "printf '[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=heatshield-test.target\\n' \
                > /etc/systemd/system/heatshield-test.service";
    let steps = json!([
        step(&format!("{unit}; systemctl daemon-reload; systemctl enable --now heatshield-test")),
        step(
            "systemctl is-active heatshield-test; systemctl is-enabled heatshield-test; service heatshield-test stop"
        ),
        step("systemctl is-active heatshield-test || echo $?"),
    ]);
    // The links are systemd's work, so they take no grant.
    let grants =
        "write = ['/etc/systemd/system/heatshield-test.service']\nservices = ['heatshield-test']";
    for node in [Node::new(), isolated(grants)] {
        let planned = plan(&node, "", steps.clone());
        let unit = "heatshield-test.service";
        let calls = json!([
            {"unit": "", "action": "daemon-reload"},
            {"unit": unit, "action": "enable"},
            {"unit": unit, "action": "start"},
        ]);
        assert_eq!(planned[0].0["services"], calls);
        let link = format!("added /etc/systemd/system/heatshield-test.target.wants/{unit}");
        assert!(changes(&planned[0]).contains(&link), "{planned:?}");
        assert_eq!(printed(&planned[1]), "active\nenabled\n");
        assert_eq!(printed(&planned[2]), "inactive\n3\n");
    }
}
