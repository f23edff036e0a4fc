//! The limits that are enforced by polling: the sums over a run's files and over its processes.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use cap_std::fs::{Dir, MetadataExt as _};

use crate::confine::tree::{self, Process};
use crate::mutex::locked;
use crate::policy::{Limit, Limits, SandboxSpec, ViewKind};
use crate::workspace::Meter;

const INTERVAL: Duration = Duration::from_millis(50);
/// A deeper tree counts as too many files, since nothing could walk or delete it safely.
const DEPTH_LIMIT: u32 = 128;

/// Repeats a check in the background until it finds something or is dropped.
pub struct Poller<T> {
    found: Arc<OnceLock<T>>,
    _alive: mpsc::Sender<()>,
}

impl<T: Copy + Send + Sync + 'static> Poller<T> {
    pub fn start(mut check: impl FnMut() -> Option<T> + Send + 'static) -> Self {
        let (alive, dropped) = mpsc::channel();
        let found = Arc::new(OnceLock::new());
        let report = found.clone();
        thread::spawn(move || {
            let mut pause = INTERVAL;
            while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let started = Instant::now();
                if let Some(finding) = check() {
                    let _ = report.set(finding);
                    return;
                }
                pause = pause_after(started);
            }
        });
        Self { found, _alive: alive }
    }

    pub fn found(&self) -> Option<T> {
        self.found.get().copied()
    }
}

/// A slow check runs less often, and so takes a fifth of a core at most.
fn pause_after(started: Instant) -> Duration {
    INTERVAL.max(started.elapsed() * 4)
}

/// The machine's processes as they were a moment ago. Runs that go side by side share one listing,
/// since each would otherwise read the processes of all the others.
pub fn recent_processes() -> Arc<[Process]> {
    static LATEST: Mutex<Option<(Arc<[Process]>, Instant)>> = Mutex::new(None);
    let mut latest = locked(&LATEST);
    latest.take_if(|(_, expires)| *expires <= Instant::now());
    let list = || {
        let started = Instant::now();
        (tree::all().into(), started + pause_after(started))
    };
    latest.get_or_insert_with(list).0.clone()
}

pub fn process_breach(tree: &[Process], limits: &Limits) -> Option<Limit> {
    let over = |limit: Option<u64>, measure: fn(&Process) -> u64| {
        limit.is_some_and(|limit| tree.iter().map(measure).sum::<u64>() > limit)
    };
    let processes = over(limits.processes, |process| process.threads).then_some(Limit::Processes);
    processes.or(over(limits.memory, |process| process.memory).then_some(Limit::Memory))
}

/// What `disk` and `files` bound.
#[derive(Clone)]
pub enum DiskUsage {
    OfRun(NewFiles),
    OfWorkspace(Meter),
}

impl DiskUsage {
    pub fn breach(&self) -> Option<Limit> {
        match self {
            Self::OfRun(files) => files.look().1,
            Self::OfWorkspace(meter) => meter.breach(),
        }
    }

    /// For when the run's processes have ended: the bytes that count, and the limit that is passed.
    pub fn last_look(self) -> (u64, Option<Limit>) {
        match self {
            Self::OfRun(files) => files.last_look(),
            Self::OfWorkspace(meter) => meter.last_look(),
        }
    }
}

/// What a run has made or changed in the directories that it may write.
#[derive(Clone)]
pub struct NewFiles {
    /// The config dir comes first.
    dirs: Vec<PathBuf>,
    since: SystemTime,
    /// The run's user, if that is not ours.
    owner: Option<u32>,
    bytes: u64,
    files: u64,
    /// Whether all of `dirs` are the run's own, or small enough to walk after every run.
    walks_all: bool,
}

impl NewFiles {
    pub(super) fn new(spec: &SandboxSpec, dirs: Vec<PathBuf>) -> Option<Self> {
        let limits = &spec.grant.limits;
        limits.disk.or(limits.files)?;
        // Files are stamped by this clock, which lags behind the precise one.
        let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        Some(Self {
            dirs,
            since: SystemTime::UNIX_EPOCH + Duration::try_from(now).ok()?,
            owner: spec.identity.user().map(|user| user.uid),
            bytes: limits.disk.unwrap_or(u64::MAX),
            files: limits.files.unwrap_or(u64::MAX),
            walks_all: spec.tenant || spec.view.kind != ViewKind::Machine,
        })
    }

    fn look(&self) -> (u64, Option<Limit>) {
        let mut used = (0, 0);
        let breach = self.dirs.iter().find_map(|path| {
            let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority()).ok()?;
            self.walk(&dir, 0, &mut used)
        });
        (used.0, breach)
    }

    /// An operator's hook may be granted all of `/`, which is too much to walk after every run.
    fn last_look(mut self) -> (u64, Option<Limit>) {
        if !self.walks_all {
            self.dirs.truncate(1);
        }
        self.look()
    }

    /// Others write in granted directories too. Without a user of its own to go by, only new
    /// files count; the kernel still bounds each old one.
    fn is_the_runs(&self, found: &cap_std::fs::Metadata) -> bool {
        let changed = Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        let changed = SystemTime::UNIX_EPOCH + changed;
        match self.owner {
            Some(uid) => found.uid() == uid && changed >= self.since,
            None => found.created().map_or(changed, |time| time.into_std()) >= self.since,
        }
    }

    fn walk(&self, dir: &Dir, depth: u32, used: &mut (u64, u64)) -> Option<Limit> {
        // Kernel file systems such as /proc hold no data. A device number cannot tell them from
        // others, since on an overlay even a file and its directory may differ in that.
        if depth > 0 && rustix::fs::fstatvfs(dir).is_ok_and(|found| found.f_blocks == 0) {
            return None;
        }
        dir.entries().ok()?.flatten().find_map(|entry| {
            let found = entry.metadata().ok()?;
            if self.is_the_runs(&found) {
                *used = (used.0.saturating_add(found.len()), used.1 + 1);
            }
            if used.1 > self.files || depth > DEPTH_LIMIT {
                Some(Limit::Files)
            } else if used.0 > self.bytes {
                Some(Limit::Disk)
            } else if found.is_dir() {
                self.walk(&entry.open_dir().ok()?, depth + 1, used)
            } else {
                None
            }
        })
    }
}
