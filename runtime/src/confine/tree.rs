//! Running processes, as `/proc` shows them.

use std::collections::HashMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Pid;

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub session: Option<Pid>,
    pub uid: u32,
    /// False once every thread has exited, although the parent may not have reaped it yet.
    pub is_alive: bool,
    /// Whether a signal has stopped it.
    pub is_stopped: bool,
    /// Whether it waits in the kernel, where no signal stops it.
    pub is_blocked: bool,
    pub threads: u64,
    /// Resident bytes that no file backs.
    pub memory: u64,
    /// The most that it ever had resident.
    pub peak_memory: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let dir = dir_of(pid);
        let status = Status::read(&dir)?;
        let (threads, has_exited) = (status.number("Threads:")?, status.field("State:")? == "Z");
        // Once the main thread has exited, only the other threads show the process's memory and state.
        let others = has_exited.then(|| fs::read_dir(dir.join("task")).ok()).flatten();
        let mut others = others.into_iter().flatten().flatten();
        let other = others.find_map(|task| Status::read(&task.path()).filter(Status::has_memory));
        let living = other.as_ref().unwrap_or(&status);
        let bytes = |key: &str| living.number(key).unwrap_or(0) * 1024;
        let related = |key: &str| Pid::from_raw(status.number(key)? as i32);
        Some(Self {
            pid,
            parent: related("PPid:"),
            group: related("NSpgid:"),
            session: related("NSsid:"),
            uid: status.number("Uid:")? as u32,
            is_alive: !has_exited || threads > 1,
            is_stopped: living.field("State:")? == "T",
            is_blocked: living.field("State:")? == "D",
            threads,
            memory: bytes("RssAnon:") + bytes("RssShmem:"),
            peak_memory: bytes("VmHWM:"),
        })
    }
}

/// The text of a `status` file.
struct Status(String);

impl Status {
    fn read(dir: &Path) -> Option<Self> {
        // A process chooses its own name, which need not be UTF-8.
        Some(Self(String::from_utf8_lossy(&fs::read(dir.join("status")).ok()?).into_owned()))
    }

    fn field(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.field(key)?.parse().ok()
    }

    fn has_memory(&self) -> bool {
        self.field("VmHWM:").is_some()
    }
}

fn dir_of(pid: Pid) -> PathBuf {
    format!("/proc/{}", pid.as_raw_nonzero()).into()
}

/// In clock ticks since boot. It tells a process from a later one with the same pid.
pub fn start_time(pid: Pid) -> Option<u64> {
    sum_of_stat(pid, 22..=22)
}

/// What a process and the children that it has reaped have spent on a core.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    let ticks = sum_of_stat(pid, 14..=17)?;
    Some(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
}

/// The fields are numbered as in proc_pid_stat(5).
fn sum_of_stat(pid: Pid, wanted: RangeInclusive<usize>) -> Option<u64> {
    let stat = fs::read(dir_of(pid).join("stat")).ok()?;
    // The name is the second field, and may itself hold spaces and brackets.
    let after_name = std::str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields = (3..).zip(after_name.split_whitespace());
    let fields = fields.filter(|(number, _)| wanted.contains(number));
    fields.map(|(_, field)| field.parse::<u64>().ok()).sum()
}

/// Whether a process was started with `entry`, which is `NAME=VALUE`, in its environment.
pub fn has_variable(pid: Pid, entry: &str) -> bool {
    let environment = fs::read(dir_of(pid).join("environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|found| found == entry.as_bytes())
}

/// Changes at each boot.
pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

pub fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter_map(Process::read).collect()
}

/// Every process below `ancestor`, parents first.
pub fn descendants(ancestor: Pid) -> Vec<Process> {
    with_descendants(|process| process.parent == Some(ancestor))
}

/// The processes that are `chosen`, and then every process below them.
pub fn with_descendants(chosen: impl FnMut(&Process) -> bool) -> Vec<Process> {
    with_descendants_among(&all(), chosen)
}

/// The same, from an earlier listing.
pub fn with_descendants_among(
    all: &[Process],
    chosen: impl FnMut(&Process) -> bool,
) -> Vec<Process> {
    let (mut found, others): (Vec<Process>, Vec<Process>) = all.iter().copied().partition(chosen);
    let mut children: HashMap<Option<Pid>, Vec<Process>> = HashMap::new();
    for process in others {
        children.entry(process.parent).or_default().push(process);
    }
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&Some(process.pid)).unwrap_or_default());
        next += 1;
    }
    found
}

/// This process's parent, that one's parent, and so on.
pub fn ancestors() -> impl Iterator<Item = Pid> {
    std::iter::successors(rustix::process::getppid(), |child| Process::read(*child)?.parent)
}
