//! Each released SDK, installed by its ecosystem's tool in a starter that has lost its own copy.
//! The starter's unit test then runs with no heatshield.

use super::DIST;
use crate::authors::project::Project;
use crate::support::*;

/// The SDKs have the version of the hook interface.
fn version() -> String {
    let wit = std::fs::read_to_string(repository("wit/hook.wit")).unwrap();
    wit.split_once("package heatshield:hook@").unwrap().1.split(';').next().unwrap().into()
}

/// Runs the commands that the manual gives under a heading, and then `then`.
fn install(project: &Project, heading: &str, then: &str) -> String {
    let page = std::fs::read_to_string(repository("docs/sdk-packages.md")).unwrap();
    let (_, section) = page.split_once(&format!("## {heading}\n")).unwrap();
    let commands = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();
    assert_contains(commands, &version());
    let script = format!("rm -rf .heatshield heatshield_hook node_modules\n{commands}{then}");
    project.run(&["env", &format!("DIST={}", DIST.display()), "bash", "-ec", &script]).ok()
}

#[test]
fn cargo_takes_the_crate() {
    let project = Project::new("packed", "rust");
    let shown = install(&project, "Rust", "cargo test; cargo tree --depth 1");
    assert_contains(&shown, "2 passed");
    assert_contains(shown, "/vendor/heatshield-hook-");
    project.greets();
}

#[test]
fn go_takes_the_module() {
    let project = Project::new("packed", "go");
    // The module cache would keep an earlier build of this version.
    let cache = project.node.at("modules");
    let project = project.with_env("GOMODCACHE", &cache).with_env("GOFLAGS", "-modcacherw");
    let shown = install(&project, "Go", "go test -v; go list -m -f {{.Dir}} heatshield/hook");
    assert_contains(&shown, "PASS: TestGreetsByName");
    assert_contains(shown, &cache);
    project.build();
}

#[test]
fn pip_takes_the_wheel() {
    let project = Project::new("packed", "python");
    let then = "python -m unittest 2>&1; pip show --files heatshield-hook";
    let shown = install(&project, "Python", then);
    for expected in ["Ran 2 tests", "heatshield_hook/py.typed", "LICENSE"] {
        assert_contains(&shown, expected);
    }
}

#[test]
fn npm_takes_the_package_with_its_types() {
    let project = Project::new("packed", "ts");
    // The build tools are large, and TypeScript's conformance test builds with a second copy.
    let tools =
        ["componentize-js", "jco"].map(|one| format!("devDependencies.@bytecodealliance/{one}"));
    project.run(&["npm", "pkg", "delete", &tools[0], &tools[1]]).ok();
    assert_contains(install(&project, "JavaScript and TypeScript", "npm test"), "pass 2");

    // The declarations stand alone, with neither the sources nor Node.js's types.
    let wrong = "import { Deployment, types } from 'heatshield-hook';\n\
                 export const port: string = new Deployment().input('port', types.integer);";
    std::fs::write(project.path("wrong.ts"), wrong).unwrap();
    let tsc = "node_modules/.bin/tsc --noEmit --strict --module nodenext --typeRoots none wrong.ts";
    let errors = project.run(&Vec::from_iter(tsc.split(' '))).stdout;
    assert_contains(&errors, "Type 'number' is not assignable to type 'string'");
    assert_eq!(errors.lines().count(), 1, "{errors}");
}
