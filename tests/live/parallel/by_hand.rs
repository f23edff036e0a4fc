//! With no agent, the pass's own process has the runs.

use std::process::Stdio;

use rustix::process::Signal;

use super::*;

impl Class {
    fn start_apply(&self, list: &[Value]) -> Background {
        let output = std::fs::File::create(self.node.path("applied.json")).unwrap();
        let mut command = self.node.apply_command(&json!(list));
        Background(command.stdout(output).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Each deployment that `apply` printed, with its status.
    fn applied(&self) -> String {
        let list: Vec<Value> = serde_json::from_str(&self.node.read("applied.json")).unwrap();
        let word = |one: &Value| format!("{}:{}", one.id(), one["status"].as_str().unwrap());
        Vec::from_iter(list.iter().map(word)).join(" ")
    }
}

#[test]
fn tenants_take_turns_in_their_own_order_and_the_operator_waits_for_none() {
    let (class, heat) = (Class::new(2), Listener::new());
    let mut list = Vec::from(["a1", "a2", "a3", "b1", "c1"].map(|name| class.work(name)));
    let merged = deployment("os-apply-config", json!({"key": 1})).with("id", "merged");
    list.extend([operators("own").signalling(&heat), merged.signalling(&heat)]);
    let mut apply = class.start_apply(&list);

    class.expect_starts("a1 b1");
    for id in ["own", "merged"] {
        assert_eq!(heat.wait_for_signal(id)["deploy_status_code"], 0);
    }
    class.node.deploy(operators("other")).complete();
    assert_eq!(class.node.status()["status"], "running");
    assert_eq!(class.item("a1")["status"], "running");
    assert_eq!(class.item("b1")["status"], "running");
    assert_eq!(class.item("a3")["waiting_for"], "a1");
    assert_eq!(class.item("c1")["reason"], "waiting for a free slot (parallel = 2)");

    class.let_end("a1");
    class.expect_starts("a1 b1 c1");
    class.let_end("b1 c1");
    class.expect_starts("a1 a2 b1 c1");
    wait_until("c1 to end", || class.item("c1")["status"] == "complete");
    assert_eq!(class.item("a3")["waiting_for"], "a2");
    class.let_end("a2 a3");
    assert!(apply.0.wait().unwrap().success());
    assert_eq!(
        class.applied(),
        "a1:complete a2:complete a3:complete b1:complete c1:complete own:complete merged:complete"
    );
}

#[test]
fn a_tenant_finds_what_the_operator_did_before_it_in_the_list() {
    let class = Class::new(2);
    class.policy(2, "read = ['{root}/srv']");
    let file = class.node.write("srv/notice", "old");
    let list = [
        script(&format!("sleep 1; echo new >{file}")),
        deployment("student-a", format!("#!/bin/sh\ncat {file}")),
    ];
    assert_eq!(class.node.apply(json!(list))[1].complete()["deploy_stdout"], "new\n");
}

#[test]
fn each_run_is_printed_whole() {
    let class = Class::new(2);
    let list = json!([class.work("a1"), class.work("b1"), class.work("b1")]);
    let file = class.node.write("list.json", list.to_string());
    let printed = std::thread::scope(|scope| {
        let apply = scope.spawn(|| class.node.run(&["apply", &file]).ok());
        class.expect_starts("a1 b1");
        class.let_end("a1 b1");
        apply.join().unwrap()
    });
    for name in ["a1", "b1"] {
        assert_contains(&printed, &format!("  | this is {name}\n  | {name} ends\n"));
    }
    assert_contains(&printed, "it is listed twice");
    assert_contains(&printed, "2 complete, 0 failed, 1 skipped");
}

#[test]
fn killing_the_pass_with_eight_runs_under_way_gives_eight_true_answers() {
    let (class, heat) = (Class::new(8), Listener::new());
    let running = ["a1", "b1", "c1", "d1", "e1", "f1", "g1", "h1"];
    let names = ["a0"].iter().chain(&running).chain(&["h2"]);
    let list = Vec::from_iter(names.map(|name| class.work(name).signalling(&heat)));
    class.let_end("a0 h2");
    let apply = class.start_apply(&list);
    class.expect_starts(&format!("a0 {}", running.join(" ")));
    assert_eq!(heat.wait_for_signal("/a0")["deploy_status_code"], 0);
    assert!(class.scripts() >= 8);
    drop(apply);
    wait_until("the scripts to end", || class.scripts() == 0);

    class.node.apply(json!(list));
    for name in running {
        let signals = heat.signals_for(&format!("/{name}"));
        assert_eq!(signals.len(), 1);
        assert_contains(failure(&signals[0]), "interrupted");
        assert_contains(failure(&signals[0]), &format!("this is {name}"));
    }
    assert_eq!(heat.wait_for_signal("/h2")["deploy_status_code"], 0);
    class.expect_starts(&format!("a0 {} h2", running.join(" ")));
}

#[test]
fn a_pass_that_is_told_to_stop_answers_its_runs_and_starts_no_more() {
    let class = Class::new(2);
    let mut apply = class.start_apply(&["a1", "a2", "b1", "c1"].map(|name| class.work(name)));
    class.expect_starts("a1 b1");
    apply.signal(Signal::TERM);
    assert_eq!(apply.0.wait().unwrap().code(), Some(1));
    assert_eq!(class.applied(), "a1:failed a2:skipped b1:failed c1:skipped");
    class.expect_starts("a1 b1");
}

#[test]
fn a_group_that_may_reboot_the_machine_keeps_the_order_of_the_list() {
    let class = Class::new(2);
    class.policy(2, "reboot = true");
    let _apply = class.start_apply(&[class.work("a1"), class.work("b1")]);
    class.expect_starts("a1");
    assert_eq!(class.item("b1")["waiting_for"], "a1");
}

#[test]
fn a_template_that_waits_for_a_tenant_keeps_no_other_pass_waiting() {
    let class = Class::new(2);
    let config = json!({"group": "student-a", "config": class.work("a1")["config"]});
    let step = json!({"config": {"get_resource": "config"}, "server": "lab"});
    let resources = json!({
        "config": {"type": "OS::Heat::SoftwareConfig", "properties": config},
        "step": {"type": "OS::Heat::SoftwareDeployment", "properties": step},
    });
    let template = json!({"heat_template_version": "2018-08-31", "resources": resources});
    let file = class.node.write("stack.yaml", template.to_string());
    let mut apply = class.node.start(&mut class.node.command(&["apply", &file]));
    class.expect_starts("a1");
    class.node.deploy(operators("own")).complete();
    class.let_end("a1");
    assert!(apply.0.wait().unwrap().success());
}

#[test]
fn runs_do_not_use_up_each_others_processes() {
    let class = Class::new(2);
    let table = |name| class.table(name) + "processes = 40\n";
    class.policy(2, &format!("{}{}", table("plain-a"), table("plain-b")));
    let list = ["a", "b"].map(|name| {
        let script = class.work(name)["config"].as_str().unwrap().to_owned();
        let busy = "#!/bin/sh\nfor _ in $(seq 34); do sleep 600 & done";
        deployment(&format!("plain-{name}"), script.replacen("#!/bin/sh", busy, 1)).with("id", name)
    });
    let mut apply = class.start_apply(&list);
    class.expect_starts("a b");
    class.let_end("a b");
    assert!(apply.0.wait().unwrap().success());
}
