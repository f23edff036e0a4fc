//! Whether a grant amounts to root. The lists are a help to the operator, not a boundary.

use std::path::{Path, PathBuf};

use super::Grant;
use crate::model::Exec;
use crate::paths::Paths;

/// Root runs, loads or obeys what is written here.
#[rustfmt::skip]
const OBEYED: &[&str] = &[
    "/bin", "/boot", "/dev", "/lib", "/lib64", "/opt/stack", "/proc", "/root", "/sbin", "/sys",
    "/usr", "/etc/ansible", "/etc/apt", "/etc/cloud", "/etc/cron.d", "/etc/cron.daily",
    "/etc/cron.hourly", "/etc/cron.monthly", "/etc/cron.weekly", "/etc/default", "/etc/dnf",
    "/etc/docker", "/etc/init.d", "/etc/ld.so.conf.d", "/etc/logrotate.d", "/etc/modprobe.d",
    "/etc/pam.d", "/etc/profile.d", "/etc/puppet", "/etc/salt", "/etc/security", "/etc/ssh",
    "/etc/sudoers.d", "/etc/sysconfig", "/etc/sysctl.d", "/etc/systemd", "/etc/tmpfiles.d",
    "/etc/udev", "/etc/yum.repos.d", "/run/systemd", "/var/lib/dpkg", "/var/spool/cron",
    "/etc/heatshield", "/etc/os-collect-config.conf.d", "/var/lib/heatshield",
];

/// The server's credentials for Heat are here, or deployments with theirs.
#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    "/etc/os-collect-config.conf", "/var/lib/cloud", "/var/lib/heat-cfntools",
    "/var/lib/heat-config", "/var/lib/os-collect-config", "/var/run/heat-config",
    "/var/run/os-collect-config", "/run/heat-config", "/run/os-collect-config",
];

impl Grant {
    /// Why whoever can deploy to this group is in effect root, if they are.
    pub fn amounts_to_root(&self, paths: &Paths) -> Option<String> {
        if self.exec == Exec::Host {
            return Some("it runs any program as the agent's user, unconfined".into());
        }
        let own = [paths.policy(), paths.policy_dir()].into_iter().chain(paths.hook_path());
        let obeyed: Vec<PathBuf> =
            places(OBEYED, paths).chain(places(CREDENTIALS, paths)).chain(own).collect();
        let secret: Vec<PathBuf> = places(CREDENTIALS, paths)
            .chain(places(&["/etc/shadow", "/root", "/proc"], paths))
            .collect();
        let written = overlap(&self.write, &obeyed)
            .map(|dir| format!("it writes {}, whose content root acts on", dir.display()));
        written.or(overlap(&self.read, &secret)
            .map(|dir| format!("it reads {}, which holds root's credentials", dir.display())))
    }
}

/// Each location on the machine, and under a moved root.
fn places<'a>(locations: &'a [&str], paths: &'a Paths) -> impl Iterator<Item = PathBuf> + 'a {
    locations.iter().flat_map(|location| [PathBuf::from(location), paths.at(location)])
}

fn overlap<'a>(granted: &'a [PathBuf], places: &[PathBuf]) -> Option<&'a Path> {
    let touches = |dir: &&PathBuf| {
        places.iter().any(|place| dir.starts_with(place) || place.starts_with(dir))
    };
    granted.iter().find(touches).map(PathBuf::as_path)
}
