//! Checkpoints, and the units that a run may touch.

use super::*;

fn server() -> Server {
    let server = Server::new();
    server.write("srv/conf", "old");
    server.write("units/app.service.active", "");
    server
}

#[test]
fn a_unit_reads_the_new_files_and_the_run_sees_what_it_wrote() {
    let server = server();
    server.write("units/on-start", "echo made >srv/state; echo made >srv/logs/log");
    let lines = "echo new >conf; mkdir logs; cat state 2>/dev/null || true
        service app reload; cat state; echo more >>state; echo >logs/later";
    assert_eq!(server.isolated(lines).complete()["deploy_stdout"], "made\n");
    assert_eq!(server.unit_changes(), ["reload app.service new"]);
    assert_eq!(server.directly("cat state logs/log"), "made\nmore\nmade\n");
}

#[test]
fn a_failure_puts_back_the_files_and_then_the_units() {
    let server = server();
    let lines =
        "systemctl enable app2; systemctl start app2; echo broken >conf; systemctl restart app";
    let applied = server.isolated(lines);
    applied.failed_with("Job for app.service failed.").failed_with("its changes were rolled back");
    assert_eq!(applied.signal()["deploy_status_code"], 7);
    assert_eq!(
        server.unit_changes()[3..],
        [
            "stop app2.service broken",
            "disable app2.service broken",
            "daemon-reload old",
            "restart app.service old"
        ]
    );
}

#[test]
fn a_rollback_keeps_what_others_wrote_after_a_checkpoint_and_says_where() {
    let server = server();
    let first = server.tree();
    let lines = "echo run1 >conf; mkdir up; echo >own; systemctl start app; echo run2 >>conf";
    let applied = server.pausing(lines, |_| {
        server.directly("echo admin >>conf; echo precious >up/upload");
    });
    applied.failed_with("its changes were rolled back");
    assert_same(&server.tree(), &first, "after the rollback");
    server.assert_settled();

    // Later deployments empty the trash, and must leave these alone.
    server.isolated("echo later >conf").complete();
    let [conf, up] = &server.displaced()[..] else { panic!("{:?}", server.displaced()) };
    applied.failed_with(conf).failed_with(up);
    assert_eq!(server.directly(&format!("cat {conf} {up}/upload")), "run1\nadmin\nprecious\n");
}

#[test]
fn what_a_unit_wrote_out_of_the_runs_sight_is_not_overwritten() {
    let server = Server::granting("write = ['{root}/srv/key']\nservices = ['app']");
    server.directly("echo old >key; chmod 600 key");
    server.write("units/on-start", "echo by-unit >>srv/key");
    let applied = server.isolated("systemctl start app; echo by-run >>key");
    applied.failed_with("someone else changed").failed_with("/srv/key\n");
    assert_eq!(server.read("srv/key"), "old\nby-unit\n");

    for last in ["mv e e2", "echo by-run >>e/db"] {
        let server = Server::new();
        server.write("srv/e/old", "old");
        server.write("units/on-start", "echo by-unit >srv/e/db");
        let applied = server.isolated(&format!("rm -rf e; mkdir e; systemctl start app; {last}"));
        applied.failed_with("someone else changed").failed_with("/srv/e/db\n");
        assert_eq!(server.directly("cat e/db e/old"), "by-unit\nold");
    }
}

#[test]
fn a_unit_that_does_not_come_back_is_reported() {
    let server = server();
    server.write("srv/conf", "broken");
    server.isolated("echo new >conf; systemctl restart app; exit 1").failed_with(
        "the rollback failed: the files are back, but a unit is not: `systemctl restart -- app.service`",
    );
    server.assert_settled();
}

#[test]
fn a_rollback_restarts_a_unit_even_if_a_query_fails() {
    let server = server();
    server.write("units/bus-down", "");
    server.isolated("systemctl stop app; exit 1").failed_with("its changes were rolled back");
    assert_eq!(server.unit_changes().last().unwrap(), "restart app.service old");
}

#[test]
fn a_checkpoint_leaves_every_kind_of_process_running() {
    let server = Server::granting("services = ['app']\nread = ['{root}/srv']\ntimeout = '3m'");
    // `su` stops itself if it sees its child stop, and this Python outlives its main thread.
    let lines = "python3 -c 'import ctypes, threading, time
threading.Thread(target=time.sleep, args=[600]).start(); ctypes.CDLL(None).pthread_exit(0)' &
        until grep -q zombie /proc/$!/status; do sleep 0.05; done
        for _ in $(seq 25); do su -c 'systemctl reload app'; done";
    server.isolated(lines).complete();
}

#[test]
fn undo_restarts_the_units() {
    let server = server();
    let applied = server.isolated("echo new >conf; systemctl reload app");
    server.run(&["undo", id_of(&applied)]).ok();
    assert_eq!(server.unit_changes()[1..], ["daemon-reload old", "restart app.service old"]);
}

#[test]
fn other_units_and_verbs_fail_the_deployment_even_if_the_script_goes_on() {
    let server = server();
    for (call, reason) in [
        ("systemctl stop ssh", r#"services = ["app*", "ssh.service"]"#),
        ("service ssh restart", r#"change the unit "ssh.service""#),
        ("systemctl restart app ssh", r#"change the unit "ssh.service""#),
        ("systemctl link app", r#"use systemctl with "link""#),
        ("systemctl reboot", r#"use systemctl with "reboot""#),
        ("bash -c 'exec -a shutdown systemctl -r now'", r#"use systemctl with "shutdown""#),
    ] {
        let lines =
            format!("echo new >conf; {call} 2>/dev/null || true; systemctl start app || true");
        server.isolated(&lines).failed_with(reason);
        assert_eq!(server.read("srv/conf"), "old");
    }
    assert_eq!(server.unit_changes(), [""; 0]);
}

#[test]
fn a_checkpoint_that_is_refused_reaches_no_unit() {
    let server = server();
    let lines = "echo new >conf; chmod 4755 conf; systemctl restart app || true; chmod 644 conf";
    server.isolated(lines).failed_with("privileged_files = true");
    assert_eq!((server.read("srv/conf"), server.unit_changes().len()), ("old".into(), 0));
}

#[test]
fn a_query_is_no_checkpoint_and_gives_only_the_state_of_other_units() {
    let server = server();
    let lines = "echo new >conf; systemctl is-active ssh || echo $?; systemctl status ssh
        systemctl cat ssh; systemctl show -p Environment ssh; exit 1";
    assert_eq!(
        server.isolated(lines).text("deploy_stdout"),
        "inactive\n3\n* ssh.service\n   Active: active (running)\n# /etc/systemd/system/ssh.service\n"
    );
    assert!(!server.read("units/argv").contains("Environment"));
    assert_eq!(server.unit_changes(), [""; 0]);
    assert_contains(server.isolated("systemctl status app").text("deploy_stdout"), "sesame");
}

#[test]
fn a_component_reaches_units_through_the_wit() {
    let server = server();
    let probe_file = repository("tests/hooks/probe.wasm");
    let table = format!("[hook.probe]\nsource = {probe_file:?}\nwrite = ['{{root}}/srv']\n");
    server.policy(&format!("{table}changes = 'commit'\nservices = ['app']"));
    let conf = server.at("srv/conf");
    let deploy = |text, unit| {
        server.deploy(&probe(&[&["write", &conf, text], &["restart", unit], &["is-active", unit]]))
    };
    assert_eq!(deploy("new", "app").complete()["result"], true);
    deploy("broken", "app").failed_with("Job for app.service failed.");
    deploy("newer", "ssh").failed_with(r#"services = ["app.service", "ssh.service"]"#);
    assert_eq!(server.read("srv/conf"), "new");
    assert_eq!(server.unit_changes().last().unwrap(), "restart app.service new");

    server.policy(&table);
    server.deploy(&probe(&[&["is-active", "app"]])).failed_with("systemctl is-active");
    server.policy(&format!("{table}changes = 'discard'\nservices = ['app']"));
    deploy("new", "app").failed_with("`services`");
}
