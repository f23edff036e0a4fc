//! The audit record says what a run used.

use crate::support::*;

/// Spends one second of CPU in a child, and then holds three processes and 20 MB for a while.
const WORK: &str = "(ulimit -t 1; while :; do :; done) 2>/dev/null
held=$(head -c 20000000 /dev/zero | tr '\\0' x)
sleep 2 & sleep 2; wait
head -c 300000 /dev/zero >left
printf 12345";

/// The kernel holds a process to `ulimit -t` by samples, which run ahead on a busy machine.
const LEAST_CPU_MS: u64 = 500;

fn used_by(table: &str, lines: &str) -> (Value, String) {
    let (node, listed) = (Node::with_policy(&format!("[hook.script]\n{table}")), script(lines));
    node.deploy(listed.clone());
    let used = node.status()["deployments"][0]["audit"]["used"].clone();
    (used, node.run(&["status", &listed.id()]).ok())
}

#[test]
fn a_confined_run_has_every_figure() {
    let (used, shown) = used_by("exec = 'confined'", &format!("exec 2>/dev/null\n{WORK}"));
    for (key, least) in
        [("cpu_ms", LEAST_CPU_MS), ("memory", 20_000_000), ("processes", 3), ("disk", 300_000)]
    {
        assert!(used[key].as_u64().unwrap() >= least, "{key}: {used}");
    }
    assert_eq!(used["output"], 5);
    assert_contains(&shown, " ms, memory ");
}

#[test]
fn what_was_not_measured_is_left_out() {
    let (used, shown) = used_by("exec = 'host'", WORK);
    assert!(used["cpu_ms"].as_u64().unwrap() >= LEAST_CPU_MS, "{used}");
    assert!(["memory", "processes", "disk"].iter().all(|key| used[key].is_null()), "{used}");
    assert_contains(&shown, " ms, output 1 KiB\n");
}

#[test]
fn a_run_that_is_ended_at_a_limit_is_counted_too() {
    let lines = "(ulimit -t 1; while :; do :; done); yes";
    for exec in ["confined", "host"] {
        let (used, _) = used_by(&format!("exec = '{exec}'\noutput = '1MiB'"), lines);
        assert!(used["cpu_ms"].as_u64().unwrap() >= LEAST_CPU_MS, "{used}");
        assert!(used["output"].as_u64().unwrap() > 1 << 20, "{used}");
    }
}
