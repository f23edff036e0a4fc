//! The same deployment through a Python hook and through ours, with the same recording fakes.

use std::fs::File;

use super::fake::Host;
use crate::lab::lab_dir;
use crate::support::*;

const STATE: &str = "var/lib/heat-config";

/// A program of heat-agents, with its directories where ours are.
fn python(host: &Host, group: &str, program: &str, deployment: &Value) -> String {
    let mut command = host.program(lab_dir().join("peer/bin/python"));
    command.arg(lab_dir().join(format!("peer/heat-agents/heat-config-{group}/{program}")));
    let prefix = format!("HEAT_{}", group.to_uppercase().replace('-', "_"));
    command
        .env(format!("{prefix}_WORKING"), host.at(&format!("{STATE}/heat-config-{group}")))
        .env(
            format!("{prefix}_OUTPUTS"),
            host.at(&format!("var/run/heat-config/heat-config-{group}")),
        )
        .env("HEAT_CFN_INIT_LAST_METADATA_DIR", host.at("var/cache/heat-cfntools"))
        .env("HEAT_SHELL_CONFIG", host.write("list", json!([deployment]).to_string()))
        .stdin(File::open(host.write("stdin", deployment.to_string())).unwrap());
    host.run(&mut command).ok()
}

/// Both must give the same result, make the same calls and leave the same `files`.
fn assert_agree(tool: &str, deployment: Value, files: &[&str]) {
    let group = deployment["group"].as_str().unwrap();
    let [ours, theirs] = [(); 2].map(|()| {
        let host = Host::granting(group);
        host.fake(tool, r#"printf %s "$1" >&2; exit 3"#);
        host.fake("git", "");
        host
    });
    if group == "docker-compose" {
        let part = "os-refresh-config/configure.d/50-heat-config-docker-compose";
        python(&theirs, group, part, &deployment);
    }
    let result = python(&theirs, group, &format!("install.d/hook-{group}.py"), &deployment);
    assert_eq!(*ours.deploy(&deployment).signal(), result.parse::<Value>().unwrap());
    assert_eq!(ours.calls(), theirs.calls());
    for file in files {
        let file = file.replace('~', &format!("{STATE}/heat-config-{group}"));
        assert_eq!(ours.rootless(&file), theirs.rootless(&file));
        assert_eq!(ours.mode(&file), theirs.mode(&file), "{file}");
    }
}

fn with_inputs(group: &str, config: impl Into<Value>) -> Value {
    deployment(group, config)
        .with("id", "one")
        .with_input("typed", json!({"é": [1.0, null, true]}))
        .with_input("environment", "prod")
        .with_input("deploy_stack_id", "web/1")
}

#[test]
fn ansible_agrees_with_the_python_hook() {
    let options =
        json!({"tags": "a,b", "skip_tags": "c", "modulepath": "/m", "inventory": "hosts"});
    let deployment = with_inputs("ansible", "- hosts: é").with("options", options);
    assert_agree("ansible-playbook", deployment, &["~/one_playbook.yaml", "~/one_variables.json"]);
}

#[test]
fn chef_agrees_with_the_python_hook() {
    let options = json!({"kitchen": "https://git.example/k"});
    let deployment = with_inputs("chef", r#"["recipe[web]"]"#).with("options", options);
    assert_agree("chef-client", deployment, &["~/client.rb", "~/node/node.example.json"]);
}

#[test]
fn cfn_init_and_apply_config_agree_with_the_python_hooks() {
    let deployment = with_inputs("cfn-init", json!({"config": {"b": "é", "a": 1}}));
    assert_agree("cfn-init", deployment, &["var/cache/heat-cfntools/last_metadata"]);
    assert_agree("os-apply-config", with_inputs("apply-config", json!({})), &[]);
}

#[test]
fn docker_cmd_agrees_with_the_python_hook() {
    let config = "
        late: {action: exec, start_order: 1, command: web ls, user: root, privileged: false}
        web:
          image: nginx
          command: [serve, a b]
          env_file: [a.env, '']
          environment: [A=1]
          net: host
          pid: host
          privileged: true
          restart: always
          user: 0
          volumes: ['/a:/b']
        db: {image: pg, detach: false, exit_codes: [3], env_file: b.env}";
    assert_agree("docker", with_inputs("docker-cmd", config), &[]);
}

#[test]
fn docker_compose_agrees_with_the_python_hook() {
    let config = json!({
        "web": {"ports": ["22:22", "8080:80", 443], "env_file": "./a.env", "restart": "no"},
        "db": {"image": "pg:16", "environment": {"B": "é", "A": "1\n2\n", "C": null}, "cpus": 0.5},
    });
    let files = r"[{'file_name': './a.env', 'content': 'A=\'1\'\n'}]";
    let deployment = with_inputs("docker-compose", config).with_input("env_files", files);
    assert_agree("docker-compose", deployment, &["~/test/docker-compose.yml", "~/test/a.env"]);
}

#[test]
fn pyyaml_reads_our_yaml_as_the_data_that_it_was() {
    const PIECES: [&str; 44] = [
        " ",
        "\n",
        "\t",
        "\r",
        ":",
        "#",
        "-",
        "?",
        "'",
        "\"",
        "\\",
        ",",
        "[",
        "{",
        "&",
        "*",
        "!",
        "|",
        "%",
        "~",
        "=",
        "<<",
        ".",
        "_",
        "+",
        "0",
        "1",
        "59",
        "0x",
        "0b",
        "e+1",
        "a",
        "No",
        "null",
        ".inf",
        "---",
        "2001-01-01",
        "T1:00:00",
        " 1:00:00",
        "Z",
        "é",
        "\u{85}",
        "😀",
        "\0",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || -> String {
        (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
    };
    let mut data = Vec::from_iter((0..4000).map(|_| json!({text(): [text(), {text(): text()}]})));
    let numbers: Value = "[1e+22, 1e-07, -0.5]".parse().unwrap();
    data.push(json!({"long".repeat(300): {"a": [[], {}, [[true]]], "b": numbers}}));

    let host = Host::granting("docker-compose");
    host.fake("docker-compose", "");
    host.deploy(&deployment("docker-compose", json!({"data": data}))).complete();
    let load = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";
    let file = host.at(&format!("{STATE}/heat-config-docker-compose/test/docker-compose.yml"));
    let read = Ran::of(host.program(lab_dir().join("peer/bin/python")).args(["-c", load, &file]));
    let read = read.json()["data"].take();
    for (index, item) in data.iter().enumerate() {
        assert_eq!(read[index], *item);
    }
}
