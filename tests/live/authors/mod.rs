//! Hooks built with the real toolchains, which `tests/setup/authors` installs.

#[path = "../../hooks/conformance/suite.rs"]
mod conformance;
mod examples;
mod programs;
mod project;
mod tutorial;

use std::process::Command;

use conformance::Suite;
use project::Project;

use crate::lab::Stack;
use crate::support::*;

/// The starter, from nothing to a greeting. Then the conformance hook takes its place, so that
/// the build tools are installed once.
fn starter_then_conformance(language: &str, test: &[&str]) -> Project {
    let project = Project::new("greet", language);
    project.run(test).ok();
    project.build();
    let greeted = project.hook(&["run", "--input", "name=wörld", "--json"]).applied();
    assert_eq!(greeted[0].complete()["greeting"], "Hello, wörld!");

    project.copy_from(&format!("tests/hooks/conformance/{language}/."));
    project.copy_from("tests/hooks/conformance/hook.toml");
    let progress = project.build();
    assert!(!progress.contains("installing"), "{progress}");
    project
}

#[test]
fn rust_conforms() {
    let project = starter_then_conformance("rust", &["cargo", "test"]);
    Suite::new(&project.path("conformance.wasm")).check().check_http();

    std::fs::write(project.path("hook.toml"), "name = 'conformance'").unwrap();
    assert_contains(project.hook(&["build"]).stderr, "says prune = false");
}

#[test]
fn go_conforms() {
    let project = starter_then_conformance("go", &["go", "test"]);
    Suite::new(&project.path("conformance.wasm")).check();

    std::fs::write(project.path("main.go"), "package main\nfunc main() { misspelt() }").unwrap();
    let broken = project.hook(&["build"]);
    assert_eq!(broken.code, 2);
    assert_contains(broken.stderr, "undefined: misspelt");
    assert_contains(project.hook(&["inspect"]).stderr, "main.go has changed since");
}

#[test]
fn python_conforms() {
    let project = starter_then_conformance("python", &["python3", "-m", "unittest"]);
    Suite::new(&project.path("conformance.wasm")).check();
}

#[test]
fn javascript_conforms() {
    let project = starter_then_conformance("js", &["npm", "test"]);
    Suite::new(&project.path("conformance.wasm")).check().check_http();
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
