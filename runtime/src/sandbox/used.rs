//! What a run has used of the machine, for its audit record.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Programs, Sandbox};
use crate::confine::tree::{self, Process};
use crate::text::rounded_size;

/// Sizes are in bytes. What was not measured is `None`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Used {
    /// Of the hook and its programs together.
    pub cpu_ms: u64,
    /// The most that its programs had at one time.
    pub memory: Option<u64>,
    pub processes: Option<u64>,
    /// What counted against `disk` at its end.
    pub disk: Option<u64>,
    pub output: u64,
}

/// The most memory and tasks that polling has seen a run's programs have.
#[derive(Clone, Default)]
pub(super) struct Peaks(Arc<[AtomicU64; 2]>);

impl Peaks {
    pub fn note(&self, processes: &[Process]) {
        let [memory, tasks] = &*self.0;
        memory.fetch_max(processes.iter().map(|one| one.memory).sum(), Ordering::Relaxed);
        tasks.fetch_max(processes.iter().map(|one| one.threads).sum(), Ordering::Relaxed);
    }

    fn seen(&self) -> [Option<u64>; 2] {
        self.0.each_ref().map(|peak| Some(peak.load(Ordering::Relaxed)).filter(|peak| *peak > 0))
    }
}

impl Sandbox {
    /// Ends the running program first, since a process's time is known once it has been reaped.
    pub fn used(&mut self, worker_time: Duration) -> Used {
        self.end_program();
        let reaped = match &self.programs {
            Programs::Host(host) => Some(host.cpu_time),
            Programs::Confined(init) => init.as_ref().and_then(|init| tree::cpu_time(init.pid())),
        };
        // A cgroup also counts children that nobody waited for, and peaks between two polls.
        let cgroup = self.cgroups.programs.as_ref();
        let programs = reaped.max(cgroup.and_then(|cgroup| cgroup.cpu_time()));
        let cpu = programs.unwrap_or_default() + worker_time;
        let [memory, processes] = self.peaks.seen();
        Used {
            cpu_ms: cpu.as_millis() as u64,
            memory: memory.max(cgroup.and_then(|cgroup| cgroup.peak_memory())),
            processes: processes.max(cgroup.and_then(|cgroup| cgroup.peak_processes())),
            ..Used::default()
        }
    }
}

impl Display for Used {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measured = [
            ("cpu", Some(format!("{} ms", self.cpu_ms))),
            ("memory", self.memory.map(rounded_size)),
            ("processes", self.processes.map(|count| count.to_string())),
            ("disk", self.disk.map(rounded_size)),
            ("output", Some(rounded_size(self.output))),
        ];
        let parts =
            measured.iter().filter_map(|(key, value)| Some(format!("{key} {}", value.as_ref()?)));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}
