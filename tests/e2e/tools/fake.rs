//! A node whose `PATH` holds fakes and a few basic programs, so that no real tool is ever reached.

use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

pub struct Host(Node);

impl Host {
    pub fn granting(group: &str) -> Self {
        let host = Self(Node::with_policy(&format!("[hook.{group}]\nexec = 'host'")));
        host.write_program("bin/hostname", "#!/bin/sh\necho node.example\n");
        let path = std::env::var_os("PATH").unwrap();
        for name in ["cat", "rm", "test"] {
            let mut places = std::env::split_paths(&path).map(|dir| dir.join(name));
            let real = places.find(|place| place.is_file()).unwrap();
            symlink(real, host.path("bin").join(name)).unwrap();
        }
        host.write("calls", "");
        host
    }

    /// A program that records its call and then runs `script`.
    pub fn fake(&self, name: &str, script: &str) {
        let record = format!(
            r#"line={name}
            for word; do
                case $word in '' | *' '*) word="<$word>" ;; esac
                line="$line $word"
            done
            printf '%s\n' "$line" >> {}"#,
            self.at("calls")
        );
        self.write_program(&format!("bin/{name}"), &format!("#!/bin/sh\n{record}\n{script}\n"));
    }

    /// The calls since the last look, less the root. A word with spaces is in angle brackets.
    pub fn calls(&self) -> Vec<String> {
        let calls = self.rootless("calls");
        self.write("calls", "");
        calls.lines().map(String::from).collect()
    }

    /// A file's text, with the root taken out of each path in it.
    pub fn rootless(&self, relative: &str) -> String {
        self.read(relative).replace(self.root().to_str().unwrap(), "")
    }

    pub fn run(&self, command: &mut Command) -> Ran {
        Ran::of(command.env("PATH", self.path("bin")))
    }

    #[track_caller]
    pub fn deploy(&self, deployment: &Value) -> Applied {
        self.run(&mut self.apply_command(deployment)).applied().remove(0)
    }
}

impl Deref for Host {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}
