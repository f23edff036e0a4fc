//! What a signature covers, and what Heat may do to that on the way.

use super::*;

#[test]
fn only_the_signed_script_runs_and_each_other_fails_alone() {
    let node = server();
    let good = node.signed("lab", script("echo good"), &[]);
    let changed = again(&good).with("config", marking()["config"].clone());
    let applied = node.apply(json!([marking(), changed, good]));
    applied[0].failed_with(UNSIGNED).failed_with("heatshield sign FILE --key KEY --group script");
    applied[1].failed_with(CHANGED);
    assert_eq!(applied[2].complete()["deploy_stdout"], "good\n");
    assert!(!node.path("ran").exists());
}

#[test]
fn a_signature_is_for_one_group_or_one_pattern() {
    let node = server();
    node.policy(&format!("[hook.'*']\nsource = 'builtin:script'\nexec = 'host'\n{SIGNED_BY_LAB}"));
    let signed = node.signed("lab", marking().with("group", "tame"), &[]);
    assert_refused(&node, signed.clone().with("group", "root"), "is for the group \"tame\"");
    node.deploy(signed).complete();

    let for_class = node.signed("lab", marking().with("group", "student-*"), &[]);
    node.deploy(again(&for_class).with("group", "student-1")).complete();
    node.deploy(again(&for_class).with("group", "student-2")).complete();
    assert_refused(&node, for_class.with("group", "root"), "is for the group \"student-*\"");
}

#[test]
fn only_the_named_inputs_may_come_and_no_value_is_shown() {
    let node = server();
    let flags = ["--input", "free", "--input", "port=8080", "--input", "word=sesame=1"];
    let bare = node.signed("lab", marking(), &flags);
    let pinned = |port: Value| again(&bare).with_input("port", port).with_input("word", "sesame=1");
    let good = pinned(json!("8080"));
    node.deploy(good.clone()).complete();
    node.deploy(pinned(json!(8080)).with_input("free", json!({"any": "thing"}))).complete();

    for (deployment, cause) in [
        (good.clone().with_input("BASH_ENV", "sesame"), "does not allow the input \"BASH_ENV\""),
        (good.clone().with_input("deploy_path", ""), "does not allow the input \"deploy_path\""),
        (pinned(json!("sesame")), "the input \"port\" does not have the value"),
        (again(&bare).with_input("port", 8080), "the input \"word\" does not have the value"),
        (pinned(json!("sesame")).with_input("port", 8080), "the input \"port\" is given twice"),
        (
            good.with_input("deploy_action", "DELETE").with_input("deploy_action", "CREATE"),
            "the input \"deploy_action\" is given twice",
        ),
    ] {
        assert_refused(&node, deployment, cause);
    }
    assert!(!node.status().to_string().contains("sesame"));
    assert!(!node.read("config.minisig").contains("sesame"));
}

#[test]
fn heats_own_inputs_are_allowed_and_can_be_pinned() {
    let (node, heat) = (server(), Listener::new());
    let recorded = fixture("typed-inputs", &heat)["deployments"][0].take();
    let pins = [
        "in_number=2.5",
        "in_boolean=true",
        "in_json={\"key\": [1, null, \"\\u00e9\"]}",
        "in_list=[\"a\", \"b\"]",
        "in_list_as_text=a,b",
        "in_string_given_map={'key': True}",
        "in_defaulted=7",
        "in_unset_string=",
        "in_unset_number=0",
        "in_undeclared=3",
    ];
    let flags = pins.map(|pin| ["--input", pin]).concat();
    node.deploy(node.signed("lab", recorded.clone(), &flags)).complete();
    let flags = [&flags[..], &["--input", "deploy_action=DELETE"]].concat();
    node.deploy(node.signed("lab", recorded, &flags)).failed_with("\"deploy_action\" does not");
}

#[test]
fn every_other_option_is_signed() {
    let node = server();
    let flags = ["--option", "debug=true", "--option", "tool={b: [1], a: x}"];
    let options = json!({"tool": {"a": "x", "b": [1]}, "debug": true});
    let signed = node.signed("lab", marking().with("options", options), &flags);
    node.deploy(signed.clone()).complete();
    for (name, value) in [("debug", json!("true")), ("tool", json!({})), ("more", json!(null))] {
        let mut changed = signed.clone();
        changed["options"][name] = value;
        assert_refused(&node, changed, &format!("the option \"{name}\" is not as it was signed"));
    }
    let mut fewer = signed;
    fewer["options"].as_object_mut().unwrap().remove("debug");
    assert_refused(&node, fewer, "the option \"debug\"");
}

#[test]
fn a_signature_ends_when_it_expires() {
    let node = server();
    node.deploy(node.signed("lab", marking(), &["--expires", "2h"])).complete();
    for (when, shown) in [
        ("2020-02-03", "2020-02-03T00:00:00Z"),
        ("2020-02-03T04:05:06Z", "2020-02-03T04:05:06Z"),
        ("2020-02-03T04:05:06+01:30", "2020-02-03T02:35:06Z"),
    ] {
        let signed = node.signed("lab", marking(), &["--expires", when]);
        assert_refused(&node, signed, &format!("the signature expired at {shown}"));
    }
}

#[test]
fn a_server_that_knows_its_own_id_does_not_take_the_senders_word() {
    let (node, ours, other) = (server(), uuid::Uuid::new_v4(), uuid::Uuid::new_v4());
    let for_server = |signed: uuid::Uuid, claimed: uuid::Uuid| {
        node.signed("lab", marking(), &["--server", &signed.to_string()])
            .with_input("deploy_server_id", claimed.to_string())
    };
    let elsewhere = "the signature is for the server";
    node.write("var/lib/cloud/data/instance-id", "i-0000002a\n");
    node.deploy(for_server(ours, ours)).complete();
    assert_refused(&node, for_server(other, ours), elsewhere);
    assert_refused(&node, node.signed("lab", marking(), &["--server", "any"]), elsewhere);

    node.write("var/lib/cloud/data/instance-id", format!("{ours}\n"));
    node.deploy(for_server(ours, ours)).complete();
    assert_refused(&node, for_server(other, other), &format!("and this is \"{ours}\""));
    let in_capitals = ours.to_string().to_uppercase();
    node.deploy(node.signed("lab", marking(), &["--server", &in_capitals])).complete();
}

#[test]
fn a_script_may_lose_what_an_editor_added_but_gain_none_of_it() {
    let node = server();
    let (unix, windows) = ("#!/bin/sh\necho hi\n", "\u{feff}#!/bin/sh\r\necho hi\r\n");
    let sign = |text| node.sign_file("lab", ("a.sh", text), &["--group", "script"]);
    let sent = |text: &str, signature: &str| with_signature(deployment("script", text), signature);
    let signature = sign(windows);
    for text in [windows, &windows[3..], unix, unix.trim_end(), &format!("{unix}\n\n")] {
        assert_eq!(node.deploy(sent(text, &signature)).complete()["deploy_stdout"], "hi\n");
    }
    let signature = sign(unix);
    for text in [windows, &windows[3..], &format!("\u{feff}{unix}")] {
        assert_refused(&node, sent(text, &signature), "CRLF line ends or a byte order mark");
    }
    for text in ["#!/bin/sh\necho hi\r\n", "#!/bin/sh\necho hi \n", ""] {
        assert_refused(&node, sent(text, &signature), CHANGED);
    }
}

#[test]
fn a_signature_may_be_saved_any_way_that_keeps_its_lines() {
    let node = server();
    let signed = node.signed("lab", marking(), &["--input", "a"]);
    let text = signed["options"]["signature"].as_str().unwrap();
    let untidy = format!("\u{feff}\r\n{}", text.replace('\n', " \r\n\r\n  "));
    node.deploy(with_signature(marking(), &untidy)).complete();
    for (signature, cause) in [
        (text.replace('\n', " "), "in a `|` block"),
        (text.replace("{\"a\": null}", "{\"BASH_ENV\": null}"), "does not match its own text"),
        (format!("{text}{}", " ".repeat(16 << 10)), "over the limit"),
        (" \n".into(), UNSIGNED),
    ] {
        assert_refused(&node, with_signature(marking(), &signature), cause);
    }
    assert_refused(&node, marking().with("options", json!({"signature": 1})), "must be a .minisig");
}

#[test]
fn a_software_component_is_signed_whole() {
    let node = server();
    node.write("create.sh", "echo created\n");
    let file = "configs:\n- {tool: script, config: {get_file: create.sh}}\n\
                - {tool: script, actions: [DELETE], config: echo deleted}";
    let configs = json!({"configs": [
        {"actions": ["CREATE", "UPDATE"], "config": "echo created\n", "tool": "script"},
        {"actions": ["DELETE"], "config": "echo deleted", "tool": "script"},
    ]});
    let sign = |group| node.sign_file("lab", ("app.yaml", file), &["--group", group]);
    let whole = with_signature(deployment("component", configs.clone()), &sign("script"));
    assert_eq!(node.deploy(whole).complete()["deploy_stdout"], "created\n");
    let whole = with_signature(deployment("component", configs.clone()), &sign("component"));
    let deleting = whole.clone().with_input("deploy_action", "DELETE");
    assert_eq!(node.deploy(deleting).complete()["deploy_stdout"], "deleted\n");
    // This goes by the journal's record, which holds only one action's config as `config`.
    assert_contains(node.run(&["retry", &whole.id()]).ok(), "deleted");

    let mut changed = whole.clone();
    changed["config"]["configs"][1]["config"] = "echo other".into();
    assert_refused(&node, changed, CHANGED);
    assert_refused(&node, whole.clone().with("options", json!({})), UNSIGNED);
    let part = whole.with("group", "script").with("config", "echo deleted");
    assert_refused(&node, part.clone(), "is for the group \"component\"");
    assert_refused(&node, part.with("component", configs), "not that of its software component");
}

#[test]
fn a_structured_config_differs_only_where_it_has_get_input() {
    let node = server();
    let table = "[hook.json-file]\nwrite = ['{root}/out']";
    node.policy(&format!("{table}\n{SIGNED_BY_LAB}"));
    let out = node.at("out/a.json");
    let file =
        format!("{out}:\n  enabled: yes\n  n: {{get_input: n}}\n  list: [{{get_input: word}}]");
    let flags = ["--group", "json-file", "--input", "n=4", "--input", "word"];
    let signature = node.sign_file("lab", ("a.yaml", &file), &flags);
    let sent = |n: i32, word: &str, enabled: bool| {
        let config = json!({&out: {"list": [word], "n": n, "enabled": enabled}});
        let inputs = json!([
            {"name": "n", "type": "String", "value": 4},
            {"name": "word", "type": "String", "value": "any"},
        ]);
        with_signature(deployment("json-file", config).with("inputs", inputs), &signature)
    };
    for changed in [sent(5, "any", true), sent(4, "other", true), sent(4, "any", false)] {
        assert_refused(&node, changed, CHANGED);
    }
    for (pointer, name) in [("/n", "n"), ("/list/0", "word")] {
        let mut left = sent(4, "any", true);
        *left["config"][&out].pointer_mut(pointer).unwrap() = json!({"get_input": name});
        assert_refused(&node, left, &format!("lacks the value of the input \"{name}\""));
    }
    node.deploy(sent(4, "any", true)).complete();
    assert_contains(node.read("out/a.json"), "\"any\"");
}

#[test]
fn a_file_passes_as_data_only_where_that_was_meant() {
    let node = server();
    node.policy(&format!("[hook.json-file]\n{SIGNED_BY_LAB}[hook.salt]\n{SIGNED_BY_LAB}"));
    let (map, list) = (json!({"a": 1}), json!([1]));
    for (name, config, flags) in [
        ("a.txt", &map, &["json-file", "--as", "text"][..]),
        ("a.yaml", &map, &["json-file", "--as", "text"]),
        ("a.yaml", &map, &["salt"]),
        ("a.yaml", &list, &["json-file"]),
    ] {
        let file = (name, &*config.to_string());
        let signature = node.sign_file("lab", file, &[&["--group"], flags].concat());
        let sent = with_signature(deployment(flags[0], config.clone()), &signature);
        assert_refused(&node, sent, "only text was signed");
    }
    let flags = ["--group", "json-file", "--as", "structured"];
    let signature = node.sign_file("lab", ("a.txt", "{}"), &flags);
    node.deploy(with_signature(deployment("json-file", json!({})), &signature)).complete();
    assert_refused(&node, with_signature(deployment("json-file", "{}"), &signature), CHANGED);
}

#[test]
fn a_pinned_value_cannot_come_as_another_type() {
    let node = server();
    for (pin, good, bad) in [
        ("a=false", json!(false), json!("false")),
        ("a=\"false\"", json!("false"), json!(false)),
        ("a=[]", json!([]), json!("[]")),
        ("a=", json!(""), json!(null)),
    ] {
        let signed = node.signed("lab", marking(), &["--input", pin]);
        node.deploy(signed.clone().with_input("a", good)).complete();
        assert_refused(&node, signed.with_input("a", bad), "needs its `type`");
    }

    node.policy(&format!("[hook.json-file]\n{SIGNED_BY_LAB}"));
    let flags = ["--group", "json-file", "--input", "a=False"];
    let signature = node.sign_file("lab", ("a.yaml", "/a: {get_input: a}"), &flags);
    let sent = deployment("json-file", json!({"/a": false})).with_input("a", "False");
    assert_refused(&node, with_signature(sent, &signature), "lacks the value of the input");
}

#[test]
fn only_a_pinned_value_may_hold_what_a_tool_would_evaluate() {
    let node = server();
    let signed = node.signed("lab", marking(), &["--input", "free", "--input", "pinned={{ a }}"]);
    let signed = signed.with_input("pinned", "{{ a }}");
    node.deploy(signed.clone().with_input("free", json!({"a": {"b": "{\"c\": 5}%"}}))).complete();
    for (name, value) in [
        ("deploy_stack_id", json!("a {{ 1 + 1 }}")),
        ("free", json!({"a": ["{% if a %}"]})),
        ("free", json!({"{# a #}": 1})),
        ("free", json!("#jinja2:variable_start_string:'['\n")),
        ("free", json!("%{facts.a}")),
    ] {
        let cause = format!("the input \"{name}\" is not pinned, and holds");
        assert_refused(&node, signed.clone().with_input(name, value), &cause);
    }
}
