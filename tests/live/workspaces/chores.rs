//! Ordinary jobs of a class, which need something of their own in a workspace.

use super::*;

#[test]
fn space_can_be_set_aside_as_databases_do() {
    let lines = "fallocate --posix -l 1M /srv/data; stat -c %s /srv/data";
    assert_eq!(Class::new(Storage::Image, "").printed("a", lines), "1048576\n");
    let confined = Class::new(Storage::Image, "exec = 'confined'");
    assert_eq!(confined.printed("a", &lines.replace("/srv/", "")), "1048576\n");
}

#[test]
fn a_tenant_has_its_own_directory_for_keys() {
    let mut class = Class::new(Storage::Image, "");
    class.mounts = "mount -t tmpfs -o mode=755 none /etc/ssl
        mkdir -m 710 /etc/ssl/private; echo sesame >/etc/ssl/private/machine.key"
        .into();
    class.printed("a", "echo own >/etc/ssl/private/lab.key");
    assert_eq!(class.printed("a", "cat /etc/ssl/private/*"), "own\n");
}

#[test]
fn a_tenants_server_is_reached_by_the_host_name_and_is_no_matter_of_policy_when_it_is_down() {
    let class = Class::new(Storage::Image, "");
    let lines = "echo up >page; python3 -m http.server 80 >/dev/null 2>&1 &
        until curl -fs http://localhost/page; do kill -0 $!; sleep 0.1; done
        curl -fsS http://$(uname -n)/page";
    assert_eq!(class.printed("a", lines), "up\nup\n");
    let down = class.deploy("a", "curl -sS http://localhost/ >&2");
    down.failed_with("nothing listens there");
    assert!(!down.0.to_string().contains("http = "), "{}", down.0);
}
