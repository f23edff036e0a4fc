//! A redirect takes a result, a password or a token only where policy lets results go.

use std::os::unix::process::CommandExt;

use super::signalling::with_login;
use super::{keystone, login};
use crate::support::*;

/// Sends every request on to the same path of `target`.
fn redirecting(status: u16, target: &Listener) -> Listener {
    let target = target.url.clone();
    Listener::answering(move |request| {
        Answer::status(status).header("Location", &format!("{target}{}", request.path))
    })
}

/// Keystone, with a service that sends every request on to `target`.
fn cloud_redirecting(service: &'static str, target: &Listener) -> Listener {
    let target = target.url.clone();
    keystone(service, move |_| Answer::status(307).header("Location", &target))
}

fn allowing(servers: &[&Listener]) -> Node {
    let hosts = Vec::from_iter(servers.iter().map(|server| &server.url["http://".len()..]));
    Node::with_policy(&format!("signal_hosts = {hosts:?}\n{HOST_SCRIPTS}"))
}

/// The result is kept from `target` while policy lists only `first`, and arrives once it lists both.
#[track_caller]
fn assert_bounded(deployment: Value, first: &Listener, target: &Listener) {
    let refused = Ran::of(&mut allowing(&[first]).apply_command(&deployment));
    assert!(target.received().is_empty());
    assert_eq!(refused.code, 1);
    assert_contains(&refused.stderr, &format!("redirects to {}", target.url));
    assert_contains(&refused.stderr, "signal_hosts");
    assert!(!refused.stderr.contains("sesame"));

    Ran::of(&mut allowing(&[first, target]).apply_command(&deployment)).ok();
    assert_contains(target.signals().pop().unwrap().to_string(), "deploy_status_code");
}

#[test]
fn a_signed_url_redirects_only_within_signal_hosts() {
    for (status, verb) in [(307, "POST"), (308, "PUT")] {
        let target = Listener::new();
        let heat = redirecting(status, &target);
        let deployment = script("true")
            .with_input("deploy_signal_id", format!("{}/?Signature=sesame", heat.url))
            .with_input("deploy_signal_verb", verb);
        assert_bounded(deployment, &heat, &target);
    }
}

#[test]
fn heat_and_zaqar_redirect_only_within_signal_hosts() {
    let target = Listener::new();
    let cloud = cloud_redirecting("orchestration", &target);
    assert_bounded(with_login(script("true"), &cloud), &cloud, &target);

    let target = Listener::new();
    let cloud = cloud_redirecting("messaging", &target);
    let queued = with_login(script("true"), &cloud).with_input("deploy_queue_id", "q");
    assert_bounded(queued, &cloud, &target);
}

#[test]
fn keystone_redirects_a_login_only_within_signal_hosts() {
    for status in [301, 307] {
        let cloud = keystone("orchestration", |_| Answer::status(200));
        let moved = redirecting(status, &cloud);
        assert_bounded(with_login(script("true"), &moved), &moved, &cloud);
    }
}

#[test]
fn the_second_try_at_an_expired_url_redirects_only_within_signal_hosts() {
    let (expired, target) = (Listener::answering(|_| Answer::status(403)), Listener::new());
    let cloud = cloud_redirecting("orchestration", &target);
    let node = allowing(&[&expired, &cloud]);
    node.settings(&format!("collectors = heat\n{}", login("heat", &cloud)));
    let slow = script("true")
        .signalling(&expired)
        .with_input("deploy_stack_id", "name/id")
        .with_input("deploy_resource_name", "slow");
    assert_contains(Ran::of(&mut node.apply_command(&slow)).stderr, "signal_hosts");
    assert!(target.received().is_empty());
}

#[test]
fn a_completion_signal_redirects_only_within_signal_hosts() {
    let target = Listener::new();
    let heat = redirecting(307, &target);
    let refresh = |node: Node| {
        let metadata = json!({"instance-id": "i-1", "completion-signal": heat.url});
        let file = node.write("collected.json", metadata.to_string());
        Ran::of(node.command(&[]).arg0("os-refresh-config").env("OS_CONFIG_FILES", file)).stderr
    };
    assert_contains(refresh(allowing(&[&heat])), "signal_hosts");
    assert!(target.received().is_empty());
    refresh(allowing(&[&heat, &target]));
    assert_eq!(target.signals().len(), 1);
}

#[test]
fn a_polls_password_and_token_stay_with_the_server_that_was_asked() {
    let (node, target) = (Node::new(), Listener::new());
    for cloud in [redirecting(307, &target), cloud_redirecting("orchestration", &target)] {
        node.settings(&format!("collectors = heat\n{}", login("heat", &cloud)));
        assert_contains(node.agent_once(), "credentials stay with the server");
        assert!(target.received().is_empty());
    }
    let cloud = keystone("orchestration", |request| match request.path.as_str() {
        "/moved" => Answer::body(r#"{"metadata": {"word": "found"}}"#),
        _ => Answer::status(302).header("Location", "/moved"),
    });
    node.settings(&format!("collectors = heat\n{}", login("heat", &cloud)));
    node.agent_once();
    assert_contains(node.read("var/lib/os-collect-config/heat.json"), "found");
    assert_eq!(cloud.received()[2].header("X-Auth-Token"), Some("token-1"));
}
