//! Tables such as `[hook."student-*"]`, which serve every group that matches.

use crate::support::*;

const CLASS: &str = "[hook.'student-*']\nsource = 'builtin:script'\nexec = 'confined'\n";

fn work(group: &str, lines: &str) -> Value {
    script(lines).with("group", group)
}

fn explained(node: &Node, name: &str) -> Value {
    node.run(&["policy", "explain", name, "--json"]).json()[0].take()
}

#[test]
fn each_group_gets_the_table_with_its_own_name_in_it() {
    let node = Node::with_policy(&format!("{CLASS}write = ['{{root}}/srv/{{group}}']"));
    let touch = |group: &str, dir: &str| work(group, &format!("touch {}/x", node.at(dir)));
    node.deploy(touch("student-1", "srv/student-1")).complete();
    node.deploy(touch("student-2", "srv/student-2")).complete();
    assert_eq!(node.deploy(touch("student-2", "srv/student-1")).status(), "failed");
    node.deploy(work("Student-1", "true")).failed_with("there is no hook for the group Student-1");

    node.policy(
        "[hook.'app-?']\nsource = '/hooks/{group}.wasm'\nchanges = 'commit'\n\
         services = ['web@{group}']\nuser = 'u-{group}'",
    );
    let one = explained(&node, "app-1");
    assert_eq!([&one["source"], &one["pattern"]], ["/hooks/app-1.wasm", "app-?"]);
    assert_eq!(one["grant"]["services"], json!(["web@app-1.service"]));
    assert_eq!(one["grant"]["user"], "u-app-1");
    node.deploy(work("app-é", "true")).failed_with("[hook.\"app-?\"] cannot serve the group app-é");
}

#[test]
fn an_exact_table_wins_and_two_patterns_fail_only_the_groups_that_match_both() {
    let others = "[hook.'*-7']\nsource = 'builtin:script'\nexec = 'host'\n\
                  [hook.student-x-7]\nsource = 'builtin:script'\nexec = 'host'";
    let node = Node::with_policy(&format!("{CLASS}timeout = '7m'\n{others}"));
    let groups = ["student-7", "student-8", "staff-7", "student-x-7"];
    let applied = node.apply(groups.map(|group| work(group, "true")).into());
    applied[0].failed_with("the group student-7 matches [hook.\"*-7\"] and [hook.\"student-*\"]");
    applied[1..].iter().for_each(|one| _ = one.complete());
    let own = explained(&node, "student-x-7");
    assert_eq!([&own["pattern"], &own["grant"]["limits"]["timeout"]], [&Value::Null; 2]);
    assert_contains(
        node.run(&["policy", "check"]).ok(),
        "*-7: a group that also matches student-*",
    );
}

#[test]
fn a_bad_pattern_table_fails_the_groups_that_it_was_meant_for() {
    for (table, cause) in [
        ("[hook.'student-*']\ntimeuot = '1m'", "line 4: unknown field `timeuot`"),
        (
            "[hook.'student-*']\nwrit = ['/{group}']",
            "line 4: {group} is not replaced in this `writ`",
        ),
        ("[hook.'student-*']\nexec = 'host'\nuser = 'a'", "bad [hook.\"student-*\"]"),
        ("[hook.'student-*']\nwrite = ['/srv/{Group}']", "line 4: `write` has \"/srv/{Group}\""),
        ("[hook.'student-*']\nwrite = ['{group}/a']", "must be an absolute path"),
        ("[hook.'student-*']\nhttp = ['http://{group}']", "not replaced in this `http`"),
        ("[hook.'student-*']\nsource = 'https://{group}/a'", "not replaced in this `source`"),
        ("[hook.'student-.*']\nexec = 'confined'", "line 3: the pattern \"student-.*\""),
        ("[hook.'student-[0-9]']\nexec = 'confined'", "line 3"),
    ] {
        let node = Node::with_policy(&format!("[hook.script]\nexec = 'host'\n{table}"));
        let native = format!("#!/bin/sh\ntouch {}", node.at("ran"));
        node.write_program("var/lib/heat-config/hooks/student-7", &native);
        let applied = node.apply(json!([work("student-7", "true"), script("true")]));
        applied[0].failed_with(cause);
        applied[1].complete();
        assert!(!node.path("ran").exists(), "{table}");
        assert_eq!(node.run(&["policy", "check"]).code, 1, "{table}");
    }
}

#[test]
fn a_pattern_takes_no_reserved_name_and_no_name_that_loses_its_punctuation() {
    let node = Node::with_policy("[hook.'*']\nsource = 'builtin:script'\nexec = 'host'");
    node.deploy(work("s-12", "true")).complete();
    for (group, cause) in [
        ("s-1.2", "the group \"s-1.2\" would be taken for s-12"),
        ("s-12 ", "would be taken for s-12"),
        ("s-1/../2", "is unusable"),
        ("wasm", "policy does not accept components from templates"),
        ("component.", "there is no hook for the group component"),
        ("os-apply-config.", "there is no hook for the group os-apply-config"),
        ("HeatUngrouped", "there is no hook for the group HeatUngrouped"),
    ] {
        node.deploy(work(group, "true")).failed_with(cause);
    }
}

#[test]
fn advice_is_for_the_patterns_table_and_suits_all_its_groups() {
    let table = "[hook.'team-*']\nsource = 'builtin:json-file'\n";
    let node = Node::with_policy(&format!("{table}write = ['{{root}}/home-{{group}}']"));
    let write = |group: &str| {
        node.deploy(deployment(group, json!({node.at(&format!("srv/{group}/a.json")): 1})))
    };
    std::fs::create_dir_all(node.path("srv/team-1")).unwrap();
    let line = format!("write = [\"{{root}}/home-{{group}}\", \"{}\"]", node.at("srv/{group}"));
    write("team-1").failed_with(&format!("\n[hook.\"team-*\"]\n{line}"));
    node.policy(&format!("{table}{line}"));
    write("team-2").complete();

    node.policy(&format!("{CLASS}timeout = '300ms'"));
    node.deploy(work("student-1", "sleep 60")).failed_with("`timeout` under [hook.\"student-*\"]");
    node.policy("[hook.'student-*']\nexec = 'confined'");
    node.deploy(work("student-1", "true")).failed_with("[hook.\"student-*\"]\nsource = ");
}

#[test]
fn commands_that_list_groups_list_patterns_too() {
    let others = "[hook.'own-*']\nsource = '/hooks/{group}.wasm'\nkeys = ['/keys/{group}.pub']\n\
                  user = '{group}'\n[hook.'s*d']\nsource = 'builtin:json-file'\nwrite = ['/etc/{group}']";
    let node = Node::with_policy(&format!("{CLASS}{others}"));
    let listed = node.run(&["hook", "list"]).ok();
    for row in [["student-*", "limited"], ["own-*", "limited"], ["s*d", "root"]] {
        assert!(listed.lines().any(|line| line.split_whitespace().take(2).eq(row)), "{listed}");
    }
    assert_contains(node.run(&["policy", "explain", "student-*"]).ok(), "such as student-NAME");
    assert_contains(node.run(&["policy", "explain", "student-7"]).ok(), "[hook.\"student-*\"]");
    assert_contains(node.run(&["policy", "explain", "s*d"]).ok(), "it writes /etc/s");
    assert_contains(node.run(&["policy", "explain", "x*"]).ok(), "policy has no table");
    assert_contains(node.run(&["policy", "check"]).ok(), "own-*: each group's own");
    assert_contains(node.run(&["hook", "precompile", "student-*", "own-*"]).ok(), "student-*: ");

    let refused = node.run(&["hook", "enable", "student-7", "--yes"]);
    assert_contains(refused.stderr, "[hook.\"student-*\"] serves student-7");
    assert!(!node.path("etc/heatshield/policy.d").exists());
}

#[test]
fn parallel_and_max_tenants_have_bounds_and_are_for_the_whole_server() {
    let parse = |text: &str| heatshield::policy::Policy::parse(text, "p".as_ref());
    let both = |text: &str| parse(text).map(|it| (it.parallel(), it.max_tenants())).unwrap();
    assert_eq!([both(""), both("parallel = 256\nmax_tenants = 4000")], [(1, 256), (256, 4000)]);
    for (text, cause) in [
        ("parallel = 0", "line 1: it must be a whole number from 1 to 256"),
        ("parallel = 257", "from 1 to 256"),
        ("max_tenants = '9'", "from 1 to 4000"),
        ("[hook.a]\nparallel = 2", "`parallel` is for the whole server"),
        ("[hook.a]\nmax_tenants = 2", "`max_tenants` is for the whole server"),
    ] {
        assert_contains(parse(text).unwrap_err().to_string(), cause);
    }
}

#[test]
fn no_choice_of_group_names_what_another_group_is_given() {
    let mistake = |line: &str| {
        let text = format!("[hook.'s-*']\nexec = 'isolated'\n{line}");
        let policy = heatshield::policy::Policy::parse(&text, "p".as_ref()).unwrap();
        String::from_iter(policy.mistakes())
    };
    for (line, cause) in [
        ("write = ['/srv/{group}', '/srv/{group}-data']", "can be another's"),
        ("write = ['/srv/{group}']\nread = ['/srv/{group}2/secret']", "can be another's"),
        ("signed_by = ['/k/{group}.pub', '/k/{group}-old.pub']", "can be another's"),
        ("services = ['{group}', '{group}-db']", "can be another's"),
        ("services = ['{group}*.service']", "a group with a longer name"),
        ("services = ['*-{group}']", "a group with a longer name"),
    ] {
        assert_contains(mistake(line), cause);
    }
    for line in [
        "write = ['/srv/{group}-data', '/srv/{group}-logs', '/srv/old-{group}', '/opt/{group}']",
        "write = ['/srv/{group}', '/srv/{group}/data', '/srv/{group}-a.log']",
        "services = ['{group}@*.service', 'web-*@{group}.service']",
    ] {
        assert_eq!(mistake(line), "");
    }
}

#[test]
fn a_group_with_a_workspace_and_its_own_table_is_not_reached_by_another_spelling() {
    let own = "[hook.student-12]\nsource = 'builtin:script'\n";
    let node = Node::with_policy(&format!("{CLASS}{own}exec = 'isolated'\nchanges = 'keep'"));
    node.deploy(work("student-1.2", "true")).failed_with("would be taken for student-12");
    node.policy(&format!("{CLASS}{own}exec = 'host'"));
    node.deploy(work("student-1.2", "true")).complete();
}
