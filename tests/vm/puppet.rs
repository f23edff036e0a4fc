//! The real puppet, in a private copy.

use crate::guest::{Disks, guest};
use crate::support::*;

/// Debian starts memcached on another port as it installs it, so only a restart opens this one.
const MANIFEST: &str = r#"
exec { '/usr/bin/apt-get update': }
-> package { 'memcached': ensure => installed }
-> file { '/etc/memcached.conf':
  content => "-u memcache\n-l 127.0.0.1\n-p ${facts['port']}\n",
  mode    => '0640',
}
~> service { 'memcached': ensure => running, enable => true }
"#;

#[test]
fn a_manifest_installs_a_package_writes_a_file_and_restarts_a_service() {
    let guest = guest(Disks::One);
    guest.policy(&format!(
        "[hook.puppet]\nexec = \"isolated\"\nservices = [\"memcached.service\"]\n{}",
        guest.package_grants()
    ));
    let applied = guest.deploy(&deployment("puppet", MANIFEST).with_input("port", "11311"));
    applied.complete();
    assert_contains(applied.text("deploy_stdout"), "Service[memcached]: Triggered 'refresh'");

    let state = "systemctl is-active memcached; systemctl is-enabled memcached
        stat -c %a /etc/memcached.conf; dpkg --audit";
    assert_eq!(guest.sh(state).ok(), "active\nenabled\n640\n");
    guest.wait_until("ss --no-header --listening --tcp sport 11311 | grep -q .");
    let version = guest.sh("exec <>/dev/tcp/127.0.0.1/11311; echo version >&0; head -1");
    assert_contains(version.ok(), "VERSION 1.");
}
