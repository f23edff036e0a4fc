//! `metrics_file`.

use super::{gated, node_and_heat};
use crate::support::*;

const FILE: &str = "textfiles/new/heatshield.prom";
const LAST_POLL: &str = "heatshield_source_last_success_timestamp_seconds{source=\"request\"}";

fn sample(node: &Node, name: &str) -> Option<u64> {
    let text = std::fs::read_to_string(node.path(FILE)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

#[test]
fn the_file_follows_the_agent_and_holds_no_secret() {
    let (node, heat) = node_and_heat();
    let settings = format!("[DEFAULT]\nmetrics_file = {}", node.at(FILE));
    node.write("etc/os-collect-config.conf.d/metrics.conf", settings);
    let reaches = |name: &str, value: u64| wait_until(name, || sample(&node, name) == Some(value));
    let state = |state: &str| format!("heatshield_deployments{{state=\"{state}\"}}");
    let all = [script("exit 1"), gated(&node), script("true")];
    heat.list(&all.each_ref());
    let mut masked = node.program("sh");
    let agent = node.start(masked.args(["-c", "umask 077; exec \"$0\" agent", BINARY]));
    ["failed", "running", "queued"].iter().for_each(|name| reaches(&state(name), 1));
    assert_eq!(
        [FILE, "textfiles/new", "textfiles"].map(|path| node.mode(path)),
        [0o644, 0o755, 0o755]
    );

    heat.answer_signals_with(503);
    node.write("go", "");
    reaches("heatshield_undelivered_results", 2);
    assert!(!node.read(FILE).contains("sesame") && !node.read(FILE).contains("127.0.0.1"));
    heat.answer_signals_with(200);
    reaches(&state("complete"), 2);
    reaches("heatshield_source_up{source=\"request\"}", 1);

    heat.answer_polls_with(503);
    reaches("heatshield_source_up{source=\"request\"}", 0);
    drop(agent);
    let last_poll = sample(&node, LAST_POLL).unwrap();
    assert!(last_poll > 1_700_000_000);
    node.agent_once();
    assert_eq!(sample(&node, LAST_POLL), Some(last_poll));
}

#[test]
fn a_file_that_cannot_be_written_stops_no_deployment() {
    let (node, heat) = node_and_heat();
    node.write("textfiles", "");
    let settings = format!("[DEFAULT]\nmetrics_file = {}", node.at(FILE));
    node.write("etc/os-collect-config.conf.d/metrics.conf", settings);
    let one = script("true");
    heat.list(&[&one]);
    assert_contains(node.agent_once(), "`metrics_file` is out of date");
    assert_eq!(heat.signals_for(&one).len(), 1);
}
