//! Tenants, and the copies that they keep with `changes = "keep"`.
//!
//! The files that these tests need on the machine are in a /srv that only they can see.

mod apart;
mod chores;
mod commands;
mod disk;
mod keeping;
mod packages;
mod room;
mod stack;
mod stored;

use std::fs;
use std::process::Command;

use crate::support::*;

/// What holds a workspace.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Image,
    /// The machine has no loop devices.
    Directory,
}

const BOTH: [Storage; 2] = [Storage::Image, Storage::Directory];

struct Class {
    node: Node,
    storage: Storage,
    /// Further mounts of its machine, as lines of a script.
    mounts: String,
    /// A process whose mounts its machine starts from.
    mounts_of: Option<u32>,
}

impl Class {
    /// `lines` go into the tenants' table.
    fn new(storage: Storage, lines: &str) -> Self {
        let class = Self { node: Node::new(), storage, mounts: String::new(), mounts_of: None };
        fs::create_dir(class.node.path("srv")).unwrap();
        class.policy("", lines);
        class
    }

    /// A key in `lines` replaces the usual one.
    fn policy(&self, server: &str, lines: &str) {
        let usual = ["source = 'builtin:script'", "exec = 'isolated'", "changes = 'keep'"];
        let is_replaced = |line: &&str| lines.contains(line.split_inclusive('=').next().unwrap());
        let usual = Vec::from_iter(usual.into_iter().filter(|line| !is_replaced(line))).join("\n");
        self.node.policy(&format!("{server}\n[hook.'student-*']\n{usual}\n{lines}\n"));
    }

    /// The binary, on a machine whose /srv is the node's `srv`.
    fn command(&self, args: &[&str]) -> Command {
        let mut lines = format!("mount --bind srv /srv\n{}\n", self.mounts);
        if self.storage == Storage::Directory {
            lines += "mount --bind /dev/null /dev/loop-control\n";
        }
        let mut command = self.node.program("nsenter");
        command
            .args(self.mounts_of.map(|pid| format!("--mount=/proc/{pid}/ns/mnt")))
            .args(["env", "--chdir", &self.node.at(""), "unshare"])
            .args(["--mount", "sh", "-ec", &(lines + "exec \"$@\""), "setup", BINARY])
            .args(args);
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// `apply` or `plan`, not yet started.
    fn taking(&self, verb: &str, document: &Value) -> Command {
        let file = self.node.write(&format!("{}.json", uuid::Uuid::new_v4()), document.to_string());
        self.command(&[verb, "--json", &file])
    }

    #[track_caller]
    fn deploy(&self, tenant: &str, lines: &str) -> Applied {
        Ran::of(&mut self.taking("apply", &work(tenant, lines))).applied().remove(0)
    }

    #[track_caller]
    fn printed(&self, tenant: &str, lines: &str) -> String {
        self.deploy(tenant, lines).complete()["deploy_stdout"].as_str().unwrap().into()
    }

    /// The same through `hook run`, which waits for no other pass.
    #[track_caller]
    fn printed_meanwhile(&self, tenant: &str, lines: &str) -> String {
        let file = self.node.write("meanwhile.json", work(tenant, lines).to_string());
        let ran = self.run(&["hook", "run", "builtin:script", "--json", "--deployment", &file]);
        ran.applied()[0].complete()["deploy_stdout"].as_str().unwrap().into()
    }

    /// Starts a run that does `lines` and then sleeps, and returns when it does.
    fn start(&self, tenant: &str, lines: &str) -> Background {
        let sleeping = work(tenant, &format!("{lines}\necho now asleep; sleep 600"));
        let apply = self.node.start(&mut self.taking("apply", &sleeping));
        let log = self.node.path(&format!("var/lib/heatshield/logs/{}.log", sleeping.id()));
        wait_until("the script to sleep", || {
            fs::read_to_string(&log).is_ok_and(|text| text.contains("now asleep"))
        });
        apply
    }

    /// The tenant's item in `workspace list`.
    #[track_caller]
    fn listed(&self, tenant: &str) -> Value {
        let all = self.run(&["workspace", "list", "--json"]).json();
        let found = all.as_array().unwrap().iter().find(|one| one["group"] == group(tenant));
        found.cloned().unwrap_or_default()
    }

    /// How many loop devices show one of its images.
    fn loop_devices(&self) -> usize {
        let devices = heatshield::files::list("/sys/block".as_ref()).unwrap().into_iter();
        let files = devices.flat_map(|device| fs::read_to_string(device.join("loop/backing_file")));
        files.filter(|file| file.contains(&self.node.at("var/lib"))).count()
    }
}

fn group(tenant: &str) -> String {
    format!("student-{tenant}")
}

/// The script stops at the first command that fails.
fn work(tenant: &str, lines: &str) -> Value {
    deployment(&group(tenant), format!("#!/bin/sh\nset -e\n{lines}\n"))
}
