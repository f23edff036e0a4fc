//! Running processes, as `/proc` shows them.

use std::collections::HashMap;
use std::fs;

use rustix::process::Pid;

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub uid: u32,
    pub threads: u64,
    /// Resident bytes that no file backs.
    pub memory: u64,
    /// The most that it ever had resident.
    pub peak_memory: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        // A process chooses its own name, which need not be UTF-8.
        let status = fs::read(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
        let status = String::from_utf8_lossy(&status);
        let number = |key: &str| -> Option<u64> {
            let line = status.lines().find_map(|line| line.strip_prefix(key))?;
            line.split_whitespace().next()?.parse().ok()
        };
        let bytes = |key: &str| number(key).unwrap_or(0) * 1024;
        Some(Self {
            pid,
            parent: Pid::from_raw(number("PPid:")? as i32),
            uid: number("Uid:")? as u32,
            threads: number("Threads:")?,
            memory: bytes("RssAnon:") + bytes("RssShmem:"),
            peak_memory: bytes("VmHWM:"),
        })
    }
}

pub fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter_map(Process::read).collect()
}

/// Every process below `ancestor`, parents first.
pub fn descendants(ancestor: Pid) -> Vec<Process> {
    let mut children: HashMap<Option<Pid>, Vec<Process>> = HashMap::new();
    for process in all() {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = children.remove(&Some(ancestor)).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&Some(process.pid)).unwrap_or_default());
        next += 1;
    }
    found
}

/// Whether this process descends from `pid`.
pub fn is_ancestor(pid: Pid) -> bool {
    let parent = |child: &Pid| Process::read(*child)?.parent;
    std::iter::successors(rustix::process::getppid(), parent).any(|ancestor| ancestor == pid)
}
