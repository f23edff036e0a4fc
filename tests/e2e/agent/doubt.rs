//! An empty reply, an older one and a lost cache take nothing away.

use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};

use heatshield::collect::{self, Collector, Source, stamp};
use heatshield::settings::{Arguments, Settings};

use super::{keystone, login, node_and_heat};
use crate::support::*;

const CACHE: &str = "var/lib/os-collect-config";
const MARK: &str = "var/lib/heatshield/newest-reply.json";

/// Metadata from which [`with_template`] renders `version`.
fn metadata(version: u32) -> String {
    json!({"deployments": [deployment("os-apply-config", json!({"v": version})).with("id", "one")]})
        .to_string()
}

fn with_template(node: &Node) {
    node.write("usr/libexec/os-apply-config/templates/etc/app", "{{v}}");
}

fn source_error(node: &Node) -> String {
    node.status()["sources"][0]["error"]["message"].as_str().unwrap_or_default().into()
}

/// An object store whose one object has a date.
struct Swift {
    listener: Listener,
    object: Arc<Mutex<(u32, &'static str, &'static str)>>,
}

impl Swift {
    fn serving(node: &Node) -> Self {
        let object = Arc::new(Mutex::new((0, "", "")));
        let shared = object.clone();
        let listener = Listener::answering(move |_| {
            let (version, header, date) = *shared.lock().unwrap();
            Answer::body(metadata(version)).header(header, date)
        });
        with_template(node);
        node.poll(&listener.url);
        Self { listener, object }
    }

    /// Serves this version, runs the agent, and returns what is rendered.
    fn offer(&self, node: &Node, version: u32, header: &'static str, date: &'static str) -> String {
        *self.object.lock().unwrap() = (version, header, date);
        node.agent_once();
        node.read("etc/app")
    }
}

#[test]
fn an_empty_reply_keeps_the_last_good_data_and_is_the_sources_error() {
    for (reply, cause) in [("{}", "is empty"), (r#"{"error": "later"}"#, "has no list")] {
        let (node, heat) = node_and_heat();
        with_template(&node);
        heat.serve(metadata(1));
        let _agent = node.agent();
        node.wait_for_file(&format!("{CACHE}/request.json.last"));
        heat.serve(reply);
        heat.wait_for_polls(4);
        assert_contains(source_error(&node), cause);
        assert_eq!(node.read("etc/app"), "1");

        heat.serve(r#"{"deployments": []}"#);
        wait_until("the withdrawal", || node.read("etc/app").is_empty());
        assert_eq!(source_error(&node), "");
    }
}

#[test]
fn an_older_reply_is_refused_by_later_processes_and_after_the_cache_is_lost() {
    let dates = |day| ["Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"][day];
    for (header, old, new) in [
        ("Last-Modified", dates(0), dates(1)),
        ("X-Timestamp", "1700000000.10000", "1700000000.20000"),
    ] {
        let node = Node::new();
        let swift = Swift::serving(&node);
        assert_eq!(swift.offer(&node, 2, header, new), "2");
        assert_eq!(swift.offer(&node, 1, header, old), "2");
        assert_contains(source_error(&node), "older metadata");
        std::fs::remove_dir_all(node.path(CACHE)).unwrap();
        assert_eq!(swift.offer(&node, 1, header, old), "2");
        assert_eq!(swift.offer(&node, 3, header, new), "3");
    }
}

#[test]
fn an_older_reply_is_taken_from_a_new_url_or_once_it_has_stood() {
    let node = Node::new();
    let swift = Swift::serving(&node);
    swift.offer(&node, 1, "X-Timestamp", "300");
    node.poll(&format!("{}/other", swift.listener.url));
    assert_eq!(swift.offer(&node, 2, "X-Timestamp", "200"), "2");

    assert_eq!(swift.offer(&node, 3, "X-Timestamp", "100"), "2");
    let mut mark: Value = serde_json::from_str(&node.read(MARK)).unwrap();
    mark["older_since"]["secs"] = (mark["older_since"]["secs"].as_u64().unwrap() - 901).into();
    node.write(MARK, mark.to_string());
    assert_eq!(swift.offer(&node, 3, "X-Timestamp", "100"), "3");
}

#[test]
fn the_same_reply_under_a_new_date_writes_nothing() {
    let node = Node::new();
    let swift = Swift::serving(&node);
    swift.offer(&node, 1, "X-Timestamp", "100");
    let before = stamp(&node.path(MARK)).unwrap();
    swift.offer(&node, 1, "X-Timestamp", "200");
    assert_eq!(stamp(&node.path(MARK)), Some(before));
}

#[test]
fn templates_are_not_rendered_from_boot_data_alone_once_heat_has_been_heard() {
    for status in [503, 200] {
        let (node, heat) = node_and_heat();
        with_template(&node);
        node.settings(&format!(
            "collectors = heat_local\ncollectors = request\n[request]\nmetadata_url = {}",
            heat.listener.url
        ));
        node.write("var/lib/heat-cfntools/cfn-init-data", r#"{"v": "boot", "deployments": []}"#);
        heat.answer_polls_with(503);
        node.agent_once();
        assert_eq!(node.read("etc/app"), "boot");
        heat.answer_polls_with(200);
        heat.serve(metadata(1));
        node.agent_once();

        std::fs::remove_dir_all(node.path(CACHE)).unwrap();
        heat.answer_polls_with(status);
        heat.serve("{}");
        assert_contains(node.agent_once(), "templates wait for Heat's metadata");
        for name in ["os-refresh-config", "os-apply-config"] {
            Ran::of(node.command(&[]).arg0(name)).ok();
        }
        let applied = deployment("os-apply-config", json!({})).signalling(&heat.listener);
        node.deploy(applied).failed_with("wait for Heat's");
        assert_eq!(node.read("etc/app"), "1");

        heat.answer_polls_with(200);
        heat.serve(metadata(2));
        node.agent_once();
        assert_eq!(node.read("etc/app"), "2");
    }
}

fn collector(node: &Node) -> Collector {
    let settings = Settings::load(&node.paths(), &Arguments::default()).unwrap();
    Collector::new(&node.paths(), &settings, false)
}

#[test]
fn heat_is_reached_only_if_every_transport_gave_data() {
    let (node, _heat) = node_and_heat();
    let zaqar = keystone("messaging", |_| Answer::status(204));
    let more = format!("[DEFAULT]\ncollectors = zaqar\n{}", login("zaqar", &zaqar));
    node.write("etc/os-collect-config.conf.d/more.conf", more);
    assert!(!collector(&node).round().reached_heat);
    node.write(&format!("{CACHE}/zaqar.json"), metadata(1));
    assert!(collector(&node).round().reached_heat);
}

#[test]
fn each_list_is_known_by_its_source_even_when_it_is_kept_in_memory() {
    let (node, _heat) = node_and_heat();
    let (local, cache) = (node.at("local"), node.write("not-a-directory", ""));
    let more = format!(
        "[DEFAULT]\ncollectors = heat_local\ncollectors = local\ncachedir = {cache}\n[local]\npath = {local}"
    );
    node.write("etc/os-collect-config.conf.d/more.conf", more);
    node.write("var/lib/heat-cfntools/cfn-init-data", r#"{"deployments": []}"#);
    node.write("local/site", r#"{"deployments": []}"#);
    let mut collector = collector(&node);
    let keys = collector.round().keys;
    let lists = collect::lists(&collector.cache.paths(&keys));
    let sources = Vec::from_iter(lists.iter().map(|(source, _)| *source));
    assert_eq!(sources, [Source::Heat, Source::Boot, Source::Local]);
}

#[test]
fn settings_without_a_list_are_followed_and_withdraw_nothing() {
    let (node, heat) = node_and_heat();
    with_template(&node);
    heat.serve(metadata(1));
    node.agent_once();
    let moved = Listener::answering(|_| Answer::body(metadata(2)));
    for (url, rendered) in [(&heat.listener.url, "1"), (&moved.url, "2")] {
        let settings = json!({"collectors": ["request"], "request": {"metadata_url": url}});
        heat.serve(json!({"os-collect-config": settings, "deployments": null}).to_string());
        node.agent_once();
        assert_eq!(node.read("etc/app"), rendered);
        assert_eq!(source_error(&node).contains("has no list"), rendered == "1");
    }
}

#[test]
fn after_a_lost_cache_templates_wait_for_a_list() {
    let (node, heat) = node_and_heat();
    with_template(&node);
    // A server that has never had a list needs none.
    for version in ["plain", "still plain"] {
        heat.serve(json!({"v": version}).to_string());
        node.agent_once();
        assert_eq!(node.read("etc/app"), version);
    }
    heat.serve(metadata(1));
    node.agent_once();
    std::fs::remove_dir_all(node.path(CACHE)).unwrap();
    heat.serve(r#"{"error": "maintenance"}"#);
    node.agent_once();
    assert_eq!(node.read("etc/app"), "1");
    assert_contains(node.status()["problems"].to_string(), "no list of deployments");
}

/// Polls `request` from Heat and `heat` from a server of its own, in this order of collectors.
fn two_transports(node: &Node, heat: &MockHeat, order: [&str; 2], other: &Listener) {
    let ([first, second], url) = (order, &heat.listener.url);
    node.settings(&format!(
        "collectors = {first}\ncollectors = {second}\n[request]\nmetadata_url = {url}\n{}",
        login("heat", other)
    ));
}

#[test]
fn a_dead_transport_does_not_hold_up_the_answers_of_another() {
    for order in [["heat", "request"], ["request", "heat"]] {
        let (node, heat) = node_and_heat();
        let dead = Listener::answering(|_| Answer::status(503));
        two_transports(&node, &heat, order, &dead);
        let listed = script("true");
        heat.list(&[&listed]);
        node.agent_once();
        assert_eq!(heat.signals_for(&listed).len(), 1, "{order:?}");
    }
}

#[test]
fn the_old_list_of_a_dead_transport_vouches_for_no_result() {
    let (node, heat) = node_and_heat();
    let dead = Listener::answering(|_| Answer::status(503));
    two_transports(&node, &heat, ["heat", "request"], &dead);
    let replaced = script("true");
    node.write(&format!("{CACHE}/heat.json"), json!({"deployments": [replaced]}).to_string());
    heat.list(&[&replaced]);
    heat.answer_signals_with(503);
    node.agent_once();
    let attempts = heat.signals_for(&replaced).len();
    heat.list(&[]);
    heat.answer_signals_with(200);
    node.agent_once();
    assert!(attempts > 0 && heat.signals_for(&replaced).len() == attempts);
}

#[test]
fn nothing_is_withdrawn_while_the_last_transport_has_no_data() {
    let (node, heat) = node_and_heat();
    let dead = Listener::answering(|_| Answer::status(503));
    two_transports(&node, &heat, ["request", "heat"], &dead);
    let (slow, queued) = (super::gated(&node), script(&format!("touch {}", node.at("ran"))));
    heat.list(&[&slow, &queued]);
    let _agent = node.agent();
    node.wait_for_file("runs");
    heat.list(&[]);
    heat.wait_for_polls(8);
    node.write("go", "");
    node.run(&["status", "--wait"]);
    assert!(node.path("ran").exists());
}
