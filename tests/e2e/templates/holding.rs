//! Templates under `approval = true`.

use super::*;

/// The group `script` needs approval, and the group `free` does not.
fn node() -> Node {
    let free = "[hook.free]\nsource = 'builtin:script'\nexec = 'host'";
    Node::with_policy(&format!("{HOST_SCRIPTS}approval = true\n{free}"))
}

/// Like [`echo`], in the group `free`.
fn free(name: &str, text: &str) -> String {
    let config = COMMON.split_once("  echo:").unwrap().1.replace("group: script", "group: free");
    let deployment =
        echo(name, text).replace("resource: echo", &format!("resource: {name}_config"));
    format!("  {name}_config:{config}{deployment}")
}

/// Each deployment that `status` knows, as `NAME STATUS`.
fn statuses(node: &Node) -> Vec<String> {
    let status = node.run(&["status", "--all", "--json"]).json();
    let describe = |one: &Value| format!("{} {}", one["name"], one["status"]).replace('"', "");
    let mut all = Vec::from_iter(status["deployments"].as_array().unwrap().iter().map(describe));
    all.sort();
    all
}

fn deploy_approved(node: &Node, text: &str) -> Vec<String> {
    apply(node, text, &[]);
    node.run(&["approve", "one"]).ok();
    results(&apply(node, text, &[]))
}

#[test]
fn each_step_waits_for_approval_unless_the_template_has_replaced_it() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}approval = true"));
    let text = |word| template("", &[echo("one", word), echo("two", "{get_attr: [one, result]}")]);
    let id_of = |ran: &Ran, index: usize| ran.applied()[index].0.id();
    let replaced = id_of(&apply(&node, text("old"), &[]), 0);
    let held = apply(&node, text("new"), &[]);
    assert_eq!((results(&held).join(", ").as_str(), held.code), ("one skipped, two skipped", 1));
    assert_ne!(node.run(&["approve", &replaced]).code, 0);

    node.run(&["approve", &id_of(&held, 0)]).ok();
    let held = apply(&node, text("new"), &[]);
    assert_eq!(results(&held), ["one=new", "two skipped"]);
    node.run(&["approve", &id_of(&held, 1)]).ok();
    assert_eq!(results(&apply(&node, text("new"), &[])), ["one skipped", "two=new"]);
}

#[test]
fn a_hold_keeps_only_its_dependents_waiting() {
    let text = template(
        "",
        &[
            echo("one", "fail"),
            free("beside", "b"),
            free("later", "{get_attr: [beside, result]}"),
            free("dependent", "{get_attr: [one, result]}"),
        ],
    );
    let node = node();
    let ran = apply(&node, &text, &[]);
    assert_eq!(results(&ran), ["one skipped", "beside=b", "dependent skipped", "later=b"]);
    assert_contains(ran.stderr, "once it is approved");

    // So it is when a cancelled or a failed one is held for another run.
    node.run(&["cancel", "one"]).ok();
    let ran = apply(&node, text.replace("text: b", "text: c"), &[]);
    assert_eq!(results(&ran), ["one skipped", "beside=c", "dependent skipped", "later=c"]);
    node.run(&["approve", "one"]).ok();
    assert_eq!(results(&apply(&node, &text, &[]))[0], "one failed");
    let ran = apply(&node, &text, &["--force"]);
    assert_eq!(results(&ran), ["one skipped", "beside=b", "dependent skipped", "later=b"]);
}

#[test]
fn a_version_stands_until_another_one_starts() {
    let (node, text) = (node(), |word| template("", &[echo("one", word)]));
    assert_eq!(deploy_approved(&node, &text("v1")), ["one=v1"]);
    apply(&node, text("v2"), &[]);
    assert_contains(statuses(&node).join(", "), "one complete");
    node.run(&["cancel", "one"]).ok();
    assert_eq!(results(&apply(&node, text("v1"), &[])), ["one skipped"]);
    assert_eq!(statuses(&node), ["one complete"]);

    assert_eq!(deploy_approved(&node, &text("v2")), ["one=v2"]);
    assert_eq!(deploy_approved(&node, &text("v1")), ["one=v1"]);

    // It may also be `retry` that starts it.
    let held = apply(&node, text("v3"), &[]).applied()[0].0.id();
    node.run(&["approve", &held]).ok();
    node.run(&["retry", &held]).ok();
    assert_eq!(deploy_approved(&node, &text("v1")), ["one=v1"]);
}

#[test]
fn a_hold_ends_when_its_stack_no_longer_asks_for_it() {
    let (node, first) = (node(), template("", &[echo("one", "v1")]));
    let other = node.run(&["apply", "--json", &node.write("other.yaml", &first)]);
    for resources in [
        vec![free("before", "fail"), echo("one", "v2"), line(4, "depends_on: before")],
        vec![echo("renamed", "v1")],
        vec![echo("one", "v1"), line(4, "condition: no")],
    ] {
        let held = apply(&node, &first, &[]).applied()[0].0.id();
        apply(&node, template("", &resources), &[]);
        assert_eq!(node.run(&["approve", &held]).code, 2, "{resources:?}");
    }
    node.run(&["approve", &other.applied()[0].0.id()]).ok();
}
