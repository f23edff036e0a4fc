//! Signed deployments, with the real minisign, the real `openstack` client and the real Heat.

use crate::lab::Stack;
use crate::support::*;

#[track_caller]
fn shell(node: &Node, lines: &str) -> String {
    let lines = format!("heatshield() {{ {BINARY} \"$@\"; }}\n{lines}");
    Ran::of(node.program("sh").args(["-ec", &lines]).env("HOME", node.root())).ok()
}

#[test]
fn minisigns_keys_sign_and_minisign_verifies_as_the_manual_says() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}signed_by = ['{{root}}/lab.pub']"));
    let manual = std::fs::read_to_string(repository("docs/signing.md")).unwrap();
    let verify = manual.split("```").find(|block| block.contains("minisign -V")).unwrap();
    node.write("setup.sh", "echo signed\n");
    // These make a record of nearly the greatest length.
    let inputs = String::from_iter((0..515).map(|n| format!(" --input i{n:04}")));
    for generate in ["minisign -G -W", "printf 'word\\nword\\n' | minisign -G"] {
        shell(&node, &format!("{generate} -f -p lab.pub -s lab.key"));
        let sign = "echo word | heatshield sign setup.sh --key lab.key --group script";
        shell(&node, &format!("{sign}{inputs}"));
        assert_contains(shell(&node, verify.strip_prefix("sh").unwrap()), "verified");
        let signature = node.read("setup.sh.minisig");
        node.deploy(with_signature(deployment("script", "echo signed"), &signature)).complete();
    }
    let ran = node.run(&["sign", "setup.sh", "--key", "lab.key", "--group", "script"]);
    assert_contains(ran.stderr, "password");
}

#[test]
fn a_plan_runs_only_what_is_signed_and_its_suggestion_keeps_the_key() {
    let node = Node::with_policy(&format!("{HOST_SCRIPTS}{SIGNED_BY_LAB}approval = true"));
    node.new_key("lab");
    let signed = node.signed("lab", script("echo signed"), &[]);
    let file = node.write("list.json", json!([script("echo unsigned"), signed]).to_string());
    let planned = node.run(&["plan", &file, "--json"]).applied();
    assert_eq!(planned[0].failed_with("this one is unsigned").text("deploy_stdout"), "");
    assert_eq!(planned[1].complete()["deploy_stdout"], "signed\n");
    assert_contains(node.run(&["plan", &file, "--suggest-policy"]).stdout, "signed_by = ");

    node.run(&["apply", &file]);
    node.run(&["plan", &signed.id()]).ok();
    node.new_key("lab");
    node.run(&["plan", &signed.id(), "--json"]).applied()[0].failed_with("not among the usable");
}

#[test]
fn what_heat_makes_of_a_signed_template_still_passes_and_an_added_input_fails_the_stack() {
    let node = Node::with_policy(&format!(
        "{HOST_SCRIPTS}{SIGNED_BY_LAB}[hook.json-file]\nwrite = ['{{root}}/out']\n{SIGNED_BY_LAB}"
    ));
    node.new_key("lab");
    let (out, template) = (node.at("out/a.json"), include_str!("signed.yaml"));
    node.write("signed.yaml", template.replace("/etc/example.json", &out));
    let report = "printf '%s' \"é $port $debug $unset $word\" > \"$heat_outputs_path.result\"";
    node.write("windows.sh", format!("\u{feff}#!/bin/sh\r\n{report}\r\n"));
    node.write("block.sh", "#!/bin/sh\r\necho block\r\n");
    node.write("settings.yaml", format!("{out}: {{workers: {{get_input: workers}}, ratio: 1.50}}"));
    node.write("create.sh", "printf created > \"$heat_outputs_path.result\"\n");
    node.write(
        "app.yaml",
        "- {tool: script, config: {get_file: create.sh}}\n\
         - {tool: script, actions: [DELETE], config: touch \"$HEATSHIELD_ROOT/deleted\"}",
    );
    shell(
        &node,
        "sign() { heatshield sign --key lab.key \"$@\"; }
         sign windows.sh --group script --expires 1d --option 'tool={level: 2, fast: yes}' \\
             --input port=8080 --input debug=true --input unset= --input word
         sign block.sh --group script
         sign settings.yaml --group json-file --input workers=4
         sign app.yaml --group component
         sed -i 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/' windows.sh.minisig",
    );
    let stack = Stack::create_with_client(&node, "signed.yaml");
    node.write("etc/os-collect-config.conf", "[DEFAULT]\npolling_interval = 1");
    stack.boot(&node);
    let _agent = node.agent();
    stack.reaches("CREATE_COMPLETE");
    assert_eq!(stack.output("report"), "é 8080 true  hello");
    assert_eq!(stack.output("component"), "created");
    assert_contains(node.read("out/a.json"), "\"workers\": 4");

    stack.update(json!({"more_inputs": {"BASH_ENV": "/dev/null"}}));
    assert_contains(stack.reaches("UPDATE_FAILED"), "non-zero status");
    assert_contains(node.status().to_string(), "does not allow the input \\\"BASH_ENV\\\"");
    stack.delete();
    wait_until("the component's last action", || node.path("deleted").exists());
}
