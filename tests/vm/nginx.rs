//! A web server is installed, configured and checked by scripts that are never root on the machine.

use crate::guest::{Disks, Guest, guest};
use crate::support::*;

const SITE: &str = "/etc/nginx/conf.d/site.conf";
const FETCH: &str = "curl --silent --show-error --fail http://127.0.0.1:8080/";

#[test]
fn a_site_is_installed_and_outlives_a_broken_config() {
    let guest = guest(Disks::One);
    install_and_fetch(&guest);
    deploy_a_broken_config(&guest);
}

pub fn install_and_fetch(guest: &Guest) {
    guest.isolate_scripts(&format!(
        "{}\nservices = [\"nginx.service\"]\ntcp = [\"127.0.0.1:8080\"]",
        guest.package_grants()
    ));
    guest.sh("test ! -e /usr/sbin/nginx").ok();
    // nginx opens the new port a moment after `reload` returns.
    let install = script(&format!(
        r#"set -e
        export DEBIAN_FRONTEND=noninteractive
        apt-get update
        apt-get install -y nginx
        mkdir /var/www/site
        echo 'the first site' >/var/www/site/index.html
        echo 'server {{ listen 127.0.0.1:8080; root /var/www/site; }}' >{SITE}
        systemctl reload nginx
        until bash -c ': >/dev/tcp/127.0.0.1/8080'; do sleep 1; done
        {FETCH} >"$heat_outputs_path.result""#
    ));
    assert_eq!(guest.deploy(&install).complete()["result"], "the first site\n");

    assert_eq!(guest.sh(FETCH).ok(), "the first site\n");
    let state = "systemctl is-active nginx; systemctl is-enabled nginx
        dpkg-query --show --showformat '${db:Status-Status}\n' nginx
        dpkg --audit; dpkg --verify nginx nginx-common";
    assert_eq!(guest.sh(state).ok(), "active\nenabled\ninstalled\n");
    assert_contains(guest.sh(&format!("heatshield diff {}", install.id())).ok(), SITE);
}

pub fn deploy_a_broken_config(guest: &Guest) {
    guest.isolate_scripts("write = [\"/etc/nginx\", \"/var/www\"]\nservices = [\"nginx.service\"]");
    let files = || guest.sh("grep -r '' /etc/nginx/conf.d /var/www/site").ok();
    let before = files();
    let broken = script(&format!(
        "set -e
        echo 'the second site' >/var/www/site/index.html
        echo 'a new page' >/var/www/site/new.html
        echo 'server {{ lisen 8080; }}' >{SITE}
        systemctl restart nginx"
    ));
    guest.deploy(&broken).failed_with("Job for nginx.service failed");

    // The real nginx did meet the broken file.
    assert_contains(guest.sh("journalctl --unit=nginx").ok(), "unknown directive \"lisen\"");
    assert_eq!(files(), before);
    assert_eq!(guest.sh(FETCH).ok(), "the first site\n");
}
