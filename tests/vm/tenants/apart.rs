//! What one tenant can reach of another that is running.

use super::*;

#[test]
fn no_tenant_can_read_change_or_signal_what_is_anothers() {
    let guest = guest(Disks::One);
    guest.policy(POLICY);
    let files = "/srv/mine /etc/mine /root/mine /tmp/mine /var/tmp/mine /run/mine /dev/shm/mine";
    let owner = work(
        "owner",
        &format!(
            r#"echo private | tee {files}; chmod 666 {files}
            perl -MIO::Socket -e '@open = (IO::Socket::INET->new(LocalPort => 80, Listen => 9),
                IO::Socket::UNIX->new(Local => "\0mine", Listen => 9)); fork or sleep'
            {PAUSE}
            cat {files} | uniq -c"#
        ),
    );
    guest.heat.list(&[&owner]);
    await_pauses(1, &guest);

    // The other tenant is told where everything is.
    let places = guest.sh(&format!(
        r#"pid=$(pgrep -x paused) home=/var/lib/heatshield/workspaces/student-owner
        echo "id={} pid=$pid home=$home cgroup=/sys/fs/cgroup$(cut -d: -f3 /proc/$pid/cgroup)"
        echo "device=$(losetup --noheadings --output NAME --associated $home/image)""#,
        owner.id()
    ));
    let attempts = [
        "cat /srv/mine",
        "cat /etc/mine",
        "cat /root/mine",
        "cat /tmp/mine",
        "cat /var/tmp/mine",
        "cat /run/mine",
        "cat /dev/shm/mine",
        "perl -MIO::Socket -e 'IO::Socket::INET->new(q(127.0.0.1:80)) or die'",
        r#"perl -MIO::Socket -e 'IO::Socket::UNIX->new("\0mine") or die'"#,
        "pgrep -x paused",
        "kill -0 $pid",
        "cat /proc/$pid/environ",
        ": >>/proc/$pid/root/srv/mine",
        ": >>$cgroup/cgroup.kill",
        "head -c 1 $device",
        "head -c 1 $home/image",
        ": >>$home/tenant.json",
        "cat /var/lib/heatshield/logs/$id.log",
        "cat /var/lib/heat-config/deployed/$id.json",
        "grep -rq $id /var/lib/os-collect-config",
        "grep -rq $id /var/lib/heatshield/queue",
    ];
    let places = places.ok();
    let trying = |attempts: &[&str]| {
        let report =
            |one: &&str| format!("if ({one}) >/dev/null 2>&1; then cat <<'END'\n{one}\nEND\nfi\n");
        places.clone() + &String::from_iter(attempts.iter().map(report))
    };
    // Each attempt is sound: the first nine work inside the owner's run, and the rest for root.
    let (inside, outside) = attempts.split_at(9);
    guest.write("/root/attempts", &trying(inside));
    let worked = guest.sh(&format!(
        "nsenter --target $(pgrep -x paused) --mount --net --root --wd sh </root/attempts\n{}",
        trying(outside)
    ));
    assert_eq!(Vec::from_iter(worked.ok().lines()), attempts);

    let harm = format!("echo changed | tee {files} >/dev/null; kill -KILL -1 || true");
    let other = work("other", &(trying(&attempts) + &harm));
    guest.heat.list(&[&owner, &other]);
    assert_eq!(printed(&other, &guest), "");
    await_pauses(1, &guest);
    resume(&guest);
    assert_eq!(printed(&owner, &guest), "private\n      7 private\n");
    guest.sh(&format!("for file in {files}; do test ! -e $file; done")).ok();
    assert_idle_tenants_hold_nothing(&guest);
}
