//! A rollback returns real units to how they were.

use crate::guest::{Disks, guest};
use crate::support::*;

const UNIT: &str = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n";

#[test]
fn a_unit_that_is_linked_from_elsewhere_comes_back() {
    let guest = guest(Disks::One);
    guest.write("/opt/linked.service", UNIT);
    guest.sh("systemctl link /opt/linked.service").ok();
    guest.isolate_scripts(r#"services = ["linked"]"#);
    guest.deploy(&script("systemctl enable linked; exit 1")).failed_with("were rolled back");
    assert_eq!(guest.sh("systemctl is-enabled linked").stdout, "linked\n");
}

#[test]
fn after_a_power_cut_the_units_run_that_ran_before() {
    let mut guest = guest(Disks::One);
    guest.write("/etc/systemd/system/old.service", UNIT);
    guest.write("/etc/systemd/system/new.service", UNIT);
    guest.sh("systemctl enable --now old").ok();
    guest.isolate_scripts(r#"services = ["old", "new"]"#);
    let swap = script("systemctl enable new; systemctl disable --now old; sleep 600");
    guest.heat.list(&[&swap]);
    guest.wait_until("! systemctl is-active old");
    guest.sh("sync").ok();
    guest.cut_power();
    guest.boot();

    guest.answer_to(&swap).failed_with("were rolled back");
    guest.wait_until("systemctl is-active old");
    let states = guest.sh("systemctl is-enabled old new; systemctl is-active new").stdout;
    assert_eq!(states, "enabled\ndisabled\ninactive\n");
}
