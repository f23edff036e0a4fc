//! What systemd makes for a unit that a plan starts.

use super::*;

const MAKERS: &str = "
printf '[Service]\\nUser=nobody\\nStateDirectory=hs-reset' > /etc/systemd/system/hs-a@.service
mkdir /etc/systemd/system/hs-a@.service.d
cat > /etc/systemd/system/hs-a@.service.d/more.conf <<'UNIT'
[Service]
StateDirectory=
StateDirectory=hs/%i \\
  # a comment
  'hs two'
StateDirectoryMode=0750
CacheDirectory=hs
LogsDirectory=hs
ConfigurationDirectory=hs
RuntimeDirectory=hs
StandardOutput=append:/srv/%p.out
StandardError=append:/var/log/hs.err
BindReadOnlyPaths=/dev/log:/srv/jail/dev/log -/absent:/srv/absent /usr:/srv/usr
UNIT
printf '[Timer]\\r\\nPersistent = true\\r\\n' > /etc/systemd/system/hs-a.timer
umask 077
systemctl start hs-a@one hs-a.timer";
const GRANTS: &str = "write = ['/etc/systemd/system']\nservices = ['hs']";

/// A unit with these settings, and its start.
fn started(settings: &str) -> String {
    let file = "/etc/systemd/system/hs.service";
    format!("cat > {file} <<UNIT\n[Service]\n{settings}\nUNIT\nsystemctl start hs\n")
}

/// The changes, but for the units' own files and the directories that some machines have already.
fn added(planned: &Applied) -> Vec<String> {
    planned.complete();
    let all = changes(planned).into_iter().map(|line| line.replace("added ", ""));
    let is_common = |path: &str| path.ends_with("/timers") || path.ends_with("/private");
    all.filter(|path| !path.contains("/etc/systemd") && !is_common(path)).collect()
}

#[test]
fn a_units_directories_outputs_mount_points_and_stamp_are_made_and_take_no_grant() {
    let look = "stat -c '%a %U %F' /var/lib/hs /var/lib/hs/one /etc/hs jail/dev/log usr";
    let expected = [
        "/etc/hs",
        "/srv/hs-a.out",
        "/srv/jail",
        "/srv/jail/dev",
        "/srv/jail/dev/log",
        "/srv/usr",
        "/var/cache/hs",
        "/var/lib/hs",
        "/var/lib/hs/one",
        "/var/lib/hs two",
        "/var/lib/systemd/timers/stamp-hs-a.timer",
        "/var/log/hs",
    ];
    let policy = run_plan(&Node::new(), "", step(MAKERS), &["--suggest-policy"]).ok();
    assert!(policy.starts_with("# Checked: ") && !policy.contains("read = "), "{policy}");
    let table: toml::Table = policy.parse().unwrap();
    let write = table["hook"]["script"]["write"].as_array().unwrap();
    assert!(write.iter().all(|it| it.as_str().unwrap().starts_with("/etc/systemd/")), "{policy}");

    // An isolated run has a /run of its own, in which it would not see the unit's directory.
    for (node, run) in [(Node::new(), "-d"), (Node::with_policy(&policy), "! -e")] {
        let planned = plan(&node, "", step(&format!("{MAKERS}; {look}; test {run} /run/hs")));
        assert_eq!(added(&planned[0]), expected);
        let modes = "755 root directory\n750 nobody directory\n755 root directory\n\
                     644 root regular empty file\n755 root directory\n";
        assert_eq!(printed(&planned[0]), modes);
    }
    assert!(expected.iter().all(|path| !std::path::Path::new(path).exists()));
}

#[test]
fn a_dynamic_users_directory_is_private() {
    let lines = started("DynamicUser=yes\nStateDirectory=hs/a") + "readlink /var/lib/hs/a";
    let planned = plan(&Node::new(), "", step(&lines));
    let made = ["/var/lib/hs", "/var/lib/hs/a", "/var/lib/private/hs", "/var/lib/private/hs/a"];
    assert_eq!(added(&planned[0]), made);
    assert_eq!(printed(&planned[0]), "../private/hs/a\n");
    assert_eq!(printed(&plan(&isolated(GRANTS), "", step(&lines))[0]), "../private/hs/a\n");
}

#[test]
fn what_the_script_changes_of_it_takes_a_grant() {
    let start = started("StateDirectory=hs\nStandardOutput=file:/srv/out");
    let edits = ["echo x > out", "chown 5 /var/lib/hs", "touch /var/lib/hs/a"];
    let steps = edits.map(|edit| step(&format!("{start}{edit}")));
    let planned = plan(&isolated(GRANTS), "", json!(steps));
    planned[0].failed_with("\"/srv/out\"");
    planned[1].failed_with("\"/var/lib/hs\"");
    planned[2].failed_with("\"/var/lib/hs/a\"");

    let relinked = started("DynamicUser=yes\nStateDirectory=hs") + "ln -sfn /etc /var/lib/hs";
    plan(&isolated(GRANTS), "", step(&relinked))[0].failed_with("\"/var/lib/hs\"");
}

#[test]
fn nothing_is_made_for_a_unit_that_would_not_start_or_a_path_that_systemd_ignores() {
    let large = format!("StateDirectory=hs\n#{}", "x".repeat(64 << 10));
    let settings = [
        "StateDirectory=hs\nUser=hs-absent",
        "StateDirectory=hs\n[Unit]\nConditionPathExists=/srv/absent",
        "StateDirectory=../hs /srv/hs private/hs .\nCacheDirectory=%z\nStandardOutput=file:relative",
        "StandardOutput=truncate:/srv/kept\nStandardError=file:/srv/absent/log",
        "StateDirectory=hs\nUser=%u",
        "[Install]\nStateDirectory=hs",
        &large,
    ];
    let mut steps = Vec::from(settings.map(|settings| step(&started(settings))));
    steps.push(step("mkfifo /etc/systemd/system/hs-fifo.service; systemctl start hs-fifo"));
    for planned in plan(&Node::new(), "echo x > /srv/kept", steps.into()) {
        assert_eq!(added(&planned), [""; 0]);
    }
}

#[test]
fn drop_ins_for_a_prefix_and_for_all_services_count() {
    let lines = "cd /etc/systemd/system; mkdir -p hs-.service.d service.d
        printf '[Service]\\n' > hs-a.service
        printf '[Service]\\nStateDirectory=hs' > hs-.service.d/a.conf
        printf '[Service]\\nCacheDirectory=hs' > service.d/b.conf
        systemctl start hs-a";
    assert_eq!(added(&plan(&Node::new(), "", step(lines))[0]), ["/var/cache/hs", "/var/lib/hs"]);
}

#[test]
fn a_suggestion_is_unverified_if_the_script_writes_in_a_closed_one() {
    for (mode, start) in [("0755", "# Checked: "), ("0750", "# This suggestion is unverified")] {
        let unit = started(&format!("StateDirectory=hs\nStateDirectoryMode={mode}"));
        let lines = step(&format!("{unit}echo x > /var/lib/hs/conf"));
        let policy = run_plan(&Node::new(), "", lines, &["--suggest-policy"]).ok();
        assert!(policy.starts_with(start), "{policy}");
    }
}

#[test]
fn one_unit_gets_a_hundred_paths_at_most() {
    let lines = started("StateDirectory=$(seq -s ' ' -f hs%g/a 200)");
    assert_eq!(added(&plan(&Node::new(), "", step(&lines))[0]).len(), 100);
}

#[test]
fn a_unit_file_that_only_root_reads_takes_no_grant() {
    let setup = "mount -t tmpfs -o mode=755 none /etc/systemd/system; cd /etc/systemd/system
                 printf '[Service]\\nStateDirectory=hs\\n' > hs.service; chmod 600 hs.service; cd /";
    let start = step("systemctl restart hs");
    assert_eq!(added(&plan(&Node::new(), setup, start.clone())[0]), ["/var/lib/hs"]);
    let policy = run_plan(&Node::new(), setup, start, &["--suggest-policy"]).ok();
    assert!(policy.starts_with("# Checked: "), "{policy}");
    assert!(policy.ends_with("\"isolated\"\nservices = [\"hs.service\"]\n"), "{policy}");
}
