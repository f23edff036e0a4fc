//! A cgroup for each run, where systemd has delegated one to this process.
//!
//! ```text
//! heatshield.service        delegated; has no processes once a run has needed it
//!   agent                   the agent, its passes, host scripts and their daemons
//!   run-PID-N               a run's init process and programs
//!   run-PID-N-hook          its worker, if it has `cpu`
//! ```
//!
//! A cgroup that hands controllers to its children can hold no process, and systemd starts each
//! agent in the top one. So the unit calls [`release`] when the agent stops, and the controllers are
//! handed down again only by a pass that finds a process at the top, which is the new agent.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::process::Pid;

use crate::files;
use crate::policy::{Cpu, Grant, Limit};

const MOUNT_POINT: &str = "/sys/fs/cgroup";
const CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];
const AGENT: &str = "agent";
/// In microseconds.
const CPU_PERIOD: u64 = 100_000;
/// Against the kernel's default of 100, which the agent and the operator's runs have. With that, a
/// class that spins would leave them no more than one tenant gets.
const TENANTS_WEIGHT: u32 = 5;
/// The kernel takes no larger limit on processes.
const MOST_PIDS: u64 = 1 << 22;

/// Dropping it removes it, so its processes must have ended by then.
pub struct Cgroup {
    dir: PathBuf,
    settings: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub struct Cgroups {
    pub programs: Option<Cgroup>,
    pub worker: Option<Cgroup>,
}

impl Cgroups {
    /// Sets the limits again if a restart of the agent has lifted them.
    pub fn keep_limits(&self) {
        self.programs.iter().chain(&self.worker).for_each(Cgroup::keep_limits);
    }
}

/// The delegated cgroup that a process is in or just below, if it has all that we need.
pub fn delegated_to(pid: Pid) -> Option<PathBuf> {
    let listed = fs::read_to_string(format!("/proc/{}/cgroup", pid.as_raw_nonzero())).ok()?;
    let own =
        Path::new(MOUNT_POINT).join(listed.lines().find_map(|line| line.strip_prefix("0::/"))?);
    // Systemd runs a unit's ExecStopPost in `.control`.
    let is_below = own.ends_with(AGENT) || own.ends_with(".control");
    let top = if is_below { own.parent()? } else { &own };
    let is_marked = |name: &str| rustix::fs::getxattr(top, name, &mut [0; 8]).is_ok();
    let is_usable = (is_marked("user.delegate") || is_marked("trusted.delegate"))
        && lists_controllers(&top.join("cgroup.controllers"))
        && rustix::fs::access(top.join("cgroup.subtree_control"), rustix::fs::Access::WRITE_OK)
            .is_ok();
    is_usable.then(|| top.into())
}

/// Lets systemd start an agent in the top cgroup again. A run that is under way has only polling
/// until that agent is there.
pub fn release() -> anyhow::Result<()> {
    let top = delegated_to(rustix::process::getpid());
    Ok(top.map_or(Ok(()), |top| switch_controllers(&top, '-'))?)
}

impl Cgroup {
    pub fn for_programs(grant: &Grant) -> io::Result<Self> {
        let limits = &grant.limits;
        let mut settings = Vec::from_iter(grant.cpu.map(cpu_setting));
        settings.extend(limits.memory.map(|bytes| ("memory.max", bytes.to_string())));
        // One more is for the init process.
        let processes = limits.processes.map(|count| count.saturating_add(1).min(MOST_PIDS));
        settings.extend(processes.map(|count| ("pids.max", count.to_string())));
        settings.extend(grant.has_own_ids().then(|| ("cpu.weight", TENANTS_WEIGHT.to_string())));
        Self::create("", settings)
    }

    /// A worker waits while its program runs, so the two together take about one share.
    pub fn for_worker(cpu: Cpu) -> io::Result<Self> {
        Self::create("-hook", vec![cpu_setting(cpu)])
    }

    fn create(suffix: &str, settings: Vec<(&'static str, String)>) -> io::Result<Self> {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let top = delegated_to(rustix::process::getpid()).ok_or(io::ErrorKind::Unsupported)?;
        hand_down(&top)?;
        remove_abandoned(&top);
        let name =
            format!("run-{}-{}{suffix}", std::process::id(), RUNS.fetch_add(1, Ordering::Relaxed));
        let cgroup = Self { dir: top.join(name), settings };
        fs::create_dir_all(&cgroup.dir)?;
        cgroup.apply()?;
        Ok(cgroup)
    }

    fn apply(&self) -> io::Result<()> {
        self.settings.iter().try_for_each(|(file, value)| fs::write(self.dir.join(file), value))?;
        // Otherwise a run would go on in swap. A kernel that counts no swap has no such file.
        let _ = fs::write(self.dir.join("memory.swap.max"), "0");
        Ok(())
    }

    pub fn add(&self, pid: Pid) -> io::Result<()> {
        fs::write(self.dir.join("cgroup.procs"), pid.as_raw_nonzero().to_string())
    }

    fn keep_limits(&self) {
        let Some(((file, _), top)) = self.settings.first().zip(self.dir.parent()) else { return };
        let is_set =
            fs::read_to_string(self.dir.join(file)).is_ok_and(|now| !now.starts_with("max"));
        if !is_set {
            let _ = hand_down(top).and_then(|()| self.apply());
        }
    }

    /// The limit at which the kernel has killed a process or refused a new one.
    pub fn breach(&self) -> Option<Limit> {
        let has_counted = |file, event| self.count(file, event).is_some_and(|count| count > 0);
        let memory = has_counted("memory.events", "oom_kill ").then_some(Limit::Memory);
        memory.or(has_counted("pids.events", "max ").then_some(Limit::Processes))
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        self.count("cpu.stat", "usage_usec ").map(Duration::from_micros)
    }

    /// It includes the kernel's cache of their files. Linux has had it since 5.19.
    pub fn peak_memory(&self) -> Option<u64> {
        self.count("memory.peak", "")
    }

    /// The init process is not one of the run's. Linux has had this since 6.1.
    pub fn peak_processes(&self) -> Option<u64> {
        self.count("pids.peak", "")?.checked_sub(1)
    }

    /// The number that follows `label` on a line of one of its files.
    fn count(&self, file: &str, label: &str) -> Option<u64> {
        let lines = fs::read_to_string(self.dir.join(file)).ok()?;
        lines.lines().find_map(|line| line.strip_prefix(label)?.parse().ok())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.dir);
    }
}

fn cpu_setting(cpu: Cpu) -> (&'static str, String) {
    ("cpu.max", format!("{} {CPU_PERIOD}", u64::from(cpu.0) * CPU_PERIOD / 100))
}

/// Moves the top cgroup's processes into a child, and gives its children the controllers.
fn hand_down(top: &Path) -> io::Result<()> {
    // Of two runs that start together, the second would find the top empty and give up.
    static HANDING_DOWN: Mutex<()> = Mutex::new(());
    let _alone = HANDING_DOWN.lock();
    if lists_controllers(&top.join("cgroup.subtree_control")) {
        return Ok(());
    }
    let mut outcome = Err(io::Error::other("the agent is not running"));
    // A process may fork between the listing and the move.
    for _ in 0..10 {
        let processes = fs::read_to_string(top.join("cgroup.procs"))?;
        if processes.is_empty() {
            break;
        }
        fs::create_dir_all(top.join(AGENT))?;
        for pid in processes.lines() {
            // It may have exited since.
            let _ = fs::write(top.join(AGENT).join("cgroup.procs"), pid);
        }
        outcome = switch_controllers(top, '+');
    }
    outcome
}

fn switch_controllers(top: &Path, sign: char) -> io::Result<()> {
    let changes = CONTROLLERS.map(|name| format!("{sign}{name}"));
    fs::write(top.join("cgroup.subtree_control"), changes.join(" "))
}

fn lists_controllers(file: &Path) -> bool {
    let listed = fs::read_to_string(file).unwrap_or_default();
    CONTROLLERS.iter().all(|wanted| listed.split_whitespace().any(|name| name == *wanted))
}

/// Removes the cgroups of passes that were killed. The kernel refuses if one has a process.
fn remove_abandoned(top: &Path) {
    for dir in files::list(top).unwrap_or_default() {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let pass = name.strip_prefix("run-").and_then(|rest| rest.split('-').next());
        if pass.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_dir(&dir);
        }
    }
}
