//! `hook list`, `enable`, `install` and `precompile`, and `policy explain`.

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
