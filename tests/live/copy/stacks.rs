//! Isolated scripts in a stack on the real Heat.

use crate::lab::Stack;
use crate::support::*;

/// The second script reads what the first one has committed.
const TEMPLATE: &str = r#"
heat_template_version: 2021-04-16
parameters:
  file: {type: string}
resources:
  server:
    type: OS::Heat::DeployedServer
  append:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: file}, {name: word}]
      outputs: [{name: result}]
      config: |
        #!/bin/sh -e
        mkdir -p "${file%/*}"
        echo "$word as $(whoami)" >>"$file"
        cat "$file" >"$heat_outputs_path.result"
  first:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: append}
      input_values: {file: {get_param: file}, word: first}
  second:
    type: OS::Heat::SoftwareDeployment
    depends_on: first
    properties:
      server: {get_resource: server}
      config: {get_resource: append}
      input_values: {file: {get_param: file}, word: second}
outputs:
  result: {value: {get_attr: [second, result]}}
"#;

#[test]
fn a_stack_completes_and_its_changes_are_real() {
    let node = Node::with_policy("[hook.script]\nexec = 'isolated'\nwrite = ['{root}/srv']");
    std::fs::create_dir(node.path("srv")).unwrap();
    let settings = "[DEFAULT]\npolling_interval = 2\n[ec2]\nmetadata_url = http://127.0.0.1:1/";
    node.write("etc/os-collect-config.conf", settings);
    let stack = Stack::create(TEMPLATE, json!({"file": node.at("srv/site/words")}));
    stack.boot(&node);
    let _agent = node.agent();

    stack.reaches("CREATE_COMPLETE");
    let words = "first as root\nsecond as root\n";
    assert_eq!(stack.output("result"), words);
    assert_eq!(node.read("srv/site/words"), words);
}
