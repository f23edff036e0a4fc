#!/usr/bin/env bash
# A virtual machine with heatshield installed, and no network card. Needs root and tests/setup/vm.
# usage: guest.sh install DIR BINARY [MOUNT_POINT]   makes its disks; MOUNT_POINT gets one of its own
#        guest.sh cloud-image DIR DEB...             or a disk with cloud-init and the first package;
#                                                    all of them are in its /root
#        guest.sh seed DIR UUID <USER_DATA           makes later boots those of this instance
#        guest.sh boot DIR [PORT...]                 prints "up", and cuts the power when stdin ends;
#                                                    these loopback PORTs of ours appear inside
#        guest.sh run DIR [COMMAND]                  as root in the booted guest
set -euo pipefail
verb=$1 dir=$(realpath "$2")
shift 2
checkout=$(realpath "$(dirname "$0")/../..")
# shellcheck source=../setup/common.sh
source "$checkout/tests/setup/common.sh"
image=$HEATSHIELD_TOOLS/vm
root=$dir/root
ssh=(ssh -F none -S "$dir/ssh" -l root -o BatchMode=yes -o LogLevel=ERROR)

# As the .deb would, with the hooks compiled out here, where it takes a tenth of the time.
install_heatshield() {
    local file
    install -m 755 "$1" "$root/usr/bin/heatshield"
    for file in "$checkout"/packaging/*.service; do
        sed 's|@prefix@|/usr|' "$file" >"$root/usr/lib/systemd/system/${file##*/}"
    done
    ln -s ../heatshield-recover.service "$root/usr/lib/systemd/system/sysinit.target.wants"
    mkdir -p "$root/var/lib/heatshield"
    install -d -m 700 "$image/compiled"
    cp -a "$image/compiled" "$root/var/lib/heatshield"
    sed 's|@prefix@|/usr|' "$checkout/packaging/lifecycle" |
        chroot "$root" env -i PATH=/usr/sbin:/usr/bin sh -s installed
    cp -an "$root/var/lib/heatshield/compiled" "$image"
}

# Each package's hooks are compiled out here, and kept in /root/compiled for when it is installed.
install_packages() {
    local package
    cp "$@" "$root/root"
    mkdir -p "$root/var/lib/heatshield"
    install -d -m 700 "$image/compiled"
    cp -a "$image/compiled" "$root/var/lib/heatshield"
    for package; do
        dpkg-deb --extract "$package" "$dir/unpacked"
        "$dir/unpacked/usr/bin/heatshield" --root "$root" hook precompile >/dev/null
    done
    rm -r "$dir/unpacked"
    cp -an "$root/var/lib/heatshield/compiled" "$image"
    cp -a "$root/var/lib/heatshield/compiled" "$root/root"
    chroot "$root" env -i PATH=/usr/sbin:/usr/bin dpkg --install "/root/${1##*/}" >/dev/null
}

enable_cloud_init() {
    local generator=usr/lib/systemd/system-generators/cloud-init-generator
    cp -a "$image/root/$generator" "$root/$generator"
    cp "$checkout/tests/vm/cloud.cfg" "$root/etc/cloud/cloud.cfg.d/99-test.cfg"
    printf '%s\n' '[DEFAULT]' 'polling_interval = 5' 'metrics_file = /run/heatshield.prom' \
        '[ec2]' 'metadata_url = http://127.0.0.1:1/' >"$root/etc/os-collect-config.conf"
}

prepare_system() {
    cp -R "$checkout/tests/vm/etc" "$root"
    chroot "$root" mktirfs -o /initrd --auto-modules=no --microcode=no \
        --include-modules=virtio_pci,virtio_blk,virtio_console "$(ls "$root/lib/modules")"
    mv "$root/initrd" "$dir"
    echo guest >"$root/etc/hostname"
    echo '127.0.0.1 localhost guest deb.test' >"$root/etc/hosts"
    systemd-id128 new >"$root/etc/machine-id"
    : >"$root/etc/resolv.conf"
    ssh-keygen -q -t ed25519 -N '' -f "$dir/key"
    install -D -m 600 "$dir/key.pub" "$root/root/.ssh/authorized_keys"
    echo "guest $(cat "$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$dir/known_hosts"
    chroot "$root" systemctl --quiet enable test-access.service
    # These take long to emulate, or would start in the middle of a test.
    chroot "$root" systemctl --quiet mask getty.target modprobe@.service \
        {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim,systemd-tmpfiles-clean}.timer \
        {dev-hugepages,dev-mqueue,sys-fs-fuse-connections}.mount sys-kernel-{config,debug,tracing}.mount \
        {e2scrub_reap,puppet,ssh}.service \
        systemd-{logind,modules-load,random-seed,update-utmp,update-utmp-runlevel}.service
    find "$root/usr/lib/systemd/system-generators" -type f ! -name '*-fstab-*' ! -name '*-sysv-*' -delete
}

make_disk() {
    mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 -d "$1" "$dir/$2.disk" 2G >/dev/null
}

cut_power() {
    local running
    mapfile -t running < <(jobs -p)
    disown -a
    kill -KILL "${running[@]}" 2>/dev/null || true
    while kill -0 "${running[@]}" 2>/dev/null; do sleep 0.05; done
    rm -f "$dir"/{*.nbd,*.pid,serial,ssh}
}

# wait_for FILE: the newest job makes it.
wait_for() {
    until [[ -e $1 ]]; do
        kill -0 $! || { cat "$dir/console" >&2; exit 1; }
        sleep 0.05
    done
}

case $verb in
install | cloud-image)
    exec unshare --mount --net --pid --fork "$0" "_$verb" "$dir" "$@"
    ;;
_install | _cloud-image)
    mkdir -p "$root" "$dir"/{upper,work}
    mount -t overlay overlay -o "lowerdir=$image/root,upperdir=$dir/upper,workdir=$dir/work,volatile" "$root"
    mount -t proc proc "$root/proc"
    mount --bind /dev/null "$root/dev/null"
    prepare_system
    if [[ $verb == _install ]]; then
        install_heatshield "$1"
    else
        enable_cloud_init
        install_packages "$@"
    fi
    umount "$root/proc" "$root/dev/null"
    echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
    if [[ $verb == _install && ${2-} ]]; then
        echo "/dev/vdb $2 ext4 defaults 0 0" >>"$root/etc/fstab"
        make_disk "$root$2" 2
        find "$root$2" -mindepth 1 -delete
    fi
    make_disk "$root" 1
    umount "$root"
    rm -r "$root" "$dir"/{upper,work}
    ;;
seed)
    mkdir -p "$dir/seed"
    cat >"$dir/seed/user-data"
    echo "instance-id: $1" >"$dir/seed/meta-data"
    echo "$1" >"$dir/uuid"
    genisoimage -quiet -o "$dir/seed.iso" -V cidata -J -r "$dir/seed"
    ;;
boot)
    # Emulation is slow enough with one guest at a time from each checkout.
    exec 9<"$checkout/tests/vm"
    flock 9
    trap cut_power EXIT
    : >"$dir/console"
    disks=()
    for disk in "$dir"/*.disk; do
        # nbdkit holds each write back until the guest flushes, so killing it loses the rest.
        # A flush ends in the file: it need not wait for this machine's disk.
        nbdkit --exit-with-parent --unix "$disk.nbd" --pidfile "$disk.pid" \
            --filter=cache --filter=fua file "$disk" cache=writeback cache-min-block-size=4096 fuamode=discard &
        wait_for "$disk.pid"
        disks+=(-drive "if=virtio,format=raw,file=nbd:unix:$disk.nbd")
    done
    if [[ -e $dir/seed.iso ]]; then
        disks+=(-drive "if=virtio,format=raw,readonly=on,file=$dir/seed.iso" -uuid "$(cat "$dir/uuid")")
    fi
    # On a busy machine the kernel panics without no_timer_check.
    options='root=/dev/vda rw console=ttyS0 quiet panic=-1 no_timer_check'
    # With random addresses, the emulator would translate the C library anew for each process.
    options+=' norandmaps mitigations=off cryptomgr.notests init_on_alloc=0'
    options+=' systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600'
    qemu-system-x86_64 -nodefaults -no-reboot -display none -nic none -accel tcg -cpu qemu64,+rdrand -m 1536 \
        -kernel "$image"/root/boot/vmlinuz-* -initrd "$dir/initrd" -append "$options" \
        "${disks[@]}" -serial "file:$dir/console" \
        -chardev "socket,id=ssh,path=$dir/serial,server=on,wait=on" \
        -device virtio-serial -device virtserialport,chardev=ssh 2>>"$dir/console" &
    wait_for "$dir/serial"
    for port; do
        ssh+=(-R "127.0.0.1:$port:127.0.0.1:$port")
    done
    "${ssh[@]}" -M -N -i "$dir/key" -o "UserKnownHostsFile=$dir/known_hosts" -o ConnectTimeout=600 \
        -o KexAlgorithms=curve25519-sha256 -o "ProxyCommand=socat - UNIX-CONNECT:$dir/serial,retry=5" \
        guest >/dev/null 2>>"$dir/console" &
    wait_for "$dir/ssh"
    "$0" run "$dir" 'systemctl is-system-running --wait >/dev/null || systemctl --failed >&2' </dev/null
    # systemd breaks a cycle among units by dropping one of them, and still calls the boot good.
    "$0" run "$dir" '! journalctl --boot | grep "ordering cycle" >&2' </dev/null
    echo up
    cat >/dev/null
    ;;
run)
    # Without the first connection, ssh would look for a host of that name.
    exec "${ssh[@]}" -o ProxyCommand=false guest "$@"
    ;;
esac
