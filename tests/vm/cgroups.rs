//! Limits under the packaged unit, to which systemd delegates a cgroup.

use crate::guest::{Disks, Guest, guest};
use crate::support::*;

const SERVICE: &str = "/sys/fs/cgroup/system.slice/heatshield.service";

/// It waits for SIGUSR1, and `pgrep -x waiting` finds it.
fn waiting_script() -> Value {
    script("trap 'exit 0' USR1; printf waiting >/proc/$$/comm; while :; do sleep 1; done")
}

/// Starts such a script, and returns the directory of its cgroup.
fn start(waiting: &Value, guest: &Guest) -> String {
    guest.heat.list(&[waiting]);
    guest.wait_until("pgrep -x waiting");
    let cgroup = guest.sh("cut -d: -f3 /proc/$(pgrep -ox waiting)/cgroup").ok();
    format!("/sys/fs/cgroup{}", cgroup.trim())
}

fn finish(waiting: &Value, guest: &Guest) {
    guest.sh("pkill -USR1 -ox waiting").ok();
    guest.answer_to(waiting).complete();
}

#[track_caller]
pub fn assert_no_cgroup_is_left(guest: &Guest) {
    assert_eq!(guest.sh(&format!("find {SERVICE} -name 'run-*'")).ok(), "");
}

#[test]
fn a_run_has_a_cgroup_with_its_limits() {
    let guest = guest(Disks::One);
    guest.isolate_scripts("cpu = \"20%\"\nmemory = \"64MiB\"");
    let waiting = waiting_script();
    let cgroup = start(&waiting, &guest);
    assert!(cgroup.starts_with(&format!("{SERVICE}/run-")), "{cgroup}");
    let limits = guest.sh(&format!("cd {cgroup}; cat cpu.max memory.max")).ok();
    finish(&waiting, &guest);

    assert_eq!(limits, "20000 100000\n67108864\n");
    let audit = guest.sh(&format!("cat /var/lib/heatshield/logs/{}.audit", waiting.id())).ok();
    assert_contains(audit, r#""limited_by": "cgroup""#);
    assert_contains(guest.sh("heatshield doctor").stdout, "cgroup");
    assert_no_cgroup_is_left(&guest);
}

#[test]
fn a_breach_fails_the_deployment_and_names_the_key() {
    let guest = guest(Disks::One);
    guest.isolate_scripts("memory = \"32MiB\"\nprocesses = 20");
    // Both scripts would go on as if nothing had happened.
    let memory = script("dd if=/dev/zero of=/dev/null bs=100M count=1; true");
    guest.deploy(&memory).failed_with("memory = ");
    let processes = script("(for each in $(seq 40); do sleep 60 & done); exit 0");
    guest.deploy(&processes).failed_with("processes = ");
    assert_no_cgroup_is_left(&guest);
}

#[test]
fn the_agent_restarts_beside_a_daemon_and_a_run() {
    let guest = guest(Disks::One);
    // Only a script on the host can leave a process in the service's cgroup.
    guest.policy(HOST_SCRIPTS);
    let daemon = script("setsid sleep 3600 </dev/null >/dev/null 2>&1 & printf $!");
    let daemon = guest.deploy(&daemon).complete()["deploy_stdout"].as_str().unwrap().to_owned();

    guest.isolate_scripts("memory = \"64MiB\"");
    let waiting = waiting_script();
    let cgroup = start(&waiting, &guest);
    guest.sh("systemctl restart heatshield").ok();
    guest.wait_until(&format!("grep -x 67108864 {cgroup}/memory.max"));
    finish(&waiting, &guest);

    guest.sh("systemctl restart heatshield").ok();
    let next = waiting_script();
    let limit = guest.sh(&format!("cat {}/memory.max", start(&next, &guest)));
    finish(&next, &guest);
    assert_eq!(limit.ok(), "67108864\n");
    guest.sh(&format!("kill {daemon}")).ok();
    assert_no_cgroup_is_left(&guest);
}
