//! `apply` with a HOT template. `tests/live/templates.rs` compares our reading with Heat's.

mod faults;
mod holding;
mod running;
mod types;
mod values;

use crate::support::*;

/// A server that takes parameters which have no defaults, and a script that shows its input `text`.
const COMMON: &str = r#"
  server:
    type: OS::Nova::Server
    properties: {image: {get_param: image}, user_data: {digest: [md5, {get_file: absent}]}}
  echo:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: text}]
      outputs: [{name: result}]
      config: |
        #!/bin/sh
        printf %s "$text" > "$heat_outputs_path.result"
        [ "$text" != fail ] || [ -e "$mended" ]
"#;

/// `parameters` are lines of that section. Other sections may follow them.
fn template(parameters: &str, resources: &[String]) -> String {
    format!(
        "heat_template_version: 2021-04-16\nparameters:\n  image: {{type: string}}\n{parameters}\n\
         resources:{COMMON}{}",
        resources.concat()
    )
}

/// A deployment of `echo` to `server`.
fn echo(name: &str, text: &str) -> String {
    format!(
        "  {name}:\n    type: OS::Heat::SoftwareDeployment\n    properties:\n      \
         server: {{get_resource: server}}\n      config: {{get_resource: echo}}\n      \
         input_values: {{text: {text}}}\n"
    )
}

/// A line of a resource's definition, or a whole resource on one line.
fn line(indent: usize, text: &str) -> String {
    format!("{:indent$}{text}\n", "")
}

fn apply(node: &Node, template: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let file = node.write("heat/stack.yaml", template);
    node.run(&[&["apply", "--json", &file], flags].concat())
}

/// Each deployment as `NAME=RESULT`, or with its status if it did not complete.
#[track_caller]
fn results(ran: &Ran) -> Vec<String> {
    let describe = |one: &Applied| {
        let name = one.0["name"].as_str().unwrap();
        match one.status() {
            "complete" => format!("{name}={}", one.text("result")),
            status => format!("{name} {status}"),
        }
    };
    ran.applied().iter().map(describe).collect()
}

/// The error of a template that is refused before anything has run.
#[track_caller]
fn refusal(ran: Ran) -> String {
    assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{}", ran.stderr);
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    ran.stderr
}
