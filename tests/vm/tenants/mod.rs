//! A class whose tenants share one table, and run side by side.

mod apart;
mod limits;
mod reboots;

use crate::cgroups::assert_no_cgroup_is_left;
use crate::guest::{Disks, Guest, guest};
use crate::support::*;

const POLICY: &str = r#"parallel = 8

[hook.script]
exec = "isolated"
write = ["/srv/operator"]

[hook."student-*"]
source = "builtin:script"
exec = "isolated"
changes = "keep"
disk = "32MiB"
memory = "64MiB"
processes = 30
output = "1MiB"
cpu = "25%"
"#;

/// A script stops here until [`resume`]. So all are under way at once, however slow the machine is.
const PAUSE: &str = "printf paused >/proc/$$/comm; kill -STOP $$; printf resumed >/proc/$$/comm";

/// The script stops at the first command that fails.
fn work(tenant: &str, lines: &str) -> Value {
    deployment(&format!("student-{tenant}"), format!("#!/bin/sh\nset -e\n{lines}\n"))
}

fn await_pauses(count: usize, guest: &Guest) {
    guest.wait_until(&format!("(($(pgrep -cx -r T paused) == {count}))"));
}

fn resume(guest: &Guest) {
    guest.sh("pkill -CONT -x paused").ok();
}

#[track_caller]
fn printed(deployment: &Value, guest: &Guest) -> String {
    guest.answer_to(deployment).complete()["deploy_stdout"].as_str().unwrap().into()
}

fn status(deployment: &Value, guest: &Guest) -> Value {
    let shown = guest.sh(&format!("heatshield status --json {} || true", deployment.id()));
    shown.json()["deployments"][0].clone()
}

#[track_caller]
fn assert_idle_tenants_hold_nothing(guest: &Guest) {
    guest.wait_until("! pgrep -x hs-parallel && [[ -z $(losetup --list) ]]");
    assert_eq!(guest.sh("ps -eo uid:12=,comm= | awk '$1 > 65535'").ok(), "");
    assert_no_cgroup_is_left(guest);
}
