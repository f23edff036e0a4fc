//! Which resources are deployments, and what is said of those that do not run.

use super::*;

const DEPLOYMENT: &str = "OS::Heat::SoftwareDeployment";

#[test]
fn the_registry_is_followed_in_heats_order() {
    let two = echo("two", "2").replace(DEPLOYMENT, "My::SoftwareDeployment");
    let text = template("", &[echo("one", "1"), two]);
    let (node, mine) = (Node::with_policy(HOST_SCRIPTS), "'My::*': 'OS::Heat::*'");
    let run = |entries: &str| {
        let file = node.write("env.yaml", format!("resource_registry: {{{entries}}}"));
        apply(&node, &text, &["--force", "-e", &file])
    };
    let without = |name| format!("resources: {{{name}: {{{DEPLOYMENT}: OS::Heat::None}}}}");
    let exact = format!("My::SoftwareDeployment: {DEPLOYMENT}");
    for (entries, expected) in [
        (mine.into(), "one=1 two=2"),
        (format!("{mine}, {}", without("one")), "two=2"),
        (format!("{mine}, {}", without("two")), "one=1"),
        (format!("{mine}, resources: {{one: {{hooks: [pre-create]}}}}"), "one=1 two=2"),
        (format!("{exact}, 'My::*': OS::Heat::None"), "one=1"),
        (format!("{exact}, 'My::*': 'Absent::*'"), "one=1 two=2"),
    ] {
        assert_eq!(results(&run(&entries)).join(" "), expected, "{entries}");
    }
    assert_contains(refusal(run("'My::*': 'My::My::*'")), "entries that lead to each other");
    assert_contains(refusal(run("one: {a: b}")), "go under `resources`");
    let many = String::from_iter((0..=1000).map(|number| format!("'T{number}*': X, ")));
    assert_contains(refusal(run(&many)), "over 1000 wildcards");
}

#[test]
fn an_adopted_deployment_does_not_run() {
    let resources =
        [echo("old", "x"), line(4, "external_id: abc"), echo("new", "{get_resource: old}")];
    let ran = apply(&Node::with_policy(HOST_SCRIPTS), template("", &resources), &[]);
    assert_eq!(results(&ran), ["new=abc"]);
    assert_contains(ran.stderr, "`old` is left out, because with an `external_id`");
}

#[test]
fn each_resource_that_may_hide_a_deployment_gets_a_note() {
    let holder = |name: &str, kind: &str, properties: &str| {
        format!("  {name}: {{type: OS::Heat::{kind}, properties: {{{properties}}}}}\n")
    };
    let resources = [
        echo("one", "x"),
        holder("group", "ResourceGroup", &format!("resource_def: {{type: {DEPLOYMENT}}}")),
        holder("scaled", "AutoScalingGroup", "resource: {type: member.yaml}"),
        holder("chain", "ResourceChain", "resources: {get_param: image}"),
        holder("unknown", "Extra", "server: {get_resource: server}"),
        holder("servers", "ResourceGroup", "resource_def: {type: OS::Nova::Server}"),
    ];
    let ran = apply(&Node::with_policy(HOST_SCRIPTS), template("", &resources), &[]);
    assert_eq!(results(&ran), ["one=x"]);
    let noted =
        ran.stderr.lines().filter_map(|line| line.split_once("note: `")?.1.split('`').next());
    assert_eq!(Vec::from_iter(noted), ["group", "scaled", "chain", "unknown"]);
}
