//! Prometheus's own tool reads `metrics_file`, and the manual's alerts.

use std::fs::{self, File};

use crate::support::*;

#[test]
fn promtool_accepts_the_metrics_and_the_manuals_alerts() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let settings = format!("[DEFAULT]\ncollectors = request\nmetrics_file = {}", node.at("a.prom"));
    node.write("etc/os-collect-config.conf.d/metrics.conf", settings);
    heat.list(&[&script("true")]);
    heat.answer_signals_with(404);
    node.agent_once();
    let metrics = node.read("a.prom");
    assert_contains(&metrics, "\nheatshield_undelivered_results 1\n");

    let check = |file: &str| {
        let file = File::open(node.path(file)).unwrap();
        Ran::of(node.program("promtool").args(["check", "metrics"]).stdin(file))
    };
    let checked = check("a.prom");
    assert_eq!((checked.code, checked.stderr.as_str()), (0, ""));
    node.write("cut.prom", &metrics[..metrics.len() - 2]);
    assert_ne!(check("cut.prom").code, 0);

    let manual = fs::read_to_string(repository("docs/agent.md")).unwrap();
    let rules = manual.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    Ran::of(node.program("promtool").args(["check", "rules", &node.write("rules.yml", rules)]))
        .ok();
    for name in regex_lite::Regex::new(r"heatshield_\w+").unwrap().find_iter(rules) {
        assert_contains(&metrics, &format!("# TYPE {} ", name.as_str()));
    }
}
