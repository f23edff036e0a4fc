//! The old program names. `tests/compliance` holds what they share with the Python agent; this
//! is what they add.

mod answers;
mod apply_config;
mod front_ends;
mod links;
mod merged;
mod phases;
mod properties;

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

const PARTS: &str = "usr/libexec/os-refresh-config";
const TEMPLATES: &str = "usr/libexec/os-apply-config/templates";

impl Node {
    fn called(&self, name: &str) -> Command {
        let mut command = self.command(&[]);
        command.arg0(name);
        command
    }

    fn part(&self, name: &str, lines: &str) {
        self.write_program(&format!("{PARTS}/{name}"), &format!("#!/bin/sh\n{lines}\n"));
    }

    fn template(&self, name: &str, text: &str) {
        self.write(&format!("{TEMPLATES}/{name}"), text);
    }

    fn refresh_command(&self, metadata: &Value) -> Command {
        let mut command = self.called("os-refresh-config");
        command.env("OS_CONFIG_FILES", self.write("collected.json", metadata.to_string()));
        command
    }

    fn refresh(&self, metadata: &Value) -> Ran {
        Ran::of(&mut self.refresh_command(metadata))
    }
}

fn listing(deployments: &[&Value]) -> Value {
    json!({"deployments": deployments})
}

/// A shell line that adds a word to the file `trace`.
fn trace(word: &str) -> String {
    format!("echo {word} >> \"$HEATSHIELD_ROOT/trace\"")
}

/// The one signal that a deployment has sent.
#[track_caller]
fn answer(heat: &Listener, deployment: &Value) -> Value {
    let mut signals = heat.signals_for(&deployment.id());
    assert_eq!(signals.len(), 1, "{signals:?}");
    signals.remove(0)
}

#[track_caller]
fn assert_failed(signal: Value, reason: &str) {
    assert_eq!(signal["deploy_status_code"], 1, "{signal}");
    assert_contains(signal["deploy_stderr"].as_str().unwrap(), reason);
}
