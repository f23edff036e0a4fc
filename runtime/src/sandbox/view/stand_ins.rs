//! What root of a copy finds in place of things that it may not have.

use std::fs;
use std::path::{Path, PathBuf};

use super::plan::{CONTROL_DIR, Shown, resolved};
use crate::policy::{Changes, Grant};
use crate::sandbox::network::proxy_variables;

pub type Content = fn() -> String;

/// `su` and `sudo` fail if they cannot read these. Tools that add users and packages would fail
/// too, with no word of policy; this way they finish, and the commit names what they changed.
const SECRETS: [(&str, Content); 9] = [
    ("/etc/shadow", || locked_entries("/etc/passwd", ":*:::::::")),
    ("/etc/gshadow", || locked_entries("/etc/group", ":*::")),
    ("/etc/shadow-", String::new),
    ("/etc/gshadow-", String::new),
    ("/etc/.pwd.lock", String::new),
    ("/etc/sudoers", || format!("Defaults !fqdn\n{}root ALL=(ALL:ALL) ALL\n", keep_proxy())),
    ("/var/lib/dpkg/lock", String::new),
    ("/var/lib/dpkg/lock-frontend", String::new),
    ("/var/lib/dpkg/triggers/Lock", String::new),
];

/// apt and debconf stop at these. A copy that is committed gets them through its `write` grant.
const FILES_OF_APT: [&str; 4] = [
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/cache/debconf/passwords.dat",
    "/var/log/apt/term.log",
];
const DIRS_OF_APT: [&str; 3] =
    ["/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial", "/var/cache/ldconfig"];

/// `sudo` and `su -` clear the environment, and would leave their programs with no way out.
const ADDED: [(&str, u32, Content); 2] = [
    ("/etc/sudoers.d/heatshield-proxy", 0o440, keep_proxy),
    ("/etc/profile.d/heatshield-proxy.sh", 0o644, || {
        String::from_iter(proxy_variables().map(|(name, url)| format!("export {name}={url}\n")))
    }),
];

const SERVICE_TOOLS: [&str; 4] =
    ["/usr/bin/systemctl", "/bin/systemctl", "/usr/sbin/service", "/sbin/service"];
/// A workspace is like a machine on which no systemd runs, so `service` turns to init scripts.
const NOT_IN_A_WORKSPACE: [&str; 3] = ["/usr/sbin/service", "/sbin/service", "/run/systemd/system"];

pub fn of_roots_copy(grant: &Grant) -> Vec<(PathBuf, Shown)> {
    let mut places =
        vec![("/root".into(), Shown::EmptyUnlessGranted), (CONTROL_DIR.into(), Shown::Control)];
    let secrets = SECRETS.into_iter().map(|(file, content)| (file, Shown::StandIn(content)));
    let tools = SERVICE_TOOLS.into_iter().map(|tool| (tool, Shown::ServiceTool));
    // Packages start their services only where they find /run/systemd/system.
    let dirs = ["/run/lock", "/run/systemd/system"].map(|dir| (dir, Shown::EmptyUnlessGranted));
    let mut all = Vec::from_iter(secrets.chain(tools).chain(dirs));
    if grant.has_own_ids() && grant.changes != Changes::Commit {
        all.extend(FILES_OF_APT.map(|file| (file, Shown::StandIn(String::new))));
        all.extend(DIRS_OF_APT.map(|dir| (dir, Shown::EmptyUnlessGranted)));
    }
    if grant.changes == Changes::Keep {
        all.retain(|(path, _)| !NOT_IN_A_WORKSPACE.contains(path));
    }
    for (path, shown) in all {
        let path = Path::new(path);
        if let Some((parent, name)) = path.parent().zip(path.file_name()).filter(|_| path.exists())
        {
            places.push((resolved(parent).join(name), shown));
        }
    }
    for (path, mode, content) in ADDED {
        let path = Path::new(path);
        if let Some((dir, name)) = path.parent().filter(|dir| dir.is_dir()).zip(path.file_name()) {
            places.push((resolved(dir).join(name), Shown::Added { mode, content }));
        }
    }
    places
}

fn keep_proxy() -> String {
    format!("Defaults env_keep += \"{}\"\n", proxy_variables().map(|(name, _)| name).join(" "))
}

/// These ask systemd to write a file, which in a plan their stand-ins do themselves.
pub fn of_planned_host() -> Vec<(PathBuf, Shown)> {
    let has_systemd = Path::new("/run/systemd/system").exists();
    let tools = ["/usr/bin/hostnamectl", "/usr/bin/timedatectl"].map(PathBuf::from).into_iter();
    let installed = tools.filter(|tool| has_systemd && resolved(tool) == *tool);
    installed.filter(|tool| tool.exists()).map(|tool| (tool, Shown::ServiceTool)).collect()
}

/// A line without a password for each name in `list`.
fn locked_entries(list: &str, rest: &str) -> String {
    // An earlier deployment may have put a link to a secret or a device there.
    let is_file = fs::symlink_metadata(list).is_ok_and(|found| found.is_file());
    let list = if is_file { fs::read_to_string(list).unwrap_or_default() } else { String::new() };
    let names = list.lines().filter_map(|line| line.split_once(':'));
    names.map(|(name, _)| format!("{name}{rest}\n")).collect()
}
