//! A number that a process passes on to all that it starts, whatever they do to their environment.
//!
//! It is the soft limit on file locks, which Linux keeps and reports but no longer enforces. A
//! variable would not do alone, since a daemon that sets its title overwrites its environment.

use std::fs;
use std::sync::RwLock;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

/// Every mark is at least this, so that it is no real limit and is not mistaken for one.
const LOWEST: u64 = 1 << 62;

/// A limit belongs to the whole process, so no other thread may start one while a mark is given.
static GIVING: RwLock<()> = RwLock::new(());

#[derive(Clone, Copy, PartialEq)]
pub struct Mark(u64);

impl Mark {
    /// An agent's own. With it, one that a script has started is no longer that script's.
    pub const AGENT: Self = Self(LOWEST);

    /// `tag` is random hexadecimal digits.
    pub fn from_tag(tag: &str) -> Self {
        let number = tag.get(..15).and_then(|digits| u64::from_str_radix(digits, 16).ok());
        Self(LOWEST + 1 + number.unwrap_or_default())
    }

    pub fn of(pid: Pid) -> Option<Self> {
        let limits = fs::read_to_string(format!("/proc/{}/limits", pid.as_raw_pid())).ok()?;
        let line = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        line.split_whitespace().next()?.parse().ok().map(Self)
    }

    /// Marks this process. Under a hard limit it stays as it is, and only the variable is left.
    pub fn take(self) {
        let limit = Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) };
        let _ = setrlimit(Resource::Locks, limit);
    }

    /// Marks only the processes that `start` starts.
    pub fn give<T>(self, start: impl FnOnce() -> T) -> T {
        let _alone = GIVING.write();
        let own = getrlimit(Resource::Locks);
        self.take();
        let started = start();
        let _ = setrlimit(Resource::Locks, own);
        started
    }

    /// Keeps a mark that another thread is giving from the processes that `start` starts.
    pub fn withhold<T>(start: impl FnOnce() -> T) -> T {
        let _not_giving = GIVING.read();
        start()
    }
}
