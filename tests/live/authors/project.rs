//! A hook's project on an author's own machine, outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

pub struct Project {
    pub node: Node,
    name: String,
    env: Vec<(String, String)>,
}

/// A program with this build's heatshield on its PATH. All Rust hooks share a target directory.
pub fn at_desk(node: &Node, program: &str) -> Command {
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", Path::new(BINARY).parent().unwrap().display());
    let mut command = node.program(program);
    // The registries may lie behind a proxy, which `Node` hides.
    command.envs(std::env::vars().filter(|(name, _)| name.to_lowercase().ends_with("_proxy")));
    command.env("PATH", path).env("GOPROXY", "off");
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("hooks"));
    command
}

impl Project {
    pub fn new(name: &str, language: &str) -> Self {
        let node = Node::new();
        // An unoptimised host on a busy machine may need longer than a server would.
        let patience = |group| format!("[hook.{group}]\ncompile_timeout = '1h'\n");
        node.policy(&[name, "conformance"].map(patience).concat());
        node.run(&["hook", "new", name, "--lang", language]).ok();
        Self { node, name: name.into(), env: Vec::new() }
    }

    /// A copy of one of `examples/hooks`, built.
    pub fn example(name: &str) -> Self {
        let project = Self { node: Node::new(), name: name.into(), env: Vec::new() };
        project.copy_from(&format!("examples/hooks/{name}/."));
        project.build();
        project
    }

    /// Sets a variable for every program that runs in the project.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.node.path(&self.name).join(file)
    }

    pub fn copy_from(&self, source: &str) {
        Ran::of(Command::new("cp").arg("-r").arg(repository(source)).arg(self.path(""))).ok();
    }

    pub fn run(&self, argv: &[&str]) -> Ran {
        let mut command = at_desk(&self.node, argv[0]);
        Ran::of(command.envs(self.env.clone()).args(&argv[1..]).current_dir(self.path("")))
    }

    pub fn hook(&self, args: &[&str]) -> Ran {
        self.run(&[&[BINARY, "hook"], args].concat())
    }

    /// Returns the progress that it showed.
    #[track_caller]
    pub fn build(&self) -> String {
        let built = self.hook(&["build"]);
        let progress = built.stderr.clone();
        assert_contains(built.ok(), "Built ");
        progress
    }

    /// Builds a starter and runs it.
    pub fn greets(&self) {
        self.build();
        let greeted = self.hook(&["run", "--input", "name=wörld", "--json"]).applied();
        assert_eq!(greeted[0].complete()["greeting"], "Hello, wörld!");
    }
}
