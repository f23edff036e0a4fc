//! What a workspace holds after the machine has stopped.

use super::*;

#[test]
fn workspaces_last_through_a_power_cut_and_a_reboot() {
    let mut guest = guest(Disks::One);
    guest.policy(POLICY);
    let first_id = "awk '{ print $2 }' /proc/self/uid_map";
    let first = work("idle", &format!("useradd -m kept; rm /etc/issue; {first_id}"));
    guest.heat.list(&[&first]);
    let (first_id_before, mut lines) = (printed(&first, &guest), String::new());

    for stop in ["cut", "reboot"] {
        lines += &format!("{stop}\n");
        let busy = work("busy", &format!("echo {stop} >>/srv/file; sync /srv/file /srv\n{PAUSE}"));
        guest.heat.list(&[&busy]);
        await_pauses(1, &guest);
        // This one syncs nothing itself, and the machine stops as soon as Heat has its answer.
        let idle = work("idle", &format!("echo {stop} >>~kept/file"));
        guest.heat.list(&[&busy, &idle]);
        guest.answer_to(&idle).complete();
        if stop == "cut" {
            guest.cut_power();
        } else {
            guest.shut_down();
        }
        guest.boot();

        guest.answer_to(&busy).failed_with("interrupted");
        let checks = [
            work("idle", &format!("test ! -e /etc/issue; {first_id}; cat ~kept/file")),
            work("busy", "cat /srv/file"),
        ];
        guest.heat.list(&checks.each_ref());
        assert_eq!(printed(&checks[0], &guest), format!("{first_id_before}{lines}"));
        assert_eq!(printed(&checks[1], &guest), lines);
    }
    guest.sh("test -e /etc/issue; test ! -e /home/kept; test ! -e /srv/file").ok();
    assert_idle_tenants_hold_nothing(&guest);
    guest.sh("e2fsck -fn /var/lib/heatshield/workspaces/student-busy/image").ok();
}
