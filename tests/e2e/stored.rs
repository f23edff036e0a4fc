//! State that a release has written opens in every later one. The fixtures are never regenerated.

use crate::support::*;

#[test]
fn the_state_of_0_1_opens_whole() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let stored = repository("tests/fixtures/state-0.1/var/lib");
    for part in ["heat-config", "heatshield"] {
        Ran::of(
            node.program("cp")
                .args(["-r", "--no-preserve=all"])
                .arg(stored.join(part))
                .arg("var/lib"),
        )
        .ok();
    }
    let item = |id: &str| node.run(&["status", "--json", id]).json()["deployments"][0].clone();
    for (id, status, reason) in [
        ("refused", "failed", "policy does not let the hook write"),
        ("undeliverable", "undelivered", "undeliverable: http://127.0.0.1:18599 answered 404"),
        ("interrupted", "queued", "interrupted"),
        ("rebooting", "queued", "waiting for a reboot"),
    ] {
        assert_eq!(item(id)["status"], status);
        assert_contains(item(id)["reason"].as_str().unwrap(), reason);
    }
    assert_eq!(item("complete")["status"], "complete");
    assert_eq!(item("complete")["audit"]["grant"]["exec"], "host");
    assert_eq!(
        item("refused")["audit"]["refusals"][0],
        json!({"write-dir": "/etc/puppet/hieradata"})
    );
    assert_eq!(node.run(&["logs", "complete"]).ok(), "out| hello\nheatshield: complete\n");

    let again = |id: &str| node.deploy(script("true").with("id", id));
    assert_eq!(again("complete").status(), "skipped");
    again("interrupted").failed_with("out| started");
    again("rebooting").complete();
}

#[test]
fn a_commit_in_format_1_is_recovered_and_shown() {
    let node = Node::with_policy(HOST_SCRIPTS);
    // As a crash between the commit and the journal's result leaves them.
    let deployment = script("exit 1").with("id", "site");
    node.write("var/lib/heat-config/deployed/site.json", deployment.to_string());
    node.write("var/lib/heatshield/unfinished/site", "");
    std::fs::create_dir(node.path("var/lib/heatshield/changes")).unwrap();
    let mut copy = node.program("cp");
    copy.args(["-r", "--no-preserve=all"]).arg(repository("tests/fixtures/changes-1"));
    Ran::of(copy.arg("var/lib/heatshield/changes/open")).ok();

    node.run(&["recover"]).ok();
    assert_contains(node.read("var/lib/heat-config/deployed/site.notify.json"), "active");
    let shown = node.run(&["diff", "site"]).ok();
    for part in ["attribute user.a set", "-old\n+new\n", "(link to conf", "app.service: reload"] {
        assert_contains(&shown, part);
    }

    let kept = heatshield::files::list(&node.path("var/lib/heatshield/changes/kept")).unwrap();
    std::fs::write(kept[0].join("0.json"), r#"{"version": 2}"#).unwrap();
    assert_contains(node.run(&["diff", "site"]).stderr, "from a later heatshield");
}

#[test]
fn holds_in_format_1_hold_and_approve_and_no_other_approves() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}approval = true"));
    let fixture = |id: &str| {
        std::fs::read_to_string(repository(&format!("tests/fixtures/held-1/{id}.json"))).unwrap()
    };
    let store =
        |id: &str, text: &str| node.write(&format!("var/lib/heatshield/held/{id}.json"), text);
    store("held", &fixture("held"));
    assert_eq!(node.status()["deployments"][0]["status"], "held");

    let text = fixture("approved");
    let deployment = serde_json::from_str::<Value>(&text).unwrap()["deployment"].clone();
    for unusable in [&text[..text.len() - 1], &text.replace("\"version\":1", "\"version\":2")] {
        store("approved", unusable);
        assert_eq!(node.deploy(deployment.clone()).status(), "skipped");
    }
    store("approved", &text);
    assert_eq!(node.deploy(deployment).complete()["deploy_stdout"], "approved\n");
}
