//! What the kernel offers, and which agents the machine runs.

use std::fs;

use super::Finding;
use crate::agent::status_socket;
use crate::confine;
use crate::paths::Paths;
use crate::policy::GET_LANDLOCK;

pub fn kernel() -> Vec<Finding> {
    let landlock = match confine::landlock_abi() {
        0 => Finding::warning(
            "there is no Landlock, so only wasmtime keeps hooks to their directories",
            GET_LANDLOCK,
        ),
        abi => Finding::ok(format!("Landlock ABI {abi}")),
    };
    let seccomp = match fs::read_to_string("/proc/self/status") {
        Ok(status) if status.contains("\nSeccomp:") => Finding::ok("seccomp"),
        Ok(_) => Finding::problem(
            "there is no seccomp, without which no hook runs",
            "boot a kernel built with CONFIG_SECCOMP_FILTER",
        ),
        Err(_) => Finding::problem(
            "/proc is not mounted, so no worker can start",
            "mount -t proc proc /proc",
        ),
    };
    vec![landlock, seccomp]
}

pub fn agent(paths: &Paths, offline: bool) -> Vec<Finding> {
    let wanted = paths.at("/etc/systemd/system/multi-user.target.wants");
    let unit = |name: &str| wanted.join(name).is_symlink();
    let both = (unit("heatshield.service") && unit("os-collect-config.service")).then(|| {
        Finding::problem(
            "os-collect-config.service is enabled beside heatshield.service, so two agents would race",
            "systemctl disable --now os-collect-config.service",
        )
    });
    let running = (!offline).then(|| match status_socket::ask(paths).pid {
        Some(pid) => Finding::ok(format!("running as process {pid}")),
        None => Finding::warning(
            format!("no agent is running for the root {}", paths.root().display()),
            "as root: systemctl enable --now heatshield.service",
        ),
    });
    both.into_iter().chain(running).collect()
}
