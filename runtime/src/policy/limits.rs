//! How much a hook may use, and what to say when it uses more.

use std::fmt::{self, Display};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Rules;
use crate::model::Exec;

const MIB: u64 = 1 << 20;

/// `None` is no limit, which only `exec = "host"` gets.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    pub disk: Option<u64>,
    pub output: Option<u64>,
    pub files: Option<u64>,
    pub processes: Option<u64>,
    pub handles: u64,
    pub component_size: u64,
    pub compile_timeout: Duration,
    pub compile_memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Limit {
    Timeout,
    Memory,
    Disk,
    Output,
    Files,
    Processes,
    Handles,
    ComponentSize,
    CompileTimeout,
    CompileMemory,
}

/// What holds a run's programs to `memory` and `processes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitedBy {
    #[default]
    Polling,
    Cgroup,
}

impl Limit {
    /// The limits that `exec = "host"` lifts, and that people want to see.
    pub const ON_A_RUN: [Self; 6] =
        [Self::Timeout, Self::Memory, Self::Disk, Self::Output, Self::Files, Self::Processes];
}

impl Limits {
    pub fn new(rules: &Rules) -> Self {
        // Real deployments run for hours and start services, so a host's have no defaults. An
        // isolated one installs packages and builds things, which takes more than a tenant's script.
        let default = |usual: u64, isolated: u64| match rules.exec {
            Exec::Host => None,
            Exec::Isolated => Some(isolated),
            Exec::None | Exec::Confined => Some(usual),
        };
        let size = |set: Option<Size>| set.map(|size| size.0);
        let time = |set: Option<Time>| set.map(|time| time.0);
        Self {
            timeout: time(rules.timeout).or(default(600, 3600).map(Duration::from_secs)),
            memory: size(rules.memory).or(default(512 * MIB, 2048 * MIB)),
            disk: size(rules.disk).or(default(256 * MIB, 4096 * MIB)),
            output: size(rules.output).or(default(128 * MIB, 128 * MIB)),
            files: rules.files.or(default(10_000, 500_000)),
            processes: rules.processes.or(default(256, 1024)),
            handles: rules.handles.or(default(1000, 8192)).unwrap_or(1000),
            component_size: size(rules.component_size).unwrap_or(64 * MIB),
            compile_timeout: time(rules.compile_timeout).unwrap_or(Duration::from_secs(300)),
            compile_memory: size(rules.compile_memory).unwrap_or(2048 * MIB),
        }
    }

    /// A limit's policy key, what it bounds, and its value as policy would spell it.
    pub fn describe(&self, limit: Limit) -> (&'static str, &'static str, Option<String>) {
        let time = |time: Duration| format!("\"{}\"", humantime::format_duration(time));
        let size = |bytes: u64| format!("\"{}\"", size_text(bytes));
        let count = |count: u64| count.to_string();
        match limit {
            Limit::Timeout => ("timeout", "time", self.timeout.map(time)),
            Limit::Memory => ("memory", "memory", self.memory.map(size)),
            Limit::Disk => ("disk", "disk space", self.disk.map(size)),
            Limit::Output => ("output", "printed output", self.output.map(size)),
            Limit::Files => ("files", "files", self.files.map(count)),
            Limit::Processes => ("processes", "processes and threads", self.processes.map(count)),
            Limit::Handles => ("handles", "open handles", Some(count(self.handles))),
            Limit::ComponentSize => ("component_size", "size", Some(size(self.component_size))),
            Limit::CompileTimeout => {
                ("compile_timeout", "time to compile", Some(time(self.compile_timeout)))
            }
            Limit::CompileMemory => {
                ("compile_memory", "memory to compile", Some(size(self.compile_memory)))
            }
        }
    }
}

/// A size in the largest binary unit that holds it exactly.
fn size_text(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let fits = units.into_iter().find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift);
    let (shift, unit) = fits.unwrap_or((0, "B"));
    format!("{}{unit}", bytes >> shift)
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Size(u64);

impl TryFrom<toml::Value> for Size {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        // A bare number could be bytes or megabytes.
        let text = value.as_str().filter(|text| text.contains(char::is_alphabetic));
        let bytes = text.and_then(|text| parse_size::parse_size(text.trim()).ok());
        bytes.map(Self).context("a size is text with a unit, such as \"64MiB\"")
    }
}

/// A whole number from 1 to `MOST`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Count<const MOST: usize>(pub usize);

impl<const MOST: usize> TryFrom<toml::Value> for Count<MOST> {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let count = value.as_integer().and_then(|count| usize::try_from(count).ok());
        let count = count.filter(|count| (1..=MOST).contains(count));
        count.map(Self).with_context(|| format!("it must be a whole number from 1 to {MOST}"))
    }
}

/// A share of processor time, in percent of one core. It slows a run, and never fails one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct Cpu(pub u32);

impl TryFrom<toml::Value> for Cpu {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let percent = value.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok());
        let percent = percent.filter(|percent| (1..=100_000).contains(percent));
        percent.map(Self).context("`cpu` is a share of one core, from \"1%\" to \"100000%\"")
    }
}

impl From<Cpu> for String {
    fn from(cpu: Cpu) -> Self {
        cpu.to_string()
    }
}

impl Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Time(Duration);

impl TryFrom<toml::Value> for Time {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let time = value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        let time = time.context("a time is text with a unit, such as \"90s\" or \"10m\"")?;
        let year = Duration::from_secs(366 * 86_400);
        ensure!(!time.is_zero() && time <= year, "a time is above zero and at most a year");
        Ok(Self(time))
    }
}
