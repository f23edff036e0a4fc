//! What a hardened image keeps deployments from doing.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};

use super::Finding;
use crate::confine::selinux;
use crate::policy::{Changes, SandboxSpec};
use crate::sandbox::noexec::{is_stuck, noexec_places};
use crate::text::shell_quoted;

/// Finds nothing on an ordinary machine.
pub fn check() -> Vec<Finding> {
    [noexec(), read_only_system(), closed_binary(), selinux()].into_iter().flatten().collect()
}

fn noexec() -> Option<Finding> {
    let places = noexec_places();
    (!places.is_empty()).then(|| {
        Finding::warning(
            format!(
                "mounted noexec: {}. Hooks and scripts run, but with exec = \"host\" a program \
                 that a script puts there does not",
                places.join(", ")
            ),
            "have the script name that program's interpreter, or put the program elsewhere",
        )
    })
}

fn read_only_system() -> Option<Finding> {
    is_read_only(Path::new("/usr")).then(|| {
        Finding::warning(
            "/usr is mounted read-only. Hooks and scripts run, but none can install a package",
            "install packages in the image, or remount /usr in a script with exec = \"host\"",
        )
    })
}

/// In a private copy this binary is `systemctl`, and the copy's root does not own it.
fn closed_binary() -> Option<Finding> {
    let binary = env::current_exe().ok()?;
    (binary.metadata().ok()?.mode() & 0o005 != 0o005).then(|| {
        Finding::warning(
            format!(
                "only its owner may run {}, so an isolated script has no `systemctl`",
                binary.display()
            ),
            format!("chmod 755 {}", shell_quoted(&binary.to_string_lossy())),
        )
    })
}

fn selinux() -> Option<Finding> {
    selinux::is_enforcing().then(|| {
        Finding::warning(
            "SELinux is enforcing, and heatshield brings no policy for it",
            "if a deployment fails with \"Permission denied\", look for `avc:` in the audit log",
        )
    })
}

pub fn stuck_native_hook(spec: &SandboxSpec) -> Option<Finding> {
    spec.view.native_hook.as_ref().filter(|hook| is_stuck(hook)).map(|hook| {
        Finding::problem(
            format!("{} is no script, and its file system is mounted noexec", hook.display()),
            "move it to /usr/libexec/heat-config/hooks",
        )
    })
}

/// One for each place that a group is granted to write in vain. It may be only a mount point, or
/// get its file system from an earlier deployment, so this is no more than a warning.
pub fn read_only_grants(spec: &SandboxSpec) -> Vec<Finding> {
    let reaches_machine = matches!(spec.grant.changes, Changes::Direct | Changes::Commit);
    let granted = spec.grant.files.write.iter().filter(|_| reaches_machine);
    let warning = |path: &Path| {
        Finding::warning(
            format!("it may write {}, which is on a read-only file system", path.display()),
            "mount that writable; until then a deployment that changes it fails",
        )
    };
    granted.filter(|path| is_read_only(path)).map(|path| warning(path)).collect()
}

fn is_read_only(path: &Path) -> bool {
    let found = path.ancestors().find_map(|path| statvfs(path).ok());
    found.is_some_and(|found| found.f_flag.contains(StatVfsMountFlags::RDONLY))
}
