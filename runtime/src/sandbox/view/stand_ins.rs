//! What root of a copy finds in place of things that it may not have.

use std::fs;
use std::path::{Path, PathBuf};

use super::plan::{CONTROL_DIR, Shown, resolved};

pub type Content = fn() -> String;

/// `su` and `sudo` fail if they cannot read these. Tools that add users and packages would fail
/// too, with no word of policy; this way they finish, and the commit names what they changed.
const SECRETS: [(&str, Content); 9] = [
    ("/etc/shadow", || locked_entries("/etc/passwd", ":*:::::::")),
    ("/etc/gshadow", || locked_entries("/etc/group", ":*::")),
    ("/etc/shadow-", String::new),
    ("/etc/gshadow-", String::new),
    ("/etc/.pwd.lock", String::new),
    ("/etc/sudoers", || "Defaults !fqdn\nroot ALL=(ALL:ALL) ALL\n".into()),
    ("/var/lib/dpkg/lock", String::new),
    ("/var/lib/dpkg/lock-frontend", String::new),
    ("/var/lib/dpkg/triggers/Lock", String::new),
];

const SERVICE_TOOLS: [&str; 4] =
    ["/usr/bin/systemctl", "/bin/systemctl", "/usr/sbin/service", "/sbin/service"];

pub fn of_roots_copy() -> Vec<(PathBuf, Shown)> {
    let mut places =
        vec![("/root".into(), Shown::EmptyUnlessGranted), (CONTROL_DIR.into(), Shown::Control)];
    let secrets = SECRETS.into_iter().map(|(file, content)| (file, Shown::StandIn(content)));
    let tools = SERVICE_TOOLS.into_iter().map(|tool| (tool, Shown::ServiceTool));
    // Packages start their services only where they find /run/systemd/system.
    let dirs = ["/run/lock", "/run/systemd/system"].map(|dir| (dir, Shown::EmptyUnlessGranted));
    for (path, shown) in secrets.chain(tools).chain(dirs) {
        let path = Path::new(path);
        if let Some((parent, name)) = path.parent().zip(path.file_name()).filter(|_| path.exists())
        {
            places.push((resolved(parent).join(name), shown));
        }
    }
    places
}

/// A line without a password for each name in `list`.
fn locked_entries(list: &str, rest: &str) -> String {
    let list = fs::read_to_string(list).unwrap_or_default();
    let names = list.lines().filter_map(|line| line.split_once(':'));
    names.map(|(name, _)| format!("{name}{rest}\n")).collect()
}
