//! A file system that is really full: a small tmpfs in a mount namespace of the test's own.

use crate::support::*;

/// Runs `lines` with the node's `var` on 3 MiB. `fill` takes all that is left.
fn on_small_disk(node: &Node, lines: &str) -> String {
    let setup = format!(
        "mkdir -p var; mount -t tmpfs -o size=3m,mode=755 tmpfs var
        agent() {{ {BINARY} agent --once || true; }}
        fill() {{ cat /dev/zero > var/filler 2> /dev/null || true; }}
        {BINARY} hook precompile script"
    );
    let ran = Ran::of(node.program("unshare").args([
        "--mount",
        "sh",
        "-ec",
        &format!("{setup}\n{lines}"),
    ]));
    ran.stderr.clone() + &ran.ok()
}

#[test]
fn fault_18_a_result_that_cannot_be_stored_is_still_signalled() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let filling = script(&format!(
        "echo ran >> {}; cat /dev/zero > {} 2> /dev/null; echo full",
        node.at("runs"),
        node.at("var/filler")
    ));
    heat.list(&[&filling]);
    assert_contains(
        on_small_disk(&node, "agent; agent; rm var/filler; agent"),
        "could not be stored",
    );
    assert_eq!(
        heat.signals_for(&filling),
        [json!({"deploy_stdout": "full\n", "deploy_stderr": "", "deploy_status_code": 0})]
    );
    assert_eq!(node.read("runs"), "ran\n");
}

#[test]
fn fault_18_a_disk_that_is_full_beforehand_fails_the_deployment_with_that_cause() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let unlucky = script(&format!("echo ran >> {}", node.at("runs")));
    heat.list(&[&unlucky]);
    on_small_disk(&node, "fill; agent; agent; rm var/filler; agent");
    let [signal] = &heat.signals_for(&unlucky)[..] else { panic!("{:?}", heat.listener.signals()) };
    assert_contains(signal["deploy_stderr"].as_str().unwrap(), "No space left on device");
    assert!(!node.path("runs").exists());
}

/// A server whose image renders `etc/app` from a config that Heat lists.
fn merging() -> (Node, MockHeat, Value) {
    let node = Node::with_own_cache();
    node.write("usr/libexec/os-apply-config/templates/etc/app", "{{a}}");
    let (heat, config) = (MockHeat::serving(&node), deployment("os-apply-config", json!({"a": 1})));
    heat.list(&[&config]);
    (node, heat, config)
}

/// Leaves room in `var/run`, as a real server has.
const OWN_RUN: &str = "mkdir -p var/run; mount -t tmpfs -o mode=755 tmpfs var/run";

#[test]
fn a_config_whose_success_cannot_be_stored_stays_merged() {
    let (node, heat, config) = merging();
    // The failed signal leaves the empty file that stands in for the result.
    heat.answer_signals_with(404);
    on_small_disk(&node, &format!("{OWN_RUN}; fill; agent; agent; rm var/filler; agent"));
    assert_eq!(heat.signals_for(&config)[0]["deploy_status_code"], 0);
    assert_eq!(node.read("etc/app"), "1");
}

#[test]
fn a_refusal_that_cannot_be_stored_is_not_sent() {
    let (node, heat, config) = merging();
    node.policy("merge_config = false");
    let loosen = "rm var/filler etc/heatshield/policy.toml";
    on_small_disk(&node, &format!("{OWN_RUN}; fill; agent; agent; {loosen}; agent"));
    let [signal] = &heat.signals_for(&config)[..] else { panic!("{:?}", heat.listener.signals()) };
    assert_eq!((&signal["deploy_status_code"], node.read("etc/app")), (&json!(0), "1".into()));
}

#[test]
fn status_shows_the_list_that_the_agent_has_only_in_memory() {
    let remount = |mode| format!("mount -o remount,bind,{mode} var/lib");
    for (spoil, mend, cause, shown) in [
        ("fill".into(), "rm var/filler".into(), "No space left on device", "failed"),
        (remount("ro"), remount("rw"), "Read-only file system", "queued"),
    ] {
        let node = Node::with_own_cache();
        node.policy(HOST_SCRIPTS);
        let (heat, listed) = (MockHeat::serving(&node), script("true"));
        let steps = format!(
            "{OWN_RUN}; mount --bind var/lib var/lib; agent; {spoil}
            {BINARY} agent 2> agent.log & echo $! > spoilt
            await() {{ until [ -e $1 ]; do sleep 0.05; done; }}
            await mend; {mend}; await end; kill $!"
        );
        std::thread::scope(|scope| {
            scope.spawn(|| on_small_disk(&node, &steps));
            let agent = node.wait_for_file("spoilt");
            let status = || {
                let enter = ["--mount", "--target", agent.trim(), BINARY, "status", "--json"];
                Ran::of(node.program("nsenter").args(enter)).json()
            };
            heat.list(&[&listed]);
            heat.wait_for_polls(4);
            let settled = || Some(status()).filter(|status| status["status"] != "running");
            let spoilt = wait_for("the pass", settled);
            node.write("mend", "");
            wait_until("the problem to go", || status()["problems"] == json!([]));
            node.write("end", "");
            assert_ne!(spoilt["status"], "done");
            assert_contains(spoilt["problems"].to_string(), cause);
            assert_eq!(spoilt["deployments"][0]["status"], shown);
        });
    }
}

/// Runs `lines` with the node's `var/lib` on a file system of 200 inodes. `use_up` takes all that
/// are left, and `reboot` empties `var/run`.
fn with_few_inodes(node: &Node, lines: &str) -> String {
    let setup = "mkdir -p var/lib; mount -t tmpfs -o nr_inodes=200,mode=755 tmpfs var/lib
        use_up() { n=0; while touch var/lib/filler$n 2> /dev/null; do n=$((n + 1)); done; }
        reboot() { rm -r var/run; }";
    on_small_disk(node, &format!("{setup}\n{lines}"))
}

#[test]
fn with_no_free_inodes_a_deployment_fails_with_that_cause_and_never_runs() {
    let first_pass = format!("echo [] > none.json; {BINARY} apply none.json");
    for steps in [
        "use_up; agent; agent; rm var/lib/filler*; agent; agent".to_owned(),
        format!(
            "{first_pass}; use_up; agent; reboot; agent; reboot; rm var/lib/filler*; agent; agent"
        ),
    ] {
        let node = Node::with_own_cache();
        node.policy(HOST_SCRIPTS);
        let heat = MockHeat::serving(&node);
        let unlucky = script(&format!("echo ran >> {}", node.at("runs")));
        heat.list(&[&unlucky]);
        let shown = with_few_inodes(&node, &format!("{steps}; {BINARY} status --json"));
        let [signal] = &heat.signals_for(&unlucky)[..] else { panic!("{shown}") };
        assert_contains(signal["deploy_stderr"].as_str().unwrap(), "No space left on device");
        assert_contains(shown, r#""status": "failed""#);
        assert!(!node.path("runs").exists());
    }
}

#[test]
fn on_a_read_only_disk_a_deployment_waits_unanswered_and_then_runs_once() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let patient = script(&format!("echo ran >> {}", node.at("runs")));
    heat.list(&[&patient]);
    let steps = format!(
        "echo [] > none.json; {BINARY} apply none.json; mount --bind var/lib var/lib
        mount -o remount,bind,ro var/lib; agent; agent; mount -o remount,bind,rw var/lib; agent"
    );
    assert_contains(on_small_disk(&node, &steps), "Read-only file system");
    let statuses =
        heat.signals_for(&patient).into_iter().map(|one| one["deploy_status_code"].clone());
    assert_eq!((Vec::from_iter(statuses), node.read("runs")), (vec![json!(0)], "ran\n".into()));
}

#[test]
fn a_script_that_has_filled_the_disk_can_still_be_cancelled() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let filling = script(&format!(
        "cat /dev/zero > {} 2> /dev/null; touch {}; sleep 600",
        node.at("var/filler"),
        node.at("full")
    ));
    heat.list(&[&filling]);
    let cancel =
        format!("until [ -e full ]; do sleep 0.05; done; {BINARY} cancel {}", filling.id());
    on_small_disk(&node, &format!("agent & {cancel}; wait"));
    let [signal] = &heat.signals_for(&filling)[..] else { panic!("{:?}", heat.listener.signals()) };
    assert_contains(signal["deploy_stderr"].as_str().unwrap(), "cancelled");
}

#[test]
fn the_limit_on_disk_holds_on_an_overlay_of_two_file_systems() {
    let node = Node::with_own_cache();
    node.policy("[hook.script]\nexec = 'confined'\ndisk = '8MiB'");
    let greedy = script("for n in 1 2 3 4 5 6; do head -c 6M /dev/zero > $n; done");
    node.write("greedy.json", greedy.to_string());
    let lines = format!(
        "mkdir lower upper var; mount -t tmpfs tmpfs upper; mkdir upper/files upper/work
        mount -t overlay -o lowerdir=lower,upperdir=upper/files,workdir=upper/work,xino=off overlay var
        {BINARY} apply --json greedy.json"
    );
    let ran = Ran::of(node.program("unshare").args(["--mount", "sh", "-ec", &lines]));
    ran.applied()[0].failed_with("disk = \"8MiB\"");
}

#[test]
fn the_agent_does_not_call_a_result_lost_while_the_pass_still_has_it() {
    let node = Node::with_own_cache();
    node.policy(HOST_SCRIPTS);
    let heat = MockHeat::serving(&node);
    let (mut attempts, taken) = (0, node.path("taken"));
    let signals = Listener::answering(move |_| {
        attempts += 1;
        if attempts < 5 {
            return Answer::status(503);
        }
        std::fs::write(&taken, "").unwrap();
        Answer::status(200)
    });
    let filling = script(&format!("cat /dev/zero > {} 2> /dev/null; true", node.at("var/filler")));
    heat.serve(json!({"deployments": [filling.signalling(&signals)]}).to_string());
    let lines = format!("{BINARY} agent & until [ -e taken ]; do sleep 0.1; done; kill $!; wait");
    on_small_disk(&node, &lines);
    let statuses = signals.signals().into_iter().map(|one| one["deploy_status_code"].clone());
    assert_eq!(Vec::from_iter(statuses), [0; 5]);
}
