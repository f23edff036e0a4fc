//! Hooks built with the real toolchains, which `tests/setup/authors` installs.

#[allow(dead_code, reason = "the e2e tests use the rest")]
#[path = "../../hooks/conformance/suite.rs"]
mod conformance;
mod examples;
mod libraries;
mod owners;
mod programs;
pub mod project;
mod tutorial;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use conformance::{Suite, table};
use libraries::Libraries;
use project::Project;

use crate::lab::Stack;
use crate::support::*;

/// Runs the starter's unit test as the manual's table says to.
fn unit_test(project: &Project, language: &str) -> Ran {
    let mut column = table::column(language).into_iter();
    let (_, command) = column.find(|(row, _)| row == table::UNIT_TEST).unwrap();
    project.run(&Vec::from_iter(command.split(' ')))
}

/// A new project, whose unit test has passed.
fn starter(language: &str) -> Project {
    let project = Project::new("greet", language);
    unit_test(&project, language).ok();
    project
}

/// Builds the conformance hook in a starter's place.
fn conformance_in(project: Project, language: &str) -> Project {
    project.copy_from(&format!("tests/hooks/conformance/{language}/."));
    project.copy_from("tests/hooks/conformance/hook.toml");
    project.build();
    project
}

fn starter_then_conformance(language: &str) -> Project {
    let project = starter(language);
    project.greets();
    conformance_in(project, language)
}

#[test]
fn rust_conforms() {
    let project = starter_then_conformance("rust");
    Suite::new(&project.path("conformance.wasm")).check_column("rust");

    std::fs::write(project.path("hook.toml"), "name = 'conformance'").unwrap();
    assert_contains(project.hook(&["build"]).stderr, "says prune = false");
}

#[test]
fn go_conforms() {
    let project = starter_then_conformance("go");
    Suite::new(&project.path("conformance.wasm")).check_column("go");
    Libraries::new(&project.path("conformance.wasm")).check_go();

    std::fs::remove_file(project.path("libraries.go")).unwrap();
    std::fs::write(project.path("main.go"), "package main\nfunc main() { misspelt() }").unwrap();
    let broken = project.hook(&["build"]);
    assert_eq!(broken.code, 2);
    assert_contains(broken.stderr, "undefined: misspelt");
    assert_contains(project.hook(&["inspect"]).stderr, "main.go has changed since");
}

#[test]
fn python_conforms() {
    let project = starter("python");
    let listed = std::fs::read_to_string(project.path("requirements.txt")).unwrap();
    let clients = "httpx==0.29.0\nrequests==2.34.2\n";
    std::fs::write(project.path("requirements.txt"), listed + clients).unwrap();
    let project = conformance_in(project, "python");
    Suite::new(&project.path("conformance.wasm")).check_column("python");
    Libraries::new(&project.path("conformance.wasm")).check_python();
}

#[test]
fn javascript_conforms() {
    let project = conformance_in(starter("js"), "js");
    Suite::new(&project.path("conformance.wasm")).check_column("js");
}

/// A component that holds an interpreter takes a minute to compile.
#[test]
#[ignore = "slow: CONTRIBUTING.md has the command"]
fn the_starters_with_an_interpreter_greet() {
    for language in ["python", "js"] {
        Project::new("greet", language).greets();
    }
}

#[test]
fn typescript_conforms() {
    let project = Project::new("greet", "ts");
    std::fs::write(project.path("wrong.ts"), "export const port: number = '80';").unwrap();
    let mistyped = project.hook(&["build"]);
    assert_eq!(mistyped.code, 2);
    assert_contains(mistyped.stderr, "wrong.ts(1,14): error");
    std::fs::remove_file(project.path("wrong.ts")).unwrap();
    assert_contains(unit_test(&project, "ts").ok(), "pass 2");

    // A second copy of the SDK, as when the package is installed.
    project.run(&["rm", "hook.test.ts", "node_modules/heatshield-hook"]).ok();
    project.run(&["cp", "-r", ".heatshield/sdk", "node_modules/heatshield-hook"]).ok();
    project.copy_from("tests/hooks/conformance/ts/.");
    project.copy_from("tests/hooks/conformance/hook.toml");
    let progress = project.build();
    assert!(!progress.contains("installing"), "{progress}");
    Suite::new(&project.path("conformance.wasm")).check_column("ts");
}

#[test]
fn c_conforms() {
    let project = starter_then_conformance("c");
    Suite::new(&project.path("conformance.wasm")).check_column("c");

    let bad_bytes = project.hook(&["run", "--option", "case=bad-bytes"]);
    assert_contains(bad_bytes.stdout, "is not UTF-8 \u{fffd}");

    let (node, srv) = (&project.node, project.node.at("srv"));
    std::fs::set_permissions(node.write("srv/old", ""), PermissionsExt::from_mode(0o664)).unwrap();
    let path = format!("path={srv}");
    project.hook(&["run", "--option", "case=modes", "--input", &path, "--allow-write", &srv]).ok();
    for (file, mode) in [
        ("private", 0o700),
        ("private/secret", 0o640),
        ("private/sub", 0o750),
        ("key", 0o400),
        ("old", 0o664),
        ("tool", 0o755),
        ("changed", 0o660),
        ("linked", 0o604),
    ] {
        assert_eq!(node.mode(&format!("srv/{file}")), mode, "{file}");
    }
    assert!(!node.path("srv/unknown").exists());
}

#[test]
fn a_c_hook_takes_its_flags_and_an_overflow_of_its_stack_is_a_trap() {
    let project = Project::new("deep", "c");
    std::fs::write(project.path("compile_flags.txt"), "\u{feff}-DROOM=4096 \r\n\r\n-lm\r\n")
        .unwrap();
    let source = "#include <heatshield.h>
        static char *volatile deepest;
        static int descend(void) { char room[ROOM]; *(deepest = room) = 1; return descend() - *room; }
        bool hook_apply(const hs_deployment *deployment, hs_value *outputs) {
            const bool is_below_the_data = (uintptr_t)deployment < (uintptr_t)&deepest;
            return is_below_the_data && descend();
        }";
    std::fs::write(project.path("hook.c"), source).unwrap();
    project.build();
    let crashed = project.hook(&["run", "--input", "name=world"]).stdout;
    assert_contains(&crashed, "out of bounds memory access");
    assert_contains(crashed, "in descend");

    std::fs::write(project.path("hook.toml"), "name = 'deep'\nprune = true").unwrap();
    assert_contains(project.hook(&["build"]).stderr, "undefined symbol: hook_prune");
}

/// Builds the conformance hook as it was written for the SDKs of 1.0.0, and runs it.
fn check_sources_of_1_0_0(language: &str) {
    let project = Project::new("greet", language);
    project.copy_from(&format!("tests/fixtures/hooks/sources-1.0.0/{language}/."));
    project.copy_from("tests/fixtures/hooks/sources-1.0.0/hook.toml");
    project.build();
    Suite::new(&project.path("conformance.wasm")).check();
}

#[test]
fn sources_of_1_0_0_still_build_in_rust() {
    check_sources_of_1_0_0("rust");
}

#[test]
#[ignore = "slow: CONTRIBUTING.md has the command"]
fn sources_of_1_0_0_still_build_in_the_other_languages() {
    ["go", "python", "js"].into_iter().for_each(check_sources_of_1_0_0);
}

#[test]
fn heat_takes_the_template_that_inspect_prints() {
    let (server, file) = Node::with_declaring_probe();
    let deployed_server = "resources:\n  server:\n    type: OS::Heat::DeployedServer\n    \
                           properties: {software_config_transport: POLL_SERVER_HEAT}\n";
    let template = (server.run(&["hook", "inspect", &file, "--template"]).ok())
        // The lab wants this name for the resource.
        .replace("\n  server:\n", "\n  given:\n")
        .replace("{get_param: server}", "{get_param: given}")
        .replace("resources:\n", deployed_server)
        .replace("{get_param: server_}", "{get_resource: server}")
        .replace("group: probe", "group: probe\n      config: '[[\"inputs\"]]'");
    let stack = Stack::create(&template, json!({"given": "web", "server_": "", "port": "80"}));
    stack.reaches_while("CREATE_COMPLETE", || {
        _ = Ran::of(&mut server.apply_command(&stack.metadata())).ok()
    });
    let mut seen = stack.output("result");
    seen.as_object_mut().unwrap().retain(|name, _| !name.starts_with("deploy_"));
    let wanted = json!({
        "server": "web", "port": 80, "share": null, "on": false, "peers": ["no", 1],
        "limits": {"files": 10}, "later": "1",
    });
    assert_eq!(seen, wanted);
}

#[test]
fn an_update_keeps_the_key_and_not_the_name() {
    const TEMPLATE: &str = r#"
heat_template_version: 2021-04-16
parameters:
  steps: {type: string}
resources:
  server:
    type: OS::Heat::DeployedServer
    properties: {software_config_transport: POLL_SERVER_HEAT}
  config:
    type: OS::Heat::SoftwareConfig
    properties: {group: probe, config: {get_param: steps}, outputs: [{name: result}]}
  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      {server: {get_resource: server}, config: {get_resource: config}, signal_transport: HEAT_SIGNAL}
outputs:
  key: {value: {get_attr: [deployment, result]}}
"#;
    let server = Node::with_probe("");
    let stack = Stack::create(TEMPLATE, json!({"steps": r#"[["key"]]"#}));
    let after = |status: &str| {
        stack.reaches_while(status, || {
            _ = Ran::of(&mut server.apply_command(&stack.metadata())).ok()
        });
        (stack.output("key"), stack.metadata()["deployments"][0]["name"].clone())
    };
    let created = after("CREATE_COMPLETE");
    stack.update(json!({"steps": r#"[["print", "updated"], ["key"]]"#}));
    let updated = after("UPDATE_COMPLETE");
    assert_eq!(created.0.as_str().unwrap().len(), 32);
    assert_eq!(created.0, updated.0);
    assert_ne!(created.1, updated.1);
}

#[test]
fn a_go_hook_completes_the_stack_of_its_own_template() {
    let project = Project::new("greet", "go");
    project.build();
    let server = Node::new();
    let component = std::fs::read(project.path("greet.wasm")).unwrap();
    server.write("var/lib/heat-config/hooks/greet.wasm", component);

    let template = std::fs::read_to_string(project.path("template.yaml")).unwrap();
    let stack = Stack::create(&template, json!({"name": "Heat"}));
    stack.reaches_while("CREATE_COMPLETE", || {
        _ = Ran::of(&mut server.apply_command(&stack.metadata())).ok()
    });
    assert_eq!(stack.output("greeting"), "Hello, Heat!");
}

#[test]
fn the_packaged_crate_carries_every_sdk_and_starter() {
    let in_checkout = |program: &str, args: &[&str]| {
        Ran::of(Command::new(program).args(args).current_dir(repository("runtime"))).ok()
    };
    let packaged = in_checkout(env!("CARGO"), &["package", "--list", "--allow-dirty", "--locked"]);
    let linked =
        in_checkout("find", &["-L", "sdk", "-type", "f", "-not", "-path", "*/__pycache__/*"]);
    assert_contains(&linked, "sdk/rust/Cargo.toml.in");
    linked.lines().for_each(|file| assert_contains(&packaged, &format!("{file}\n")));
}
