//! What the kernel offers, and which agents the machine runs.

use std::fs;

use rustix::process::Pid;

use super::Finding;
use crate::agent::status_socket;
use crate::confine::{self, Landlock};
use crate::legacy::python_agent::{OUR_UNIT, UNIT, is_wanted};
use crate::paths::Paths;
use crate::policy::{GET_LANDLOCK, ViewKind};
use crate::sandbox::{cgroup, observe_machine};

pub fn kernel() -> Vec<Finding> {
    let landlock = match confine::landlock() {
        Landlock { abi: 0, shortfall } => Finding::warning(
            format!(
                "there is no Landlock{}, so only wasmtime keeps hooks to their directories",
                shortfall.map(|how| format!(" ({how})")).unwrap_or_default()
            ),
            GET_LANDLOCK,
        ),
        Landlock { abi, shortfall: Some(how) } => Finding::warning(
            format!("Landlock ABI {abi}: {how}"),
            "update the kernel; until then runs use the ABI that holds",
        ),
        Landlock { abi, shortfall: None } => Finding::ok(format!("Landlock ABI {abi}")),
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

/// Neither of these is a fault by itself. A group that needs what is lacking gets its own finding.
pub fn sandbox(paths: &Paths, offline: bool) -> Vec<Finding> {
    let machine = observe_machine(paths);
    let copies = match machine.view(ViewKind::RootCopy) {
        Ok(()) => "private copies can be made".into(),
        Err(cause) => {
            format!("no private copy can be made, so exec = \"isolated\" is refused: {cause}")
        }
    };
    let limits = if machine.has_cgroup || !offline && agent_has_cgroup(paths) {
        "limits come from a cgroup for each run"
    } else {
        "limits come from polling, and `cpu` is not enforced; for cgroups, run heatshield.service under cgroup v2"
    };
    vec![Finding::ok(copies), Finding::ok(limits)]
}

/// The agent's cgroup counts, not that of the shell in which `doctor` was typed.
pub fn agent_has_cgroup(paths: &Paths) -> bool {
    let pid = status_socket::ask(paths).pid.and_then(|pid| Pid::from_raw(pid as i32));
    pid.and_then(cgroup::delegated_to).is_some()
}

pub fn agent(paths: &Paths, offline: bool) -> Vec<Finding> {
    let both = (is_wanted(paths, OUR_UNIT) && is_wanted(paths, UNIT)).then(|| {
        Finding::problem(
            format!("{UNIT} is enabled beside {OUR_UNIT}, so two agents would race"),
            format!("systemctl disable --now {UNIT}"),
        )
    });
    let running = (!offline).then(|| match status_socket::ask(paths).pid {
        Some(pid) => Finding::ok(format!("running as process {pid}")),
        None => Finding::warning(
            format!("no agent is running for the root {}", paths.root().display()),
            format!("as root: systemctl enable --now {OUR_UNIT}"),
        ),
    });
    both.into_iter().chain(running).collect()
}
