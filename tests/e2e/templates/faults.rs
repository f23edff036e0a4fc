//! Mistakes and limits. Every refusal is also checked not to show the secret `hunter2`.

use super::*;

#[test]
fn a_mistake_is_named_before_anything_runs() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let secret = "  secret: {type: string, hidden: true, default: hunter2}";
    let bad = |text: &str| echo("bad", text);
    let server = |text: &str| bad("x").replace("{get_resource: server}", text);
    let servers =
        |text| server(text).replace("Deployment", "DeploymentGroup").replace("server:", "servers:");
    for (resource, cause) in [
        (bad("x") + &line(4, "conditon: never"), "resources.bad: `conditon` is not one of"),
        (line(2, "port: {type: X, depend_on: good}"), "resources.port: `depend_on` is not one of"),
        (line(0, "output: {}"), "`output` is not one of"),
        (bad("x") + &line(4, "external_id: {if: [true, a]}"), "takes no `if` here"),
        (bad("x").replace("Deployment", "Deployement"), "Deployement\" is no deployment"),
        (server("{get_param: nope}"), "bad.properties.server: `parameters` has no `nope`"),
        (server("{get_parm: image}"), "must be the id of one server"),
        (servers("{get_param: nope}"), "bad.properties.servers: `parameters` has no `nope`"),
        (servers("{get_param: secret}"), "bad.properties.servers must be a map"),
        (bad("x") + &line(6, "signal_transport: {get_param: nope}"), "has no `nope`"),
        (
            bad("x") + &line(4, "depends_on: port") + &line(2, "port: {type: X, condition: nope}"),
            "port.condition: `conditions` has no `nope`",
        ),
        (bad("{get_param: nope}"), "bad.properties.input_values.text: `parameters` has no `nope`"),
        (bad("{get_param: {get_param: secret}}"), "`parameters` has no"),
        (bad("{get_resource: nope}"), "`resources` has no `nope`"),
        (bad("{get_resource: {get_param: secret}}"), "`resources` has no"),
        (bad("{get_attr: [server, networks, {get_param: secret}]}"), "server.networks=VALUE"),
        (bad("{get_attr: [good, nope]}"), "`good` has no output `nope`"),
        (bad("{get_attr: [bad, result]}"), "depend on each other: bad -> bad"),
        (bad("{get_file: nope.sh}"), "heat/nope.sh (a path starts at the template's"),
        (bad("{get_file: /dev/null}"), "not a regular file"),
        (bad("{list_join: [',', [hunter2, 80]]}"), "put item 2 in quotes"),
        (bad("{str_replace: {template: [hunter2], params: {}}}"), "`template` must be text"),
        (bad("{str_replace_strict: {template: hunter2, params: {a: b}}}"), "has no `a`"),
        (bad("{if: [nope, a, b]}"), "`conditions` has no `nope`"),
        (bad("x") + &line(4, "depends_on: nope"), "bad.depends_on: `resources` has no `nope`"),
        (bad("x") + &line(6, "actions: [create]"), "`actions` must be a list of: CREATE"),
        (bad("x").replace("input_values", "inputs"), "`inputs` is not one of"),
        (bad("x").replace("    type:", "    typ:"), "`bad` has no `type`"),
        (bad("\"hunter2"), "not valid YAML"),
        (bad("!hunter2 x"), "line 30: Heat knows no such tag"),
    ] {
        let error = refusal(apply(&node, template(secret, &[echo("good", "x"), resource]), &[]));
        assert_contains(&error, "heat/stack.yaml: ");
        assert_contains(&error, cause);
    }
}

#[test]
fn a_bad_parameter_is_named_with_its_source_but_not_its_value() {
    let node = Node::new();
    for (declaration, given, cause) in [
        ("type: number", "p=hunter2", "`p`, from --parameter: it must be a number"),
        ("type: boolean", "p=hunter2", "must be true or false"),
        ("type: json", "p={hunter2", "must be JSON"),
        ("type: number, constraints: [{range: {max: 3}}]", "p=4", r#"range {"max":3}"#),
        ("type: string, constraints: [{length: {min: 8}}]", "p=hunter2", "length"),
        ("type: string, constraints: [{allowed_pattern: '[a-z]+'}]", "p=hunter2", "pattern"),
        ("type: string, hidden: true, constraints: [{allowed_values: [hunter2]}]", "p=", "allowed"),
        ("type: string, hiden: true", "p=hunter2", "parameters.p: `hiden` is not one of"),
        ("type: string, constraints: [{lenght: {min: 8}}]", "p=", "`lenght` is not one of"),
        ("type: string, constraints: [{length: {least: 8}}]", "p=", "`least` is not one of"),
        ("type: string", "one.properties.input_values.text=hunter2", "nothing reads `one.prop"),
        ("type: string", "q=hunter2", "no parameter `q`, which --parameter sets"),
        ("type: string", "hunter2", "--parameter takes NAME=VALUE"),
    ] {
        let text = template(&format!("  p: {{{declaration}}}"), &[echo("one", "x")]);
        assert_contains(refusal(apply(&node, text, &["--parameter", given])), cause);
    }
    let (text, file) = (template("", &[echo("one", "x")]), node.write("env.yaml", "p: hunter2"));
    assert_contains(refusal(apply(&node, text, &["-e", &file])), "env.yaml: `p` is not a map");
}

#[test]
fn a_version_that_is_missing_or_too_old_is_named() {
    let (node, text) = (Node::new(), template("", &[echo("one", "x"), line(4, "condition: no")]));
    let error = refusal(apply(&node, text.split_once('\n').unwrap().1, &[]));
    assert_contains(error, "a template also needs a `heat_template_version`");
    let error = refusal(apply(&node, text.replace("2021-04-16", "2015-10-15"), &[]));
    assert_contains(error, "one.condition needs a `heat_template_version` of 2016-10-14");
}

#[test]
fn an_output_that_does_not_fit_fails_only_its_user() {
    let split = "{str_split: [',', {get_attr: [one, result]}, 1]}";
    let text = template(
        "",
        &[echo("one", "x"), echo("two", split), echo("three", "{get_attr: [one, result]}")],
    );
    let ran = apply(&Node::with_policy(HOST_SCRIPTS), text, &[]);
    assert_eq!(results(&ran), ["one=x", "two failed", "three=x"]);
    ran.applied()[1].failed_with("two.properties.input_values.text.str_split: the index must be");
}

/// Resources `v1` to `vCOUNT`, each made from the one before, and a deployment of the last.
fn values(count: usize, value: impl Fn(String) -> String) -> String {
    let resource = |number: usize| {
        let before = format!("{{get_attr: [v{}, value]}}", number - 1);
        let value = value(if number == 1 { "'aa\"'".into() } else { before });
        format!("  v{number}: {{type: OS::Heat::Value, properties: {{value: {value}}}}}\n")
    };
    let last = echo("last", &format!("{{get_attr: [v{count}, value]}}"));
    template("", &[(1..=count).map(resource).collect(), last])
}

#[test]
fn what_is_too_large_too_deep_or_circular_is_refused() {
    let one = [echo("one", "x")];
    let aliases = (1..40).map(|n| format!("x{n}: &x{n} [*x{0}, *x{0}]\n", n - 1));
    let nested = (1..200).map(|n| format!("x{n}: &x{n} [*x{}]\n", n - 1));
    let anchored = template("", &one) + "x0: &x0 a\n";
    let long = "a".repeat(1000);
    let many = (0..10_000).map(|n| format!("  r{n}: {{type: X}}\n"));
    let node = Node::new();
    node.write("heat/large", vec![b'a'; (4 << 20) + 1]);
    for (text, cause) in [
        (anchored.clone() + &String::from_iter(aliases), "limit of 128 MiB"),
        (anchored + &String::from_iter(nested), "limit of 100 levels"),
        (template("", &[echo("one", &("[".repeat(150) + &"]".repeat(150)))]), "100 levels"),
        (values(200, |before| before), "limit of 100 levels"),
        (values(25, |before| format!("[{before}, {before}]")), "limit of 128 MiB"),
        (
            values(9, |before| {
                format!("{{str_replace: {{template: {long}, params: {{a: {before}}}}}}}")
            }),
            "limit of 128 MiB",
        ),
        (template("", &[many.collect(), echo("one", "x")]), "over 10000 resources"),
        (template("", &one) + &"#".repeat(4 << 20), "limit of 4194304 bytes"),
        (template("", &[echo("one", "{get_file: large}")]), "large is over the limit"),
        (
            template("conditions: {a: {not: b}, b: {not: a}}", &[echo("one", "{if: [a, x, y]}")]),
            "the condition `a` depends on itself",
        ),
    ] {
        assert_contains(refusal(apply(&node, text, &[])), cause);
    }
}

#[test]
fn a_long_chain_of_resources_is_no_deep_one() {
    let links = (1..9000).map(|n| format!("  r{n}: {{type: X, depends_on: r{}}}\n", n - 1));
    let resources =
        [echo("last", "l"), line(4, "depends_on: r8999"), links.collect(), echo("r0", "f")];
    let ran = apply(&Node::with_policy(HOST_SCRIPTS), template("", &resources), &[]);
    assert_eq!(results(&ran), ["r0=f", "last=l"]);
}
