//! One disk from its first boot to the package's removal, under real cloud-init and the lab's Heat.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::guest::{self, Guest};
use crate::lab::{Stack, lab_dir};
use crate::support::*;

const POLICY: &str = "/etc/heatshield/policy.toml";
const GRANT: &str = "[hook.script]\nexec = \"host\"\nreboot = true\n";

#[test]
fn from_first_boot_to_removal() {
    let tools = env::var_os("HEATSHIELD_TOOLS").expect("use tests/run-vm");
    let packages =
        ["current.deb", "earlier.deb"].map(|deb| Path::new(&tools).join("life").join(deb));
    let lab: u16 = fs::read_to_string(lab_dir().join("state/port")).unwrap().parse().unwrap();
    let mut guest = guest::cloud_image(&packages, lab..lab + 4);

    let stack = first_boot(&mut guest);
    reboot_in_mid_stack(&mut guest, &stack);
    upgrade_while_a_deployment_runs(&guest, &stack);
    boot_as_a_copy(&mut guest, &stack);
    clean_and_remove(&guest);
}

/// A script that adds its name to `/root/runs`.
fn noting(name: &str, lines: &str) -> String {
    format!("#!/bin/sh -e\necho {name} >>/root/runs\n{lines}\n")
}

fn runs(guest: &Guest) -> String {
    guest.sh("paste -s -d ' ' /root/runs").ok().trim().into()
}

fn create(transport: &str, [first, second, third]: [String; 3]) -> Stack {
    let values = json!({"transport": transport, "first_script": first, "second_script": second, "third_script": third});
    Stack::create_within(180, include_str!("life.yaml"), values)
}

/// Boots the disk as a new server of the stack, with the user data that Heat would give Nova.
fn launch(guest: &mut Guest, stack: &Stack, cloud_config: Value) {
    const BUILD: &str = "import json, sys\n\
        from heat.engine.clients.os.nova import NovaClientPlugin as Nova\n\
        print(Nova.build_userdata(None, json.loads(sys.argv[1]), sys.argv[2], None, 'SOFTWARE_CONFIG'))";
    // No deployment can be listed before its server exists.
    let metadata = stack.metadata().with("deployments", json!([])).to_string();
    let mut python = Command::new(lab_dir().join("venv/bin/python"));
    python.args(["-c", BUILD, &metadata, &format!("#cloud-config\n{cloud_config}")]);
    guest.launch(&uuid::Uuid::new_v4().to_string(), &Ran::of(&mut python).ok());
}

/// Returns once the deployment of that name has run, and the stack is in that state.
#[track_caller]
fn finishes(guest: &Guest, stack: &Stack, last: &str, status: &str) {
    guest.wait_until(&format!(
        "grep -qx {last} /root/runs || heatshield status | grep -q '^status: error'"
    ));
    guest.sh("heatshield status --wait").ok();
    stack.reaches(status);
}

fn first_boot(guest: &mut Guest) -> Stack {
    let reboot = "[ -e /root/rebooted ] && exec echo again\n\
                  until [ -e /root/reboot ]; do sleep 1; done\n\
                  touch /root/rebooted; exit 194";
    let scripts = [("first", "cloud-init status --wait"), ("second", reboot), ("third", "")];
    let stack = create("POLL_SERVER_HEAT", scripts.map(|(name, lines)| noting(name, lines)));
    let runcmd = [
        "until systemctl is-active heatshield; do sleep 1; done; sleep 20".into(),
        "heatshield status >/root/early".into(),
        format!("printf '{GRANT}' >{POLICY}"),
    ];
    launch(guest, &stack, json!({"runcmd": runcmd}));
    assert_contains(guest.sh("cat /root/early").ok(), "waiting for cloud-init");
    guest.wait_until("grep -qx second /root/runs || heatshield status | grep -q '^status: error'");
    assert_eq!(runs(guest), "first second");
    stack
}

fn reboot_in_mid_stack(guest: &mut Guest, stack: &Stack) {
    guest.sh("touch /root/reboot");
    guest.follow_reboot();
    finishes(guest, stack, "third", "CREATE_COMPLETE");
    assert_eq!(runs(guest), "first second second third");
    assert_contains(stack.output("first").as_str().unwrap(), "status: done");
    assert_eq!(stack.output("second"), "again\n");
    guest
        .wait_until("grep -qx 'heatshield_deployments{state=\"complete\"} 3' /run/heatshield.prom");
}

fn upgrade_while_a_deployment_runs(guest: &Guest, stack: &Stack) {
    // The purge leaves the early release nothing that a later one wrote, but the Python agent's files.
    guest
        .sh(&format!(
            "dpkg --purge heatshield
            mkdir /var/lib/heatshield
            cp -a /root/compiled /var/lib/heatshield
            dpkg --install /root/earlier.deb
            printf '{GRANT}' >{POLICY}
            systemctl start heatshield
            : >/root/runs"
        ))
        .ok();
    assert_ne!(guest.sh("heatshield clean --help").code, 0, "this is not the early release");
    let slow = noting("slow", "until [ -e /root/upgraded ]; do sleep 1; done; echo survived");
    stack.update_within(180, json!({"second_script": slow, "third_script": noting("after", "")}));
    guest.wait_until("grep -qx slow /root/runs");

    let agent = || guest.sh("systemctl show --value -p MainPID heatshield").ok();
    let before = agent();
    guest.sh("dpkg --install /root/current.deb").ok();
    assert_ne!(agent(), before);
    let status = guest.sh("heatshield status --json").json();
    let states =
        Vec::from_iter(status["deployments"].as_array().unwrap().iter().map(|one| &one["status"]));
    assert_eq!(states.iter().filter(|state| **state == "running").count(), 1, "{status}");

    guest.sh("touch /root/upgraded").ok();
    finishes(guest, stack, "after", "UPDATE_COMPLETE");
    assert_eq!((runs(guest), stack.output("second")), ("slow after".into(), json!("survived\n")));
    guest.sh("test ! -e /var/lib/heatshield/earlier-servers; : >/root/runs").ok();
}

fn boot_as_a_copy(guest: &mut Guest, original: &Stack) {
    guest.shut_down();
    original.update_within(180, json!({"third_script": noting("original", "")}));
    let stack = create("POLL_TEMP_URL", ["one", "two", "three"].map(|name| noting(name, "")));
    launch(guest, &stack, json!({"runcmd": ["true"]}));
    finishes(guest, &stack, "three", "CREATE_COMPLETE");
    assert_eq!(runs(guest), "one two three");
    assert_eq!(original.show()["stack_status"], "UPDATE_IN_PROGRESS");
    assert!(original.metadata().to_string().contains("echo original"));

    let status = guest.sh("heatshield status --all --json").json();
    assert_eq!(status["deployments"].as_array().unwrap().len(), 3, "{status}");
    guest.sh("! grep -F '[heat]' /etc/os-collect-config.conf").ok();
    assert_contains(guest.sh("journalctl --boot -u heatshield").ok(), "this is a new server");
    // The firmware's id is what tells a copy on which cloud-init does not run.
    let record = guest.sh("cat /var/lib/heatshield/instance.json").json();
    assert!(record["instance_id"].is_string() && record["instance_id"] == record["firmware_uuid"]);
}

fn clean_and_remove(guest: &Guest) {
    assert_contains(guest.sh("heatshield clean").stderr, "the agent is running");
    let secrets = || {
        guest
            .sh("grep -rlE --exclude-dir=cloud-init 'temp_url_sig|deploy_password' /etc /var/lib /var/cache /run || true")
            .ok()
    };
    assert_ne!(secrets(), "");
    guest.sh("systemctl stop heatshield; heatshield clean; cloud-init clean").ok();
    assert_eq!(secrets(), "");

    guest.sh("systemctl start heatshield").ok();
    assert_contains(
        guest.sh("heatshield status --wait").stdout,
        "cloud-init left no data from Heat",
    );
    guest.sh("dpkg --remove heatshield").ok();
    assert_eq!(guest.sh("systemctl is-active heatshield").stdout, "inactive\n");
    assert_eq!(guest.sh(&format!("cat {POLICY}")).ok(), GRANT);
    guest.sh("dpkg --purge heatshield").ok();
    assert_eq!(guest.sh("find /etc /usr /var/lib -name 'heatshield*'").ok(), "");
}
