//! Commit, rollback, diff, undo and services, with the real binary and real overlays. Every grant
//! lies inside a temporary root.

mod commands;
mod commits;
mod crashes;
mod guards;
mod properties;
mod services;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// The tests of the virtual machine use systemd. This keeps a unit's state in files, and notes each
/// change with what `srv/conf` held at that time. A unit fails to start on the config `broken`.
const SYSTEMCTL: &str = r#"#!/bin/sh
cd "$HEATSHIELD_ROOT"
echo "$*" >>units/argv
while [ "${1#-}" != "$1" ]; do shift; done
verb=$1 unit=$3 conf=$(cat srv/conf 2>/dev/null)
case $verb in
is-active) [ -e "units/$unit.active" ] && echo active || { echo inactive; exit 3; }; exit;;
is-enabled) [ -e "units/$unit.enabled" ] && echo enabled || { echo disabled; exit 1; }; exit;;
status) printf '* %s\n   Active: active (running)\n   CGroup: daemon --password=sesame\n' "$unit"; exit;;
cat) printf '# /etc/systemd/system/%s\nEnvironment=PASSWORD=sesame\n' "$unit"; exit;;
show) exec test ! -e units/bus-down;;
reset-failed) exit;;
esac
echo $verb $unit $conf >>units/changes
case $verb in
stop) rm -f "units/$unit.active";;
enable) touch "units/$unit.enabled";;
disable) rm -f "units/$unit.enabled";;
*start|reload)
    rm -f "units/$unit.active"
    [ "$conf" != broken ] || { echo "Job for $unit failed." >&2; exit 7; }
    touch "units/$unit.active"
    [ ! -e units/on-start ] || sh units/on-start;;
esac
"#;

/// A node whose scripts are isolated, and may change `srv`.
pub struct Server(Node);

/// Each path with all that must arrive as it was made. Times are left out.
type Tree = BTreeMap<PathBuf, String>;

impl Server {
    fn new() -> Self {
        Self::granting("write = ['{root}/srv']\nservices = ['app*']")
    }

    fn granting(lines: &str) -> Self {
        let server = Self(Node::new());
        server.grant(lines);
        server.write_program("bin/systemctl", SYSTEMCTL);
        server.write("units/changes", "");
        fs::create_dir(server.path("srv")).unwrap();
        server
    }

    fn grant(&self, lines: &str) {
        self.policy(&format!("[hook.script]\nexec = 'isolated'\n{lines}\n"));
    }

    /// A script that starts in `srv`, and stops at the first error.
    fn script(&self, lines: &str) -> Value {
        script(&format!("set -e\ncd {}\n{lines}", self.at("srv")))
    }

    /// The command never finds this machine's own `systemctl`.
    fn with_units(&self, mut command: Command) -> Command {
        command.env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", self.at("bin")));
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.with_units(self.command(args)))
    }

    #[track_caller]
    fn deploy(&self, deployment: &Value) -> Applied {
        Ran::of(&mut self.with_units(self.apply_command(deployment))).applied().pop().unwrap()
    }

    #[track_caller]
    fn isolated(&self, lines: &str) -> Applied {
        self.deploy(&self.script(lines))
    }

    /// Runs lines in `srv` itself.
    #[track_caller]
    fn directly(&self, lines: &str) -> String {
        let mut shell = self.with_units(self.program("sh"));
        Ran::of(shell.args(["-ec", lines]).current_dir(self.path("srv"))).ok()
    }

    /// Runs `before` in a copy, then `meanwhile` here, and lets the run end.
    fn pausing(&self, before: &str, meanwhile: impl FnOnce(&str)) -> Applied {
        // The run cannot see a file appear, but it can be sent a signal.
        let deployment = self.script(&format!(
            "{before}\nsh -c 'trap exit USR1; echo paused; while :; do sleep 0.02; done' {} || true",
            self.at("pause")
        ));
        std::thread::scope(|scope| {
            let applied = scope.spawn(|| self.deploy(&deployment));
            let log = self.path(&format!("var/lib/heatshield/logs/{}.log", deployment.id()));
            wait_until("the run to pause", || {
                applied.is_finished()
                    || fs::read_to_string(&log).is_ok_and(|log| log.contains("paused"))
            });
            meanwhile(&deployment.id());
            for process in heatshield::files::list(Path::new("/proc")).unwrap() {
                let line = fs::read(process.join("cmdline")).unwrap_or_default();
                if line.ends_with(format!("\0{}\0", self.at("pause")).as_bytes()) {
                    Ran::of(
                        Command::new("sh")
                            .args(["-c", "kill -USR1 $0"])
                            .arg(process.file_name().unwrap()),
                    );
                }
            }
            applied.join().unwrap()
        })
    }

    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        describe(&self.path("srv"), Path::new("."), &mut tree, &mut HashMap::new());
        tree
    }

    fn unit_changes(&self) -> Vec<String> {
        self.read("units/changes").lines().map(String::from).collect()
    }

    /// The paths at which rollbacks have kept what others wrote.
    fn displaced(&self) -> Vec<String> {
        let top = self.at("var/lib/heatshield/changes/displaced");
        let found = self.directly(&format!("find {top} -name 'displaced-*' | sort"));
        found.lines().map(String::from).collect()
    }

    /// Nothing is left of a transaction that has ended.
    #[track_caller]
    fn assert_settled(&self) {
        for stage in ["open", "undoing", "trash"] {
            let dir = self.path("var/lib/heatshield/changes").join(stage);
            assert_eq!(heatshield::files::list(&dir).unwrap(), [] as [PathBuf; 0]);
        }
    }
}

impl Deref for Server {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

fn id_of(applied: &Applied) -> &str {
    applied.0["id"].as_str().unwrap()
}

fn describe(path: &Path, name: &Path, tree: &mut Tree, inodes: &mut HashMap<u64, PathBuf>) {
    let found = path.symlink_metadata().unwrap();
    let content = if found.is_file() {
        fs::read(path).unwrap().escape_ascii().to_string()
    } else {
        format!("{:?}", fs::read_link(path).ok())
    };
    let mut names = [0; 4096];
    let length = rustix::fs::llistxattr(path, &mut names).unwrap();
    let names = names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty());
    let xattrs = BTreeMap::from_iter(names.map(|name| {
        let mut value = [0; 4096];
        let length = rustix::fs::lgetxattr(path, name, &mut value).unwrap();
        (name.escape_ascii().to_string(), value[..length].escape_ascii().to_string())
    }));
    let first_name = inodes.entry(found.ino()).or_insert(name.into());
    let (mode, uid, gid) = (found.mode(), found.uid(), found.gid());
    tree.insert(name.into(), format!("{mode:o} {uid}:{gid} {first_name:?} {xattrs:?} {content}"));
    if found.is_dir() {
        for inner in heatshield::files::list(path).unwrap() {
            describe(&inner, &name.join(inner.file_name().unwrap()), tree, inodes);
        }
    }
}

/// Shows only the paths that differ.
#[track_caller]
fn assert_same(found: &Tree, expected: &Tree, context: &str) {
    let differing =
        found.keys().chain(expected.keys()).filter(|path| found.get(*path) != expected.get(*path));
    let lines = differing.map(|path| {
        format!(
            "{path:?}:\n  found    {:?}\n  expected {:?}\n",
            found.get(path),
            expected.get(path)
        )
    });
    let lines = String::from_iter(std::collections::BTreeSet::from_iter(lines));
    assert!(lines.is_empty(), "{context}\n{lines}");
}
