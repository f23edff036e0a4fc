//! Which deployments run, in what order, and when they run again.

use super::*;

#[test]
fn deployments_run_after_what_they_need_and_otherwise_by_name() {
    let text = template(
        "",
        &[
            echo("last", "{get_attr: [middle, result]}"),
            echo("middle", "m"),
            line(4, "depends_on: port"),
            line(2, "port: {type: OS::Neutron::Port, properties: {name: {get_attr: [z, result]}}}"),
            echo("z", "z"),
            echo("a", "a"),
            echo("second", "2"),
            line(6, "name: 20-second"),
            echo("first", "1"),
            line(6, "name: 10-first"),
            line(2, "unused: {type: Acme::Thing, depends_on: [unused, nothing]}"),
        ],
    );
    let ran = apply(&Node::with_policy(HOST_SCRIPTS), text, &[]);
    assert_eq!(results(&ran), ["10-first=1", "20-second=2", "z=z", "a=a", "middle=m", "last=m"]);
    assert_eq!((ran.code, ran.stderr.as_str()), (0, ""));
}

#[test]
fn a_failure_stops_only_its_dependents_and_is_tried_again() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let text = template(
        "",
        &[
            echo("bad", &format!("fail, mended: {}", node.at("mended"))),
            echo("good", "g"),
            line(2, "between: {type: OS::Heat::None, depends_on: bad}"),
            echo("child", "c"),
            line(4, "depends_on: between"),
            echo("grandchild", "{get_attr: [child, result]}"),
            echo("other", "{get_attr: [good, result]}"),
        ],
    );
    let ran = apply(&node, &text, &[]);
    let expected = ["bad failed", "good=g", "child skipped", "other=g", "grandchild skipped"];
    assert_eq!((results(&ran), ran.code), (expected.map(String::from).into(), 1));
    let shown = node.run(&["apply", "heat/stack.yaml"]).stdout;
    assert_contains(shown, "grandchild (script): skipped: it depends on `bad`, which did not");

    node.write("mended", "");
    let expected = ["bad=fail", "good skipped", "child=c", "other skipped", "grandchild=c"];
    assert_eq!(results(&apply(&node, &text, &[])), expected);
}

#[test]
fn only_what_has_changed_runs_again_even_if_it_changes_back() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let second = "{list_join: ['', [{get_attr: [one, result]}, {get_param: word}]]}";
    let text = template("  word: {type: string}", &[echo("one", "x"), echo("two", second)]);
    let with = |flags: &[&str]| results(&apply(&node, &text, &[&["--parameter"], flags].concat()));
    assert_eq!(with(&["word=a"]), ["one=x", "two=xa"]);
    assert_eq!(with(&["word=a"]), ["one skipped", "two skipped"]);
    assert_eq!(with(&["word=b"]), ["one skipped", "two=xb"]);
    assert_eq!(with(&["word=a"]), ["one skipped", "two=xa"]);
    assert_eq!(with(&["word=a", "--force"]), ["one=x", "two=xa"]);

    let id = apply(&node, &text, &["--parameter", "word=a"]).applied()[0].0.id();
    node.write(&format!("var/lib/heat-config/deployed/{id}.notify.json"), "");
    apply(&node, &text, &["--parameter", "word=a"]).applied()[1].failed_with("with --force");
}

#[test]
fn nothing_is_signalled_whatever_inputs_the_template_sets() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let inputs = format!("x, deploy_signal_id: '{}/signal'", heat.url);
    let ran = apply(&node, template("", &[echo("one", &inputs)]), &[]);
    assert_eq!(results(&ran), ["one=x"]);
    assert!(heat.signals().is_empty());
}

#[test]
fn conditions_and_actions_leave_deployments_out() {
    let text = template(
        "  big: {type: boolean, default: no}\nconditions:\n  big: {get_param: big}",
        &[
            echo("always", "{if: [big, {get_attr: [extra, result]}, small]}"),
            echo("extra", "{get_param: image}"),
            line(4, "condition: big"),
            echo("farewell", "{get_attr: [server, name]}"),
            line(6, "actions: [DELETE]"),
        ],
    );
    let node = Node::with_policy(HOST_SCRIPTS);
    let ran = apply(&node, &text, &[]);
    assert_eq!(results(&ran), ["always=small"]);
    assert_contains(ran.stderr, "`farewell` is left out");
    let ran = apply(&node, &text, &["--parameter", "big=true", "--parameter", "image=i"]);
    assert_eq!(results(&ran), ["extra=i", "always=i"]);

    let ran = apply(&node, template("", &[echo("one", "x"), line(4, "condition: no")]), &[]);
    assert_eq!((ran.json(), ran.code), (json!([]), 0));
    assert_contains(ran.stderr, "nothing runs");
}

#[test]
fn one_of_several_servers_is_chosen_and_the_others_outputs_are_supplied() {
    let text = template(
        "  db: {type: string}",
        &[
            echo("schema", "s").replace("get_resource: server", "get_param: db"),
            echo("site", "{get_attr: [schema, result]}"),
            echo("all", "a").replace("Deployment", "DeploymentGroup").replace(
                "server: {get_resource: server}",
                "servers: {w: {get_resource: server}, d: {get_param: db}}",
            ),
            echo("after", "{get_attr: [all, result, w]}"),
        ],
    );
    let node = Node::with_policy(HOST_SCRIPTS);
    assert_contains(refusal(apply(&node, &text, &[])), "choose with --server: db, server");
    assert_contains(refusal(apply(&node, &text, &["--server", "web"])), "one of: db, server");
    assert_eq!(results(&apply(&node, &text, &["--server", "db"])), ["schema=s", "all=a"]);
    let error = refusal(apply(&node, &text, &["--server", "server"]));
    assert_contains(
        error,
        "--parameter schema.result=VALUE  # `site` needs it, and another server",
    );
    let ran = apply(&node, &text, &["--server", "server", "--parameter", "schema.result=v1"]);
    assert_eq!(results(&ran), ["site=v1", "all=a", "after=a"]);
}

#[test]
fn merged_configs_add_up_and_one_that_is_refused_fails() {
    let merged = |name: &str, kind: &str, config: &str| {
        format!(
            "  {name}_config: {{type: OS::Heat::{kind}Config, properties: {{config: {config}}}}}\n  \
             {name}:\n    type: OS::Heat::{kind}Deployment\n    properties: \
             {{server: {{get_resource: server}}, config: {{get_resource: {name}_config}}}}\n"
        )
    };
    let text = template(
        "",
        &[
            merged("one", "Structured", "{a: 1}"),
            merged("two", "Structured", "{b: {get_input: deploy_action}}"),
            line(4, "depends_on: one"),
            merged("groupless", "Software", "echo"),
            echo("after", "x"),
            line(4, "depends_on: groupless"),
        ],
    );
    let node = Node::with_policy(&format!("merge_config = true\n{HOST_SCRIPTS}"));
    node.write("usr/libexec/os-apply-config/templates/etc/both", "{{a}} {{b}}");
    let ran = apply(&node, text, &[]);
    assert_eq!(results(&ran), ["one skipped", "groupless failed", "after skipped", "two skipped"]);
    ran.applied()[1].failed_with("give it a `group`");
    assert_eq!(node.read("etc/both"), "1 CREATE");
}

#[test]
fn the_example_needs_no_parameters() {
    // With no grant, its first script is refused and nothing touches this machine.
    let ran =
        Node::new().run(&["apply", "--json", repository("examples/app.yaml").to_str().unwrap()]);
    assert_eq!(results(&ran), ["account failed", "service skipped"]);
    ran.applied()[0].failed_with("[hook.script]");
}
