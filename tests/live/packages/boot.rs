//! The .deb, from an image's first boot to its removal.

use super::guest::Guest;
use super::released;
use crate::lab::Stack;
use crate::support::*;

const POLICY: &str = "[hook.script]\nexec = 'host'\nreboot = true\n\n\
                      [hook.lab-script]\nsource = 'builtin:script'\nexec = 'confined'\n";

#[test]
fn a_node_without_python_boots_into_a_finished_stack() {
    let mut guest = Guest::new();
    let debs =
        ["heatshield_", "heatshield-compat_"].map(|name| guest.take(&released(name, ".deb")));
    let install = format!("dpkg --install {}", debs.join(" "));
    guest.sh(&install).ok();
    guest.policy(POLICY);
    assert_eq!(guest.sh("find /usr/bin /usr/lib -name 'python*'").ok(), "");
    let compiled = || guest.sh("ls -i /var/lib/heatshield/compiled").ok();
    let precompiled = compiled();

    let stack = Stack::create(include_str!("survive.yaml"), json!({}));
    stack.boot(&guest);
    guest.boot(&[]);
    stack.reaches("CREATE_COMPLETE");
    assert_eq!(stack.output("restart"), "Uid:0000 NoNewPrivs:0\n");
    assert_eq!(stack.output("reboot"), "sleep survived\n");
    assert_eq!(stack.output("confined"), "heatshield\n");
    assert_eq!(guest.sh("ls -i /var/lib/heatshield/compiled").ok(), precompiled);
    assert_eq!(guest.sh("ls /sys/class/net").ok(), "lo\n");

    systemd_hears_from_the_agent(&guest);
    guest.sh("heatshield status --wait && heatshield doctor").ok();
    upgrade_and_removal_keep_state(&guest, &install);
}

fn unit(guest: &Guest, property: &str) -> String {
    guest.sh(&format!("systemctl show --value -p {property} heatshield")).ok().trim().into()
}

fn systemd_hears_from_the_agent(guest: &Guest) {
    assert_eq!(guest.sh("systemd-analyze verify --man=no heatshield.service 2>&1").ok(), "");
    assert_ne!(unit(guest, "StatusText"), "");
    let (pid, pinged) = (unit(guest, "MainPID"), unit(guest, "WatchdogTimestampMonotonic"));
    guest.sh("systemctl reload heatshield").ok();
    wait_until("a watchdog ping", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        unit(guest, "WatchdogTimestampMonotonic") != pinged
    });
    assert_eq!((unit(guest, "MainPID"), unit(guest, "NRestarts")), (pid, "0".into()));
    assert_contains(guest.sh("journalctl HEAT_GROUP=lab-script").ok(), "confined");
}

fn upgrade_and_removal_keep_state(guest: &Guest, install: &str) {
    let kept =
        || guest.sh("cat /etc/heatshield/policy.toml /var/lib/heat-config/deployed/*.json").ok();
    let (state, pid) = (kept(), unit(guest, "MainPID"));

    guest.sh(install).ok();
    assert_ne!(unit(guest, "MainPID"), pid, "the old binary still runs");
    guest.sh("heatshield status --wait && systemctl is-active heatshield").ok();
    assert_eq!(kept(), state);

    guest.sh(&format!("systemctl disable heatshield && {install}")).ok();
    assert_eq!(unit(guest, "UnitFileState"), "disabled");

    guest.sh("dpkg --remove heatshield-compat heatshield").ok();
    assert_eq!(unit(guest, "ActiveState"), "inactive");
    assert_eq!(kept(), state);

    guest.sh(install).ok();
    assert_eq!(unit(guest, "UnitFileState"), "enabled");

    guest.sh("dpkg --purge heatshield-compat heatshield").ok();
    guest.sh("test ! -e /etc/heatshield && ls /var/lib/heat-config/deployed/*.json").ok();
}

#[test]
fn the_python_agent_keeps_its_place_until_it_is_removed() {
    let guest = Guest::new();
    guest.write(
        "root/python/DEBIAN/control",
        "Package: python3-os-collect-config\nVersion: 1\nArchitecture: all\n",
    );
    guest.write(
        "root/python/usr/lib/systemd/system/os-collect-config.service",
        "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
    );
    guest.sh("dpkg-deb -b /root/python && dpkg -i /root/python.deb").ok();
    guest.sh("systemctl enable os-collect-config").ok();

    let install = |name| guest.sh(&format!("dpkg -i {}", guest.take(&released(name, ".deb"))));
    assert_contains(install("heatshield_").stderr, "os-collect-config.service is enabled");
    assert_eq!(guest.sh("systemctl is-enabled heatshield").stdout, "disabled\n");
    let refused = install("heatshield-compat_");
    assert_contains(refused.stderr, "conflicts with python3-os-collect-config");
}
