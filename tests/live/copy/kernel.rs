//! Root of a copy has no hold on the kernel, devices or other processes. Each attempt would be
//! harmless if it succeeded.

use super::*;

#[test]
fn root_keeps_only_the_capabilities_for_files_and_ids() {
    let status =
        printed(&isolated(""), "grep -E '^(CapBnd|CapEff|NoNewPrivs|Seccomp):' /proc/self/status");
    assert_eq!(
        status,
        "CapEff:\t00000000800000fb\nCapBnd:\t00000000800000fb\nNoNewPrivs:\t1\nSeccomp:\t2\n"
    );
}

#[test]
fn the_kernel_is_out_of_reach() {
    let call = |number: libc::c_long, arguments: &str| {
        format!("perl -e 'syscall({number}, {arguments}) >= 0 or die'")
    };
    let attempts = trying(&[
        "mount -t tmpfs none /mnt",
        "umount /proc",
        "unshare --user true",
        "chroot / true",
        "ip link set lo mtu 1500",
        "hostname $(hostname)",
        "test -w /proc/sys/kernel/hostname",
        "test -w /proc/sysrq-trigger",
        "test -w /sys/kernel/uevent_seqnum",
        "head -c1 /proc/kpageflags",
        // The id of the user's keyring.
        &call(libc::SYS_keyctl, "0, -4, 1"),
    ]);
    // With a family that the kernel has, only the filter gives this error. 17 is AF_PACKET.
    let lines = format!("{attempts}perl -e 'socket S, 17, 3, 0; print $!'");
    assert_eq!(printed(&isolated(""), &lines), "Address family not supported by protocol");
}

#[test]
fn there_are_no_devices_but_harmless_ones() {
    let node = isolated("read = ['/srv/granted']");
    let setup =
        "mkdir /srv/granted; mknod -m 666 /srv/zero c 1 5; mknod -m 666 /srv/granted/zero c 1 5";
    let attempts = trying(&[
        "head -c1 /srv/zero",
        "head -c1 /srv/granted/zero",
        "mknod /tmp/zero c 1 5",
        "touch /dev/vdz",
    ]);
    let applied = deploy_on_machine(&node, setup, script(&format!("{attempts}echo $(ls /dev)")));
    assert_eq!(
        stdout_of(&applied),
        "fd full log null ptmx pts random shm stderr stdin stdout tty urandom zero\n"
    );
}

#[test]
fn other_processes_are_out_of_reach() {
    let node = isolated("");
    let mut other = node.start(node.program("sleep").arg("600"));
    let pid = other.0.id();
    let attempts = trying(&[
        &format!("test -e /proc/{pid}"),
        &format!("kill -0 {pid}"),
        "ls /proc/1/root/",
        "cat /proc/1/environ",
        "kill -0 1",
    ]);
    assert_eq!(printed(&node, &format!("{attempts}echo /proc/[0-9]*")), "/proc/1 /proc/2\n");
    assert!(other.0.try_wait().unwrap().is_none());
}

#[test]
fn a_socket_of_the_machines_leads_nowhere() {
    let node = isolated("write = ['{root}/out']");
    node.write("out/.keep", "");
    let _listening = std::os::unix::net::UnixListener::bind(node.path("out/socket")).unwrap();
    let connect = format!(
        "perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; connect S, pack_sockaddr_un(shift); print $!' {}",
        node.at("out/socket")
    );
    assert_eq!(printed(&node, &connect), "Connection refused");
}
