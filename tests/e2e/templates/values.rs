//! Where values come from: parameters, environments, files, and the user in a cloud's place.

use super::*;

#[test]
fn the_flag_wins_over_parameters_and_those_over_defaults() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let names = ["a", "b", "c", "d"];
    let declared = names.map(|name| format!("  {name}: {{type: string, default: own}}\n")).concat();
    let all = names.map(|name| format!("{{get_param: {name}}}")).join(", ");
    let text = template(&declared, &[echo("one", &format!("{{list_join: [' ', [{all}]]}}"))]);
    node.write("1.yaml", "parameters: {a: first, b: first}\nparameter_defaults: {c: first, z: 0}");
    node.write(
        "2.yaml",
        "parameter_defaults: {b: second, c: second, d: ~}\n\
         resource_registry: {Acme::Step: OS::Heat::SoftwareDeployment}",
    );
    let flags = ["--parameter", "a=x=y;$(z)", "--environment", "1.yaml", "-e", "2.yaml"];
    let ran = apply(&node, text.replace("OS::Heat::SoftwareDeployment", "Acme::Step"), &flags);
    assert_eq!(results(&ran), ["one=x=y;$(z) first second own"]);
}

#[test]
fn one_error_lists_all_that_is_missing_and_its_advice_works() {
    let wanted = [
        "{get_param: image}",
        "{get_param: OS::stack_name}",
        "{get_resource: server}",
        "{get_attr: [server, networks, private, 0]}",
        "{yaql: {expression: $.data}}",
        "{get_file: 'http://127.0.0.1:1/x'}",
    ];
    let joined =
        format!("{{list_join: ['', [{{get_attr: [one, result]}}, {}]]}}", wanted.join(", "));
    let text = template("", &[echo("one", "x"), echo("two", &joined)]);
    let node = Node::with_policy(HOST_SCRIPTS);
    let error = refusal(apply(&node, &text, &[]));
    assert_contains(&error, "stack.yaml: values are missing");
    assert_contains(&error, "server.networks.private.0=VALUE  # `two` needs it, and only a cloud");
    assert_contains(&error, "yaql, a function that heatshield lacks");

    let advice = error.lines().skip(1).zip(1..).map(|(line, number)| {
        line.split_once(" #").unwrap().0.replace("VALUE", &number.to_string())
    });
    let advice = Vec::from_iter(advice).join(" ");
    let flags = Vec::from_iter(advice.split_whitespace());
    assert_eq!(results(&apply(&node, &text, &flags)), ["one=x", "two=x123456"]);
}

#[test]
fn a_whole_attribute_or_config_can_be_supplied() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let one = echo("one", "{get_attr: [server, networks, private, 0]}");
    let text = template("", &[one.replace("get_resource: echo", "get_param: image")]);
    let script = "#!/bin/sh\nprintf $text > $heat_outputs_path.result";
    let config = json!({"group": "script", "config": script, "outputs": [{"name": "result"}]});
    let given = json!({"parameter_defaults": {"one.properties.config": config}});
    let file = node.write("given.json", given.to_string());
    let flags = ["-e", &file, "--parameter", r#"server.networks={"private": ["192.0.2.1"]}"#];
    assert_eq!(results(&apply(&node, text, &flags)), ["one=192.0.2.1"]);
}

#[test]
fn a_supplied_value_never_replaces_a_real_output() {
    let group = echo("all", "real")
        .replace("Deployment", "DeploymentGroup")
        .replace("server: {get_resource: server}", "servers: {w: {get_resource: server}, d: db}");
    let users =
        echo("two", "{get_attr: [one, result]}") + &echo("map", "{get_attr: [all, result]}");
    let text = template("", &[echo("one", "real"), group, users]);
    let node = Node::with_policy(HOST_SCRIPTS);
    node.write("env.yaml", "parameter_defaults: {one.result: old, all.result: {w: old, d: far}}");
    let flags = ["--server", "server", "-e", "env.yaml"];
    let ran = apply(&node, &text, &flags);
    assert_eq!(results(&ran)[2..], ["two=real", "map={'w': 'real', 'd': 'far'}"]);
    let ran = apply(&node, &text, &[&flags[..], &["--parameter", "one.result=x"]].concat());
    assert_contains(refusal(ran), "nothing reads `one.result`, which --parameter sets");
}

#[test]
fn a_value_can_be_supplied_for_a_path_that_an_output_decides() {
    let two = echo("two", "{get_attr: [server, networks, {get_attr: [one, result]}]}");
    let text = template("", &[echo("one", "private"), two]);
    let flags = ["--parameter", "server.networks.private=a"];
    let ran = apply(&Node::with_policy(HOST_SCRIPTS), text, &flags);
    assert_eq!(results(&ran), ["one=private", "two=a"]);
}

#[test]
fn a_file_is_found_beside_the_template_and_read_before_anything_runs() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let file = node.write("files/a b.txt", "as checked");
    let text = template(
        "",
        &[
            echo("one", "x"),
            echo("two", "{get_file: ../files/a b.txt}"),
            line(4, "depends_on: one"),
        ],
    );
    let text = text.replace("#!/bin/sh", &format!("#!/bin/sh\n        echo later > '{file}'"));
    assert_eq!(results(&apply(&node, text, &[])), ["one=x", "two=as checked"]);
}

#[test]
fn a_function_of_a_later_version_is_plain_data() {
    let text = template("", &[echo("one", "{contains: [a, [a]]}")]);
    let node = Node::with_policy(HOST_SCRIPTS);
    assert_eq!(results(&apply(&node, &text, &[])), ["one=True"]);
    let older = text.replace("2021-04-16", "newton");
    assert_eq!(results(&apply(&node, older, &[])), ["one={'contains': ['a', ['a']]}"]);
}

#[test]
fn a_template_is_the_same_however_it_was_saved() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let text = template("", &[echo("one", "é")]);
    let id = |bytes: &[u8]| apply(&node, bytes, &[]).applied()[0].0.id();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = heatshield::template::recognize(&text, "".as_ref()).unwrap().unwrap();
    let clean = id(text.as_bytes());
    for saved in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("# A title\n\n---\n{text}\n---\n").into_bytes(),
        text.trim_end().replace("2021-04-16", "'2021-04-16'").into_bytes(),
        format!("{text}description: one\ndescription: two\n").into_bytes(),
        format!("{json:#}").replace("  ", "\t").into_bytes(),
        utf16,
    ] {
        assert_eq!(id(&saved), clean, "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn a_list_that_mentions_a_template_is_still_a_list() {
    let node = Node::with_policy(HOST_SCRIPTS);
    node.deploy(script("true").with("heat_template_version", "2021-04-16")).complete();
    let error = refusal(node.run(&["apply", "metadata.json", "--server", "web"]));
    assert_contains(error, "are for templates");
}
