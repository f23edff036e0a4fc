use heatshield::confine::tree;
use rustix::process::{Pid, Signal, kill_process};

use super::{assert_refused, component_starting_with, processes_marked};
use crate::support::*;

fn forever(what: &str) -> Value {
    probe(&[&["forever", what]])
}

#[test]
fn time_is_limited_spinning_sleeping_or_starting_up() {
    let node = Node::with_probe("timeout = '500ms'\n[hook.looping]\ntimeout = '500ms'");
    node.write(
        "var/lib/heat-config/hooks/looping.wasm",
        component_starting_with("(loop br 0)", ""),
    );
    let cases = [forever("spin"), probe(&[&["sleep", "600"]]), deployment("looping", "")];
    assert_refused(&node, cases.map(|case| (case, "limit on time (timeout = \"500ms\")")).into());
}

#[test]
fn a_crash_names_its_functions_inertly_and_within_a_limit() {
    let (node, long) = (Node::new(), "x".repeat(5000));
    let functions = format!(
        r#"(func $outer (@name "{long}") call $inner) (func $inner (@name "a\1b[2Jb") unreachable)"#
    );
    let component = component_starting_with("call $outer", &functions);
    node.write("var/lib/heat-config/hooks/crashing.wasm", component);
    let applied = node.deploy(deployment("crashing", ""));
    applied.failed_with("\n    in a\\u{1b}[2Jb\n    in xxx").failed_with("x…\n    in start");
    assert!(applied.text("deploy_stderr").len() < 1000);
}

#[test]
fn a_call_that_blocks_in_the_kernel_is_timed_out_too() {
    let node = Node::with_probe("timeout = '500ms'\nread = ['{root}/pipes']");
    node.write("pipes/.keep", "");
    Ran::of(node.program("mkfifo").arg("pipes/fifo")).ok();
    assert_refused(
        &node,
        vec![(probe(&[&["read", &node.at("pipes/fifo")]]), "timeout = \"500ms\"")],
    );
}

#[test]
fn each_limit_on_a_component_names_its_key() {
    let node = Node::with_probe(
        "memory = '16MiB'\ndisk = '4MiB'\nfiles = 300\noutput = '1MiB'\nhandles = 50",
    );
    let cases = vec![
        (forever("memory"), "memory = \"16MiB\""),
        (forever("handles"), "handles = 50"),
        (forever("output"), "output = \"1MiB\""),
        (probe(&[&["sparse", "hole"]]), "disk = \"4MiB\""),
        (forever("files"), "files = 300"),
        (probe(&[&["panic"]]), "the hook crashed: wasm trap"),
    ];
    assert_refused(&node, cases);
    assert_refused(&Node::with_probe("disk = '4MiB'"), vec![(forever("disk"), "disk = \"4MiB\"")]);
}

#[test]
fn the_defaults_are_finite() {
    let node = Node::with_probe("");
    assert_refused(
        &node,
        vec![(forever("memory"), "memory = \"512MiB\""), (forever("handles"), "handles = 1000")],
    );
    let explained = node.run(&["policy", "explain", "--json", "probe"]).json();
    assert!(
        explained[0]["grant"]["limits"].as_object().unwrap().values().all(|limit| !limit.is_null())
    );
}

#[test]
fn many_memories_share_one_limit() {
    let node = Node::with_policy("[hook.greedy]\nmemory = '16MiB'");
    node.write(
        "var/lib/heat-config/hooks/greedy.wasm",
        component_starting_with("", &"(memory 128)".repeat(4)),
    );
    assert_refused(&node, vec![(deployment("greedy", ""), "memory = \"16MiB\"")]);
}

#[test]
fn each_limit_on_a_confined_script_names_its_key() {
    let limits = "memory = '32MiB'\ndisk = '4MiB'\nfiles = 300\noutput = '1MiB'\nprocesses = 20";
    let node = Node::with_policy(&format!("[hook.script]\nexec = 'confined'\n{limits}"));
    let cases = vec![
        (
            script("head -c 300000000 /dev/zero | tail -c 250000000 | sleep 600"),
            "memory = \"32MiB\"",
        ),
        (script("head -c 9000000 /dev/zero > big"), "disk = \"4MiB\""),
        (script("for n in 1 2 3; do head -c 3000000 /dev/zero > $n; done"), "disk = \"4MiB\""),
        (script("n=0; while :; do n=$((n + 1)); : > $n; done"), "files = 300"),
        (script("while :; do mkdir d; cd d; done"), "files = 300"),
        (script("yes"), "output = \"1MiB\""),
        (script("for n in $(seq 100); do sleep 600 & done; wait"), "processes = 20"),
    ];
    assert_refused(&node, cases);
    assert_eq!(node.path("var/lib/heatshield/work").read_dir().unwrap().count(), 0);
}

#[test]
fn a_flood_of_output_leaves_the_pass_and_the_log_bounded() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let peak = "grep VmHWM /proc/$PPID/status | tr -dc 0-9";
    let flood = |megabytes| format!("yes {} | head -c {megabytes}000000", "x".repeat(5000));
    let flooding =
        script(&format!("{}; {peak} >&2; echo >&2; {}; {peak} >&2", flood(10), flood(60)));
    let applied = node.deploy(flooding.clone());
    let peaks = Vec::from_iter(
        applied.text("deploy_stderr").lines().map(|line| line.parse::<u64>().unwrap()),
    );
    assert!(peaks[1] < peaks[0] + 4000, "{peaks:?} KiB");
    assert!(node.run(&["logs", &flooding.id()]).ok().len() < 17 << 20);
}

#[test]
fn a_component_may_be_too_large_or_too_slow_to_compile() {
    let node = Node::with_own_cache();
    node.policy("[hook.large]\ncomponent_size = '1KiB'\n[hook.slow]\ncompile_timeout = '100ms'\n[hook.hungry]\ncompile_memory = '24MiB'");
    let function = format!(
        "(func (param i32) (result i32) local.get 0 {})",
        "local.get 0 i32.div_u ".repeat(30_000)
    );
    for group in ["large", "slow", "hungry"] {
        node.write(
            &format!("var/lib/heat-config/hooks/{group}.wasm"),
            component_starting_with("", &function),
        );
    }
    let cases = vec![
        (deployment("large", ""), "component_size = \"1KiB\""),
        (deployment("slow", ""), "compile_timeout = \"100ms\""),
        (deployment("hungry", ""), "compile_memory = \"24MiB\""),
    ];
    assert_refused(&node, cases);
}

#[test]
fn a_worker_that_is_killed_fails_its_deployment_only() {
    let (node, heat) =
        (Node::with_probe("exec = 'confined'\nwrite = ['{root}/out']"), Listener::new());
    let waits = probe(&[&[
        "run",
        "env",
        &format!("mark={}", node.at("")),
        "sh",
        "-c",
        &format!("echo $$ > {}; exec sleep 600", node.at("out/pid")),
    ]])
    .signalling(&heat);
    let next = script("true").signalling(&heat);
    let apply = node.start(&mut node.apply_command(&json!([waits, next])));
    node.wait_for_file("out/pid");
    wait_until("the program to be seen", || processes_marked(&node.at("")) == 1);
    for process in tree::descendants(Pid::from_child(&apply.0)) {
        let name = std::fs::read_to_string(format!("/proc/{}/comm", process.pid.as_raw_nonzero()));
        if name.is_ok_and(|name| name == "hs-worker\n") {
            kill_process(process.pid, Signal::KILL).unwrap();
        }
    }
    assert_eq!(heat.wait_for_signal(&next.id())["deploy_status_code"], 0);
    assert_contains(
        heat.signals()[0]["deploy_stderr"].as_str().unwrap(),
        "worker ended before the hook did (signal: 9",
    );
    assert_eq!(processes_marked(&node.at("")), 0);
}

#[test]
fn a_hook_can_time_out_its_own_program() {
    for exec in ["host", "confined"] {
        let node = Node::with_probe(&format!("exec = '{exec}'"));
        node.deploy(probe(&[&["run-briefly", "sleep", "600"]]))
            .failed_with("did not finish in time");
    }
}

#[test]
fn outputs_that_would_swell_in_the_pass_are_refused_unparsed() {
    let node = Node::new();
    let hook = "#!/bin/sh\nprintf '{\"a\": ['; yes 0, | head -n 200000; echo '0]}'";
    node.write_program("var/lib/heat-config/hooks/many", hook);
    assert_refused(&node, vec![(deployment("many", ""), "JSON values, and the limit is 100000")]);
}

#[test]
fn what_others_write_in_a_grant_is_not_charged_to_the_hook() {
    let node = Node::with_probe("write = ['{root}/out']\ndisk = '1MiB'");
    let big = std::fs::File::create(node.write("out/big", "")).unwrap();
    node.run(&["hook", "precompile", "probe"]).ok();
    let mut apply = node.start(&mut node.apply_command(&probe(&[&["sleep", "1"]])));
    let status = wait_for("the run", || big.set_len(1 << 30).ok().and(apply.0.try_wait().unwrap()));
    assert!(status.success());
}

#[test]
fn memory_counts_after_the_main_thread_has_exited() {
    let node = Node::with_policy(
        "[hook.script]\nexec = 'confined'\nmemory = '64MiB'\nread = ['{root}/bin']",
    );
    let source = "#include <pthread.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
        void *grow(void *_) { usleep(200000); memset(malloc(200 << 20), 1, 200 << 20); sleep(20); return 0; }
        int main() { pthread_t other; pthread_create(&other, 0, grow, 0); syscall(SYS_exit, 0); }";
    let source = node.write("bin/grow.c", format!("#include <sys/syscall.h>\n{source}"));
    Ran::of(node.program("cc").args(["-pthread", "-O0", "-o", "bin/grow", &source])).ok();
    node.deploy(script(&node.at("bin/grow"))).failed_with("memory = \"64MiB\"");
}

#[test]
fn no_process_outlives_an_init_process_that_is_killed() {
    let node = Node::with_policy("[hook.script]\nexec = 'confined'\nwrite = ['{root}/out']");
    let (heat, up) = (Listener::new(), node.at("out/up"));
    let listed = script(&format!("setsid -f sleep 600; sleep 600 & echo up > {up}; wait"));
    let apply = node.start(&mut node.apply_command(&listed.signalling(&heat)));
    node.wait_for_file("out/up");
    let pid = |process: &tree::Process| process.pid.as_raw_nonzero().to_string();
    let is_init = |process: &&tree::Process| {
        std::fs::read_to_string(format!("/proc/{}/comm", pid(process)))
            .is_ok_and(|name| name == "hs-init\n")
    };
    let all = tree::descendants(Pid::from_child(&apply.0));
    let init = all.iter().find(is_init).unwrap().pid;
    let below = tree::descendants(init);
    kill_process(init, Signal::KILL).unwrap();
    assert_contains(heat.wait_for_signal("")["deploy_stderr"].as_str().unwrap(), "init process");
    assert!(below.len() >= 3 && !below.iter().any(|process| is_alive(&pid(process))));
}
