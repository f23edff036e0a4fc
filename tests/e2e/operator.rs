//! `hook list`, `enable`, `disable`, `install`, `uninstall` and `precompile`, and `policy explain`.

use crate::support::*;

#[test]
fn enable_shows_what_is_asked_and_grants_it_only_when_told() {
    let node = Node::new();
    let asked = node.run(&["hook", "enable", "script"]);
    assert_contains(&asked.stdout, "exec = \"host\"");
    assert_contains(asked.stdout.split("exec = \"host\"").next().unwrap(), "exec = \"isolated\"");
    assert_contains(&asked.stdout, "This amounts to root");
    assert_eq!(asked.code, 2);
    node.deploy(script("true")).failed_with("run programs");

    for group in ["script", "hiera"] {
        node.run(&["hook", "enable", group, "--yes"]).ok();
    }
    assert_eq!(node.read("etc/heatshield/policy.d/50-script.toml"), HOST_SCRIPTS);
    node.deploy(script("true")).complete();
    node.deploy(deployment("hiera", json!({"hierarchy": ["a"], "datafiles": {"a": {}}})))
        .complete();
    // The image's own policy must not name the directory that it was built in.
    assert_contains(node.read("etc/heatshield/policy.d/50-hiera.toml"), "\"{root}/etc/puppet\"");

    node.run(&["hook", "enable", "script", "--yes", "--confined"]).ok();
    assert_ne!(node.deploy(script("id -u")).complete()["deploy_stdout"], "0\n");
}

#[test]
fn explain_and_list_say_which_groups_amount_to_root() {
    let node = Node::with_probe(
        "read = ['/var/lib']
        [hook.json-file]
        write = ['/etc/myapp']
        [hook.cron]
        source = 'builtin:json-file'
        write = ['/etc/cron.d']
        [hook.lab]
        source = 'builtin:script'
        exec = 'confined'",
    );
    node.write_program("usr/libexec/heat-config/hooks/site", "#!/bin/sh");
    let explained = node.run(&["policy", "explain", "--json"]).json();
    let roots = explained.as_array().unwrap().iter().filter(|group| group["root"] == true);
    assert_eq!(
        Vec::from_iter(roots.map(|group| group["group"].as_str().unwrap())),
        ["cron", "probe", "script", "site"]
    );

    let text = node.run(&["policy", "explain", "json-file", "script"]).ok();
    assert_contains(&text, "its config dir, /etc/myapp");
    assert_contains(&text, "YES: it runs any program");
    let listed = node.run(&["hook", "list"]).ok();
    let row = |group: &str| {
        Vec::from_iter(
            listed.lines().find(|line| line.starts_with(group)).unwrap().split_whitespace().take(3),
        )
    };
    assert_eq!(
        [row("lab"), row("puppet")],
        [["lab", "limited", "builtin:script"], ["puppet", "none", "builtin:puppet"]]
    );
}

#[test]
fn install_puts_a_verified_hook_on_the_hook_path_with_no_grant() {
    let (node, probe_file) = (Node::new(), repository("tests/hooks/probe.wasm"));
    let file = probe_file.to_str().unwrap();
    let wrong = node.run(&["hook", "install", file, "--sha256", &"0".repeat(64)]);
    assert_eq!(wrong.code, 2);
    assert_contains(wrong.stderr, "not the pinned");
    node.deploy(probe(&[])).failed_with("there is no hook");

    node.run(&["hook", "install", file]).ok();
    node.deploy(probe(&[])).complete();
    node.deploy(probe(&[&["run", "true"]])).failed_with("run programs");
}

#[test]
fn after_precompile_the_first_deployment_compiles_nothing() {
    let (cold, image) = (Node::with_own_cache(), Node::with_own_cache());
    image.run(&["hook", "precompile", "json-file"]).ok();
    let compiles = |node: &Node| {
        let file = node.write("a.json", deployment("json-file", json!({})).to_string());
        node.run(&["apply", &file]).ok().contains("compiling")
    };
    assert_eq!([compiles(&cold), compiles(&image)], [true, false]);
}

#[test]
fn disable_stops_a_group_whatever_grants_it_and_enable_gives_back_no_more() {
    let node = Node::with_policy(
        "[hook.script]\nexec = 'confined'\n[hook.'lab-*']\nsource = 'builtin:json-file'",
    );
    node.write_program("usr/libexec/heat-config/hooks/site", "#!/bin/sh");
    let one =
        |group: &str| if group == "script" { script("true") } else { deployment(group, json!({})) };
    let explain = |group: &str| node.run(&["policy", "explain", group, "--json"]).json()[0].clone();
    for group in ["script", "site", "lab-1"] {
        let before = explain(group);
        for _ in 0..2 {
            node.run(&["hook", "disable", group]).ok();
        }
        node.deploy(one(group)).failed_with(&format!("heatshield hook enable {group}"));
        node.deploy(one("lab-2")).complete();
        assert_eq!([&explain(group)["enabled"], &explain(group)["root"]], [false, false]);
        assert_contains(node.run(&["hook", "list"]).ok(), &format!("{group} is disabled"));
        node.run(&["policy", "check"]).ok();
        assert_eq!(node.run(&["hook", "precompile", group]).ok(), format!("{group}: disabled\n"));

        assert_eq!(node.run(&["hook", "enable", group]).code, 2);
        node.deploy(one(group)).failed_with("is disabled");
        node.run(&["hook", "enable", group, "--yes"]).ok();
        assert_eq!(explain(group), before);
        node.deploy(one(group)).complete();
    }

    node.run(&["hook", "disable", "hiera"]).ok();
    node.run(&["hook", "enable", "hiera", "--yes"]).ok();
    assert_eq!(explain("hiera")["enabled"], true);
    assert_contains(node.run(&["hook", "disable", "scirpt"]).stderr, "there is no hook");
}

/// Installs the probe for a group, and grants it programs.
fn install_probe(node: &Node, group: &str) {
    let file = repository("tests/hooks/probe.wasm");
    node.run(&["hook", "install", file.to_str().unwrap(), "--group", group]).ok();
    node.run(&["hook", "enable", group, "--confined", "--yes"]).ok();
}

#[test]
fn uninstall_takes_away_the_hook_and_its_grant() {
    let node = Node::new();
    assert_contains(node.run(&["hook", "uninstall", "script"]).stderr, "hook disable script");
    for group in ["probe", "script"] {
        install_probe(&node, group);
        node.write(&format!("var/lib/heat-config/hooks/{group}.wasm.minisig"), "");
        node.run(&["hook", "uninstall", group]).ok();
    }
    for dir in ["var/lib/heat-config/hooks", "etc/heatshield/policy.d"] {
        assert_eq!(node.path(dir).read_dir().unwrap().count(), 0, "{dir}");
    }
    node.deploy(probe(&[])).failed_with("there is no hook");
    node.deploy(script("true")).failed_with("run programs");
}

#[test]
fn uninstall_hands_no_grant_to_another_hook_and_removes_nobody_elses() {
    let node = Node::new();
    install_probe(&node, "site");
    node.write_program("usr/libexec/heat-config/hooks/site", "#!/bin/sh");
    assert_contains(node.run(&["hook", "uninstall", "site"]).ok(), "hook is now native:");
    node.deploy(deployment("site", "")).failed_with("is disabled");

    install_probe(&node, "script");
    let edited = format!("native_fallback = false\n{HOST_SCRIPTS}");
    node.write("etc/heatshield/policy.d/50-script.toml", &edited);
    assert_contains(node.run(&["hook", "uninstall", "script"]).ok(), "still has a table");
    assert_eq!(node.read("etc/heatshield/policy.d/50-script.toml"), edited);
    node.deploy(script("true")).failed_with("is disabled");

    install_probe(&node, "wide");
    node.policy("[hook.wide]\nexec = 'host'");
    assert_contains(node.run(&["hook", "uninstall", "wide"]).ok(), "The group is disabled");

    install_probe(&node, "lab");
    node.policy("[hook.lab]\nsource = 'builtin:script'");
    node.run(&["hook", "uninstall", "lab"]).ok();
    node.deploy(script("true").with("group", "lab")).complete();
}
