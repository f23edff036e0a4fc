use super::{gated, keystone, login, node_and_heat};
use crate::support::*;

pub fn with_login(deployment: Value, keystone: &Listener) -> Value {
    let inputs = [
        ("deploy_auth_url", format!("{}/v3/", keystone.url)),
        ("deploy_user_id", "u".into()),
        ("deploy_password", "pa$$ word".into()),
        ("deploy_project_id", "p".into()),
        ("deploy_region_name", "two".into()),
        ("deploy_stack_id", "name/id".into()),
        ("deploy_resource_name", "a/../b?c".into()),
    ];
    inputs
        .into_iter()
        .fold(deployment, |deployment, (name, value)| deployment.with_input(name, value))
}

#[test]
fn heat_signal_posts_to_the_resource() {
    let cloud = keystone("orchestration", |_| Answer::status(200));
    let applied = Node::with_policy(HOST_SCRIPTS).deploy(with_login(script("true"), &cloud));
    let path = "/service/two/public/stacks/name/id/resources/a%2F..%2Fb%3Fc/signal";
    assert_eq!(cloud.signals_for(path), [applied.complete().clone()]);
}

#[test]
fn fault_5_zaqar_signal_uses_the_v2_api_within_its_limit() {
    let cloud = keystone("messaging", |_| Answer::status(201));
    let noisy =
        with_login(script("yes | head -c 400000"), &cloud).with_input("deploy_queue_id", "q");
    let applied = Node::with_policy(HOST_SCRIPTS).deploy(noisy);
    let expected = json!({"messages": [{"ttl": 600, "body": applied.complete()}]});
    assert_eq!(cloud.signals_for("/service/two/public/v2/queues/q/messages"), [expected]);
    assert!((240_000..262_144).contains(&cloud.received()[1].body.len()));
}

#[test]
fn fault_2_a_result_outlives_an_outage_and_a_restart_and_holds_up_nothing() {
    let (node, heat) = node_and_heat();
    let (first, second) =
        (script("echo once"), script(&format!("echo ran > {}", node.at("second"))));
    heat.answer_signals_with(503);
    heat.list(&[&first, &second]);
    let agent = node.agent();
    node.wait_for_file("second");
    wait_until("repeated attempts", || {
        heat.signals_for(&first).len() > 1 && !heat.signals_for(&second).is_empty()
    });
    node.kill_everything();
    drop(agent);

    heat.answer_signals_with(200);
    let _agent = node.agent();
    wait_until("delivery", || node.status()["status"] == "done");
    assert!(heat.signals_for(&first).iter().all(|signal| signal["deploy_stdout"] == "once\n"));
}

#[test]
fn fault_3_a_refused_result_is_reported_and_waits_for_retry() {
    for status in [401, 404] {
        let (node, heat) = node_and_heat();
        let listed = script("true");
        heat.answer_signals_with(status);
        heat.list(&[&listed]);
        assert_contains(node.agent_once(), "undeliverable");
        node.agent_once();
        assert_eq!(heat.signals_for(&listed).len(), 1);
        let item = node.status()["deployments"][0].clone();
        assert_eq!(item["status"], "undelivered");
        assert_contains(item["reason"].as_str().unwrap(), &status.to_string());

        assert_eq!(node.run(&["retry", &listed.id()]).code, 1);
        heat.answer_signals_with(200);
        node.run(&["retry", &listed.id()]).ok();
        assert_eq!(node.status()["deployments"][0]["status"], "complete");
    }
}

#[test]
fn an_expired_url_is_answered_under_the_servers_own_credentials_or_reported() {
    let (node, expired) =
        (Node::with_policy(HOST_SCRIPTS), Listener::answering(|_| Answer::status(403)));
    let slow = || {
        script("true")
            .signalling(&expired)
            .with_input("deploy_stack_id", "name/id")
            .with_input("deploy_resource_name", "slow")
    };
    let ran = Ran::of(&mut node.apply_command(&slow()));
    assert_eq!(ran.code, 1);
    assert_contains(ran.stderr, "signal_transport: HEAT_SIGNAL");

    let cloud = keystone("orchestration", |_| Answer::status(200));
    node.settings(&format!("collectors = heat\n{}", login("heat", &cloud)));
    Ran::of(&mut node.apply_command(&slow())).ok();
    assert_eq!(cloud.signals_for("/stacks/name/id/resources/slow/signal").len(), 1);

    node.settings("[cfn]\nmetadata_url = http://127.0.0.1:1/\nstack_name = s\npath = a.b\naccess_key_id = OWN\nsecret_access_key = s");
    Ran::of(&mut node.apply_command(&slow()));
    assert!(expired.signals_for("OWN").is_empty(), "the server's key went to another host");
}

/// Gives the node a CFN key for `heat`, and makes a deployment whose URL there has expired.
fn expired_at(node: &Node, heat: &Listener, path: &str) -> Value {
    let keys = "stack_name = s\npath = a.b\naccess_key_id = OWN\nsecret_access_key = s";
    node.settings(&format!("collectors = cfn\n[cfn]\nmetadata_url = {}/v1/\n{keys}", heat.url));
    let url = format!("{}{path}?Timestamp=2020-01-01T00%3A00%3A00Z", heat.url);
    script("true").with_input("deploy_signal_id", url)
}

#[test]
fn the_servers_own_key_signs_nothing_but_a_signal() {
    let (node, heat) =
        (Node::with_policy(HOST_SCRIPTS), Listener::answering(|_| Answer::status(403)));
    Ran::of(&mut node.apply_command(&expired_at(&node, &heat, "/v1/")));
    assert_eq!(heat.signals().len(), 1);
}

#[test]
fn a_passing_403_to_the_servers_own_signature_loses_no_result() {
    let mut refusals = 0..1;
    let heat = Listener::answering(move |request| {
        let is_taken = request.path.contains("OWN") && refusals.next().is_none();
        Answer::status(if is_taken { 200 } else { 403 })
    });
    let node = Node::with_policy(HOST_SCRIPTS);
    Ran::of(&mut node.apply_command(&expired_at(&node, &heat, "/v1/signal/arn"))).ok();
    assert_eq!(heat.signals_for("OWN").len(), 2);
}

#[test]
fn a_403_to_the_servers_own_signature_is_final_after_an_hour_and_ten_attempts_in_a_row() {
    let (node, heat) = node_and_heat();
    let listed = expired_at(&node, &heat.listener, "/v1/signal/arn");
    let field = format!("<b>{}</b>", json!({"deployments": [listed]}));
    let wrappers = ["StackResourceDetail", "DescribeStackResourceResult", "Response"];
    heat.serve(wrappers.iter().fold(field, |inner, tag| format!("<{tag}>{inner}</{tag}>")));
    heat.answer_signals_with(403);
    node.agent_once();

    let file = format!("var/lib/heatshield/unfinished/{}", listed.id());
    let marker = || serde_json::from_str::<Value>(&node.read(&file)).unwrap();
    let (first, long_ago) = (marker(), json!(std::time::UNIX_EPOCH));
    for (status, since, count, is_final) in [
        (403, &first["refused_since"], 100, false),
        (403, &long_ago, 1, false),
        (503, &long_ago, 100, false),
        (403, &long_ago, 9, true),
    ] {
        let earlier = first.clone().with("refused_since", since.clone()).with("refusals", count);
        node.write(&file, earlier.to_string());
        heat.answer_signals_with(status);
        node.agent_once();
        assert_eq!(marker()["undeliverable"], is_final, "{status} {since} {count}");
        let starts_anew = marker()["refusals"] == 0 && marker()["refused_since"].is_null();
        assert_eq!(starts_anew, status != 403 || is_final, "{status} {since} {count}");
    }
}

#[test]
fn no_result_is_sent_for_an_id_that_was_replaced_while_its_hook_ran() {
    let (node, heat) = node_and_heat();
    let (old, new) = (
        script(&format!("{}\nsleep 1.1", gated(&node)["config"].as_str().unwrap())),
        script("true"),
    );
    heat.list(&[&old]);
    // With `--once` the agent does not poll meanwhile, so the pass must ask for itself.
    let mut agent = node.start(&mut node.command(&["agent", "--once"]));
    node.wait_for_file("runs");
    heat.list(&[&new]);
    node.write("go", "");
    agent.0.wait().unwrap();
    node.agent_once();
    assert_eq!([&old, &new].map(|one| heat.signals_for(one).len()), [0, 1]);
    assert_contains(node.run(&["retry", &old.id()]).stderr, "no longer lists it");
}

#[test]
fn an_old_result_is_held_until_heat_says_that_it_is_still_wanted() {
    let (node, heat) = node_and_heat();
    let old = script("true");
    heat.answer_signals_with(503);
    heat.list(&[&old]);
    node.agent_once();
    let attempts = heat.signals_for(&old).len();
    heat.answer_signals_with(200);
    heat.answer_polls_with(503);
    heat.list(&[]);
    node.agent_once();
    heat.answer_polls_with(200);
    node.agent_once();
    assert_eq!(heat.signals_for(&old).len(), attempts);
}

#[test]
fn a_merged_config_that_arrives_in_mid_refresh_is_answered_only_once_it_is_applied() {
    let (node, heat) = node_and_heat();
    node.write("usr/libexec/os-apply-config/templates/etc/app", "v={{v}}");
    let part = format!(
        "#!/bin/sh\ncat {0}/etc/app >> {0}/seen; echo >> {0}/seen; until [ -e {0}/go ]; do sleep 0.02; done",
        node.at("")
    );
    node.write_program("usr/libexec/os-refresh-config/pre-configure.d/10-slow", &part);
    let _agent = node.agent();
    node.wait_for_file("seen");
    let merged = deployment("os-apply-config", json!({"v": 1}));
    heat.list(&[&merged]);
    heat.wait_for_polls(3);
    // The next refresh stops at its start, so whatever Heat has by then came from the first.
    node.write_program(
        "usr/libexec/os-refresh-config/post-configure.d/10-shut",
        &format!("#!/bin/sh\nrm -f {}", node.at("go")),
    );
    node.write("go", "");
    wait_until("the next refresh", || node.read("seen").contains("v="));
    assert!(heat.signals_for(&merged).is_empty());
    node.write("go", "");
    heat.result_of(&merged);
    assert_eq!(node.read("etc/app"), "v=1");
}

#[test]
fn bad_settings_on_disk_do_not_keep_a_result_from_heat() {
    let (node, heat) = node_and_heat();
    let listed = script("true");
    heat.answer_signals_with(503);
    heat.list(&[&listed]);
    let _agent = node.agent();
    heat.result_of(&listed);
    node.write("etc/os-collect-config.conf.d/typo.conf", "oops");
    heat.answer_signals_with(200);
    wait_until("delivery", || node.status()["deployments"][0]["status"] == "complete");
}

#[test]
fn an_error_in_zaqars_backlog_lets_no_stale_result_out() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let mut first = Some(script("true").signalling(&heat));
    let zaqar = keystone("messaging", move |_| match first.take() {
        Some(one) => {
            Answer::body(json!({"messages": [{"body": {"deployments": [one]}}]}).to_string())
        }
        None => Answer::status(503),
    });
    node.settings(&format!("collectors = zaqar\n{}", login("zaqar", &zaqar)));
    node.agent_once();
    assert_eq!(node.status()["deployments"][0]["status"], "undelivered");
    assert!(heat.signals().is_empty());
}

#[test]
fn retry_goes_by_the_settings_that_the_agent_was_given() {
    let (node, heat) = node_and_heat();
    std::fs::rename(node.path("etc/os-collect-config.conf"), node.path("other.conf")).unwrap();
    let old = script("true");
    heat.answer_signals_with(404);
    heat.list(&[&old]);
    node.run(&["agent", "--once", "--config-file", "other.conf"]).ok();
    heat.list(&[]);
    assert_contains(node.run(&["retry", &old.id()]).stderr, "no longer lists it");
}

#[test]
fn a_refusal_that_may_pass_is_tried_again() {
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    for (status, header, made, attempts) in [
        (403, "Via", now.as_str(), 3),
        (403, "Via", "2020-01-01T00%3A00%3A00Z", 1),
        (498, "Via", "", 3),
        (413, "Retry-After", "", 3),
        (413, "Via", "", 1),
    ] {
        let mut refusals = 0..2;
        let heat = Listener::answering(move |_| {
            Answer::status(refusals.next().map_or(200, |_| status)).header(header, "0")
        });
        let url = format!("{}/signal?Timestamp={made}", heat.url);
        let deployment = script("true").with_input("deploy_signal_id", url.as_str());
        let ran = Ran::of(&mut Node::with_policy(HOST_SCRIPTS).apply_command(&deployment));
        assert_eq!((heat.received().len(), ran.code == 0), (attempts, attempts > 1), "{status}");
    }
}

#[test]
fn the_object_for_an_update_is_of_a_later_second_than_the_update() {
    let (arrival, arrived) = std::sync::mpsc::channel();
    let gateway = Listener::answering(move |_| {
        arrival.send(std::time::SystemTime::now()).unwrap();
        Answer::status(201)
    });
    let update = script("date +%s.%N")
        .signalling(&gateway)
        .with_input("deploy_signal_verb", "PUT")
        .with_input("deploy_action", "UPDATE");
    let ran = Node::with_policy(HOST_SCRIPTS).deploy(update);
    let updated: f64 = ran.text("deploy_stdout").trim().parse().unwrap();
    let [modified] = Vec::from_iter(arrived.try_iter())[..] else { panic!("not one object") };
    let modified = modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
    assert!(modified as f64 > updated.round());
}
