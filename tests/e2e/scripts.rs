//! The group `script` with `exec = "host"`.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn fault_10_null_and_non_text_inputs_arrive_as_text() {
    let inputs = json!([
        {"name": "a", "type": "String", "value": null},
        {"name": "b", "type": "Json", "value": null},
        {"name": "c", "type": "Boolean", "value": false},
        {"name": "d", "type": "Number", "value": 1e22},
        {"name": "e", "type": "String", "value": "$(id) 'é'\n"},
    ]);
    let applied = Node::with_policy(HOST_SCRIPTS)
        .deploy(script(r#"printf '%s|' "$a" "$b" "$c" "$d" "$e""#).with("inputs", inputs));
    assert_eq!(applied.complete()["deploy_stdout"], "||false|1e+22|$(id) 'é'\n|");
}

#[test]
fn fault_11_odd_scripts_run_or_name_the_real_cause() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let run = |config: &str| node.deploy(deployment("script", config));
    assert_eq!(run("echo bare").complete()["deploy_stdout"], "bare\n");
    assert_eq!(run("\u{feff}#!/bin/sh\r\necho crlf\r\n").complete()["deploy_stdout"], "crlf\n");
    run("").complete();
    run("#!/no/such/shell\n").failed_with("is not installed: \"#!/no/such/shell\"");
    node.deploy(script("true").with_input("big", "x".repeat(200_000)))
        .failed_with("\"big\" cannot be an environment variable: it is over");
    node.deploy(script("true").with_input("nul", "a\0b")).failed_with("holds a NUL byte");
}

#[test]
fn fault_12_bad_bytes_are_replaced() {
    let lines = r"printf 'a\377'; printf 'b\377\r\nc\r' > $heat_outputs_path.result";
    let applied = Node::with_policy(HOST_SCRIPTS).deploy(script(lines));
    assert_eq!(
        (applied.text("deploy_stdout"), &applied.complete()["result"]),
        ("a\u{fffd}", &json!("b\u{fffd}\nc\n"))
    );
}

#[test]
fn fault_19_a_second_run_sees_nothing_of_the_first() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let long = script("echo one; echo two; echo old > $heat_outputs_path.result");
    node.deploy(long.clone()).complete();
    let mut again = node.apply_command(&long.with("config", "#!/bin/sh\necho 1\n"));
    let applied = Ran::of(again.arg("--force")).applied();
    assert_eq!(
        *applied[0].complete(),
        json!({"deploy_stdout": "1\n", "deploy_stderr": "", "deploy_status_code": 0})
    );
}

#[test]
fn output_files_cannot_set_the_status_or_the_streams() {
    let names = ["deploy_status_code", "deploy_stdout", "deploy_signal_body"];
    let lines = names.map(|name| format!("printf 0 > $heat_outputs_path.{name}")).join("\n")
        + "\necho real; exit 2";
    let outputs = Value::from_iter(names.map(|name| json!({"name": name})));
    let applied = Node::with_policy(HOST_SCRIPTS).deploy(script(&lines).with("outputs", outputs));
    assert_eq!(
        *applied.signal(),
        json!({"deploy_stdout": "real\n", "deploy_stderr": "", "deploy_status_code": 2})
    );
}

#[test]
fn nothing_written_through_dev_stdout_is_lost() {
    for exec in ["host", "confined"] {
        let node = Node::with_policy(&format!("[hook.script]\nexec = '{exec}'"));
        let applied =
            node.deploy(script("echo a; echo b > /dev/stdout; echo c; echo d > /dev/stderr"));
        assert_eq!(
            (applied.text("deploy_stdout"), applied.text("deploy_stderr")),
            ("a\nb\nc\n", "d\n")
        );
    }
}

#[test]
fn fault_9_a_daemon_that_holds_stdout_lives_on_and_can_still_write() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let (go, done) = (node.at("go"), node.at("done"));
    let daemon = format!(
        "until [ -e {go} ]; do sleep 0.05; done; head -c 1000000 /dev/zero && echo yes > {done}"
    );
    let applied = node.deploy(script(&format!("({daemon}) &\necho started")));
    assert_eq!(applied.complete()["deploy_stdout"], "started\n");
    node.write("go", "");
    node.wait_for_file("done");
}

#[test]
fn fault_9_a_timeout_ends_the_script_and_its_children() {
    let node = Node::with_policy("[hook.script]\nexec = 'host'\ntimeout = '3s'");
    let applied = node.deploy(script("setsid sleep 600 & echo $!; wait"));
    applied.failed_with("limit on time (timeout = \"3s\")");
    wait_until("the child to die", || !is_alive(applied.text("deploy_stdout")));
}

#[test]
fn a_script_that_kills_its_process_group_spares_the_pass() {
    let applied = Node::with_policy(HOST_SCRIPTS).apply(json!([script("kill 0"), script("true")]));
    assert_eq!(applied[0].signal()["deploy_status_code"], -15);
    applied[1].complete();
}

#[test]
fn a_script_that_starts_a_pass_gets_an_error_and_no_deadlock() {
    let node = Node::with_policy(HOST_SCRIPTS);
    let inner = node.write("inner.json", script("true").to_string());
    node.deploy(script(&format!("{BINARY} apply {inner}")))
        .failed_with("a deployment cannot start a pass");
}

#[test]
fn ctrl_c_stops_the_script_and_still_tells_heat() {
    let (node, heat) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    let slow = script(&format!("echo $$ > {}; exec sleep 600", node.at("pid"))).signalling(&heat);
    let mut apply =
        node.start(&mut node.apply_command(&json!([slow, script("true").signalling(&heat)])));
    let pid = node.wait_for_file("pid");
    apply.signal(Signal::INT);
    assert_eq!(apply.0.wait().unwrap().code(), Some(1));
    assert!(!is_alive(&pid));
    let [signal] = &heat.signals()[..] else { panic!("{:?}", heat.signals()) };
    assert_contains(signal["deploy_stderr"].as_str().unwrap(), "interrupted");
}
