//! A script adds a user without being able to read what it must not lose.

use crate::guest::{Disks, guest};
use crate::support::*;

const ACCOUNTS: &str = "cd /etc; cat passwd shadow group gshadow subuid subgid
    stat -c '%n %U:%G %a' passwd shadow group gshadow; ls /home";

#[test]
fn a_user_with_an_ssh_key_is_added_and_undone() {
    let guest = guest(Disks::One);
    let key = guest.sh("useradd --create-home bob; echo bob:sesame | chpasswd
        ssh-keygen -q -t ed25519 -N '' -f /root/alice; cat /root/alice.pub");
    let before = guest.sh(ACCOUNTS).ok();
    assert_contains(&before, "\nbob:$");

    guest.isolate_scripts(r#"write = ["/etc", "/home"]"#);
    let add = script(
        r#"set -e
        useradd --create-home --shell /bin/sh --password '*' alice
        install -d -m 700 -o alice -g alice /home/alice/.ssh
        echo "$key" >/home/alice/.ssh/authorized_keys
        chown alice: /home/alice/.ssh/authorized_keys"#,
    )
    .with_input("key", key.ok());
    guest.deploy(&add).complete();

    let after = guest.sh(ACCOUNTS).ok();
    let others = after.lines().filter(|line| !line.starts_with("alice"));
    assert_eq!(Vec::from_iter(others), Vec::from_iter(before.lines()));
    guest.sh("pwck --read-only --quiet; grpck --read-only").ok();
    let log_in = "ssh -i /root/alice -o BatchMode=yes -o StrictHostKeyChecking=accept-new \
        -o 'ProxyCommand=/usr/sbin/sshd -i -f /dev/null' alice@guest whoami";
    assert_eq!(guest.sh(log_in).ok(), "alice\n");

    guest.sh(&format!("heatshield undo {}", add.id())).ok();
    assert_eq!(guest.sh(ACCOUNTS).ok(), before);
    assert_contains(guest.sh(log_in).stderr, "Permission denied");
}
