//! Tenants that take all they can of processes, memory, disk, output and time.

use super::*;

#[test]
fn tenants_that_run_wild_fail_or_wait_alone() {
    let guest = guest(Disks::One);
    guest.policy(POLICY);
    let agent = || guest.sh("systemctl show --property=MainPID heatshield").ok();
    let agent_before = agent();
    let paused = |tenant, lines| work(tenant, &format!("{PAUSE}\nset +e\n{lines}"));
    // None of these would ever end by itself.
    let failing = [
        ("forks", "perl -e 'fork while 1'", "(processes = 30)"),
        ("memory", "while :; do perl -e 'push @all, q(x) x 1e6 while 1'; done", "(memory = "),
        ("disk", "while :; do head -c 4M /dev/zero >/srv/$((n += 1)); done", "workspace is full"),
        ("output", "yes", "(output = "),
    ];
    let failing = failing.map(|(tenant, lines, cause)| (paused(tenant, lines), cause));
    let spins = paused("spins", "for each in 1 2 3 4; do while :; do :; done & done; wait");
    let sleeps = paused("sleeps", "sleep infinity");
    let after_sleep = work("sleeps", "echo awake");
    let good = [
        work("good", &format!("{PAUSE}\nuseradd -m web; head -c 8M /dev/zero >/home/web/data")),
        work("good", "stat -c %s ~web/data"),
    ];
    let mut list = Vec::from_iter(failing.iter().map(|(deployment, _)| deployment));
    list.extend([&spins, &sleeps, &after_sleep, &good[0], &good[1]]);
    guest.heat.list(&list);
    await_pauses(7, &guest);

    resume(&guest);
    let operators = script("mkdir -p /srv/operator; echo done >/srv/operator/file");
    list.push(&operators);
    guest.heat.list(&list);
    guest.answer_to(&operators).complete();
    assert_eq!(guest.sh("cat /srv/operator/file").ok(), "done\n");
    guest.answer_to(&good[0]).complete();
    assert_eq!(printed(&good[1], &guest), format!("{}\n", 8 << 20));
    for (deployment, cause) in &failing {
        guest.answer_to(deployment).failed_with(cause);
        assert_eq!(status(deployment, &guest)["audit"]["limited_by"], "cgroup");
    }

    let states = [&spins, &sleeps].map(|one| status(one, &guest)["status"].clone());
    assert_eq!(states, ["running", "running"]);
    assert_eq!(status(&after_sleep, &guest)["waiting_for"], sleeps["id"]);
    let of_spinner = "/sys/fs/cgroup$(cut -d: -f3 /proc/$(pgrep -nx -r R resumed)/cgroup)";
    guest.wait_until(&format!("grep '^nr_throttled [1-9]' {of_spinner}/cpu.stat"));
    assert_eq!(guest.sh(&format!("cat {of_spinner}/cpu.weight")).ok(), "5\n");
    for endless in [&spins, &sleeps] {
        guest.sh(&format!("heatshield cancel {}", endless.id())).ok();
        guest.answer_to(endless).failed_with("cancelled");
    }
    assert_eq!(printed(&after_sleep, &guest), "awake\n");
    guest.deploy(&work("disk", "rm /srv/[0-9]*")).complete();

    // The kernel killed only inside a tenant's cgroup, and never for want of the machine's memory.
    let kills = guest.sh("dmesg | grep -o 'oom-kill:constraint=[A-Z_]*' | sort -u").ok();
    assert_eq!(kills, "oom-kill:constraint=CONSTRAINT_MEMCG\n");
    assert_eq!(agent(), agent_before);
    assert!(list.iter().all(|one| guest.heat.signals_for(one).len() == 1));
    assert_idle_tenants_hold_nothing(&guest);
    let workspaces = guest.sh("heatshield workspace list --json").json();
    assert!(workspaces.as_array().unwrap().iter().all(|one| one["storage"] == "image"));
}
