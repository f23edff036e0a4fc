//! One bad table fails alone, `policy check`, and the one spec that every command prints.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const POLICY_D: &str = "etc/heatshield/policy.d";

#[test]
fn the_log_and_doctor_name_the_file_that_wins() {
    let node = Node::new();
    node.run(&["hook", "enable", "script", "--yes"]).ok();
    let heat = MockHeat::serving(&node);
    node.policy(HOST_SCRIPTS);
    assert!(!node.run(&["doctor", "--offline"]).ok().contains("wins"));

    node.policy("[hook.script]\nexec = 'confined'");
    heat.list(&[&script("true")]);
    let (winner, loser) = (format!("{POLICY_D}/50-script.toml"), "etc/heatshield/policy.toml");
    let sentence =
        format!("\"host\" in {} wins over \"confined\" in {}", node.at(&winner), node.at(loser));
    assert_contains(node.agent_once(), &sentence);
    assert_contains(node.run(&["doctor", "--offline"]).ok(), &sentence);
}

#[test]
fn an_unknown_group_is_told_which_hooks_there_are_but_no_tenant() {
    let node = Node::with_policy(
        "[hook.site]\nsource = 'builtin:script'\n\
         [hook.alice]\nsource = 'builtin:script'\nexec = 'isolated'\nchanges = 'keep'",
    );
    node.write_program("usr/libexec/heat-config/hooks/kubelet", "#!/bin/sh");
    node.write("var/lib/heat-config/hooks/own.wasm", "");
    node.write("var/lib/heat-config/hooks/README", "");
    node.run(&["hook", "disable", "puppet"]).ok();
    let applied = node.deploy(deployment("scirpt", ""));
    applied.failed_with("hooks for: ansible, ");
    applied.failed_with("json-file, kubelet (native), own, salt, script, site");
}

#[test]
fn a_bad_table_fails_its_own_group_and_never_falls_back() {
    for (table, cause) in [
        ("[hook.site]\ntimeuot = '1m'", "20-site.toml, line 2: unknown field `timeuot`"),
        ("[hook.site]\nmemory = 64", "20-site.toml, line 2: a size is text"),
        ("[hook.site]\nuser = 'nobody'", "remove `user`"),
        ("[hook]\nsite = 'confined'", "20-site.toml, line 2"),
        ("[hook.'s::ite']\nexec = 'confined'", "20-site.toml, line 1"),
    ] {
        let node = Node::with_policy(&format!("{HOST_SCRIPTS}[hook.site]\nexec = 'host'"));
        node.write(&format!("{POLICY_D}/20-site.toml"), table);
        node.write(&format!("{POLICY_D}/30-later.toml"), "[hook.site]\nreboot = false");
        node.write_program(
            "var/lib/heat-config/hooks/site",
            &format!("#!/bin/sh\ntouch {}", node.at("ran")),
        );
        let heat = MockHeat::serving(&node);
        let (bad, good) = (deployment("site", ""), script("true"));
        heat.list(&[&bad, &good]);
        node.agent_once();
        assert_contains(heat.result_of(&bad)["deploy_stderr"].as_str().unwrap(), cause);
        assert_eq!(heat.result_of(&good)["deploy_status_code"], 0);
        assert!(!node.path("ran").exists());
        assert_contains(node.status()["problems"].to_string(), cause);

        let applied =
            Ran::of(&mut node.apply_command(&json!([deployment("site", ""), script("true")])));
        assert_eq!((applied.code, applied.applied()[1].status()), (1, "complete"));
    }
}

#[test]
fn a_mistake_that_may_hide_a_restriction_stops_every_group() {
    for (text, cause) in [
        ("[hook.a]\nsignal_hosts = []", "line 2: `signal_hosts` is for the whole server"),
        ("[hooks.script]\nexec = 'confined'", "line 1: unknown field `hooks`"),
        ("[hook.a\n", "line 1"),
    ] {
        let node = Node::with_policy(HOST_SCRIPTS);
        node.write(&format!("{POLICY_D}/bad.toml"), text);
        let ran = Ran::of(&mut node.apply_command(&script("true")));
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
        assert_contains(ran.stderr, cause);
    }
    let node = Node::new();
    node.write(&format!("{POLICY_D}/.keep"), "");
    symlink("gone.toml", node.path("etc/heatshield/policy.toml")).unwrap();
    assert_contains(Ran::of(&mut node.apply_command(&script("true"))).stderr, "failed to read");
}

#[test]
fn what_editors_leave_in_policy_d_is_ignored() {
    let node = Node::with_policy(HOST_SCRIPTS);
    for name in ["._a.toml", ".a.toml.swp", "a.toml~", "#a.toml#"] {
        node.write(&format!("{POLICY_D}/{name}"), b"\0\xff");
    }
    symlink("someone@host.1234", node.path(&format!("{POLICY_D}/.#a.toml"))).unwrap();
    node.deploy(script("true")).complete();
}

#[test]
fn a_directory_of_policy_that_anyone_can_write_is_refused() {
    for dir in [POLICY_D, "etc/heatshield"] {
        let node = Node::with_policy(HOST_SCRIPTS);
        node.write(&format!("{POLICY_D}/a.toml"), "");
        fs::set_permissions(node.path(dir), Permissions::from_mode(0o777)).unwrap();
        assert_contains(Ran::of(&mut node.apply_command(&script("true"))).stderr, "chmod go-w");
    }
}

#[test]
fn a_policy_d_that_leads_nowhere_is_not_taken_for_an_empty_one() {
    let node = Node::with_policy(HOST_SCRIPTS);
    std::os::unix::fs::symlink("unmounted", node.path(POLICY_D)).unwrap();
    let refused = Ran::of(&mut node.apply_command(&script("true")));
    assert_eq!((refused.code, node.run(&["policy", "check"]).code), (2, 1));
    assert_contains(refused.stderr, "policy.d");
}

#[test]
fn check_fails_on_a_policy_that_would_fail_a_deployment() {
    let node = Node::with_policy(HOST_SCRIPTS);
    node.run(&["policy", "check"]).ok();
    for (text, cause) in [
        ("[hook.script]\nexce = 'host'", "line 2: unknown field `exce`"),
        ("stacks = 'web'", "line 1"),
        ("[hook.scirpt]\nexec = 'host'", "there is no hook for the group scirpt"),
        ("[hook.script]\ntimeout = '1m'", "it runs programs"),
        ("[hook.wasm]\naccept = 'signed'\nkeys = ['/no/such.pub']", "/no/such.pub"),
        ("[hook.hiera]\nuser = 'nobody-at-all'", "is not in /etc/passwd"),
    ] {
        let ran = node.run(&["policy", "check", &node.write("image/policy.toml", text)]);
        assert_eq!(ran.code, 1, "{text}");
        assert_contains(ran.stdout, cause);
    }
    assert_eq!(node.run(&["policy", "check", "absent.toml"]).code, 1);

    // The machine that builds an image need not have the server's kernel or tools.
    let file = node.write("image/policy.toml", "[hook.puppet]\nexec = 'confined'");
    let mut check = node.command(&["policy", "check", &file]);
    Ran::of(check.env("HEATSHIELD_LANDLOCK_ABI", "0").env("HEAT_PUPPET_CMD", "no-puppet")).ok();
}

#[test]
fn explain_doctor_hook_run_and_the_audit_record_print_one_spec() {
    for table in ["exec = 'host'", "exec = 'confined'\nwrite = ['{root}/out']\ntimeout = '7m'"] {
        let node = Node::with_policy(&format!("[hook.script]\n{table}"));
        let listed = script("true");
        node.deploy(listed.clone()).complete();
        let commands: [&[&str]; 4] = [
            &["policy", "explain", "script"],
            &["doctor", "--offline"],
            &["hook", "run", "builtin:script", "--config", "true"],
            &["status", &listed.id()],
        ];
        let [explained, doctor, ran, status] =
            commands.map(|args| node.run(&[args, &["--json"]].concat()).json());
        let spec = &explained[0]["spec"];
        assert_eq!(spec["grant"], explained[0]["grant"]);
        let finding =
            doctor.as_array().unwrap().iter().find(|one| one["check"] == "hooks").unwrap();
        assert_eq!(
            [&finding["spec"], &ran[0]["spec"], &status["deployments"][0]["audit"]["spec"]],
            [spec; 3]
        );

        let spec: heatshield::policy::SandboxSpec = serde_json::from_value(spec.clone()).unwrap();
        for text in commands.map(|args| node.run(args).stdout) {
            spec.explain().iter().for_each(|(_, value)| assert_contains(&text, value));
        }
    }
}
