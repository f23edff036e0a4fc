#!/usr/bin/env bash
# Runs things in a Debian root, in namespaces that have no network but loopback. Needs root.
# usage: guest.sh chroot ROOT COMMAND...   as an image builder would
#        guest.sh boot ROOT PORT...        with systemd, until stdin ends; the PORTs are relayed in
#        guest.sh enter ROOT COMMAND...    in the booted guest
# GUEST_CAPABILITY names one that a booted guest keeps, beside systemd-nspawn's usual ones.
set -euo pipefail
verb=$1 root=$2
shift 2
clean=(env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root)
hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)
cgroup=$hierarchy/heatshield-guest${root##*/}
sockets=$root/.relay

case $verb in
chroot)
    exec unshare --net --pid --fork --mount-proc="$root/proc" \
        sh -ec 'ip link set lo up; exec "$@"' sh chroot "$root" "${clean[@]}" "$@"
    ;;
enter)
    init=$(head -1 "$cgroup/payload/init.scope/cgroup.procs")
    exec nsenter --all --root --wd --target "$init" "${clean[@]}" "$@"
    ;;
boot)
    # All that the guest consists of lives in this cgroup, and ends with it.
    mkdir "$cgroup" "$sockets"
    trap 'echo 1 >"$cgroup/cgroup.kill"
        while grep -q "populated 1" "$cgroup/cgroup.events"; do sleep 0.1; done
        find "$cgroup" -depth -type d -delete' EXIT
    mkdir "$cgroup/relay"
    for port; do
        (echo 0 >"$cgroup/relay/cgroup.procs" &&
            exec socat "UNIX-LISTEN:$sockets/$port,fork" "TCP:127.0.0.1:$port") &
    done
    (echo 0 >"$cgroup/cgroup.procs" &&
        exec unshare --net --cgroup --pid --fork --mount-proc "$0" _inside "$root" "$@" >/dev/null) &
    disown -a
    cat >/dev/null
    ;;
_inside)
    ip link set lo up
    umount --recursive /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    for port; do
        (echo 0 >/sys/fs/cgroup/relay/cgroup.procs &&
            exec socat "TCP-LISTEN:$port,bind=127.0.0.1,fork" "UNIX-CONNECT:$sockets/$port") &
    done
    # In its own pid namespace, a reboot only ends the guest, and nspawn then exits with 133.
    status=133
    while ((status == 133)); do
        status=0
        (echo 0 >/sys/fs/cgroup/cgroup.procs &&
            exec systemd-nspawn --quiet --boot --directory="$root" --machine=guest --keep-unit \
                --register=no --link-journal=no --resolv-conf=off --timezone=off --console=passive \
                ${GUEST_CAPABILITY:+"--capability=$GUEST_CAPABILITY"} \
                --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self') ||
            status=$?
    done
    ;;
esac
