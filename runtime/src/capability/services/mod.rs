//! `services`: systemd's units. A hook's `systemctl` only asks. The pass parses the request, checks
//! it, and builds a command line of its own for the machine's `systemctl`.

mod call;
mod planned;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

pub use call::{Call, Effect, Verb};
pub use planned::{AS_SYSTEMD, Made, UnitChange};

use super::programs::Finished;
use super::{Capability, Remedy, listed, toml_line};
use crate::paths::Paths;

/// Where a program in a private copy finds the pass, and the machine's own `systemctl`.
pub const SOCKET: &str = "/run/heatshield/services.sock";
pub const REAL_SYSTEMCTL: &str = "/run/heatshield/real/systemctl";
/// This file is there if the copy is a workspace.
pub const NO_SYSTEMD: &str = "/run/heatshield/no-systemd";
/// What `systemctl` exits with for a unit that is not running.
pub const INACTIVE: u8 = 3;

/// Where `systemctl enable` makes links, by itself and for an init script.
#[rustfmt::skip]
pub const ENABLEMENT_DIRS: &[&str] = &[
    "/etc/systemd/system", "/etc/rc0.d", "/etc/rc1.d", "/etc/rc2.d", "/etc/rc3.d", "/etc/rc4.d",
    "/etc/rc5.d", "/etc/rc6.d", "/etc/rcS.d",
];

/// Starting one of these gives a root shell, or takes the machine down.
#[rustfmt::skip]
const DRASTIC: &[&str] = &[
    "debug-shell.service", "emergency.service", "emergency.target", "rescue.service",
    "rescue.target", "halt.target", "kexec.target", "poweroff.target", "reboot.target",
];

/// The units that a hook may change.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Services(pub Vec<Pattern>);

/// A unit's name, in which `*` and `?` may stand for others' letters.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Pattern(String);

/// The arguments that `systemctl` was given.
#[derive(Debug, Deserialize, Serialize)]
pub struct Request(pub Vec<String>);

/// What the stand-ins in a copy say on [`SOCKET`].
#[derive(Debug, Deserialize, Serialize)]
pub enum Message {
    Call(Request),
    /// The links that an [`Answer::ChangeInCopy`] made or removed.
    Linked(Vec<PathBuf>),
    /// A path that it made for a started unit.
    Made(Made),
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Answer {
    Finished(Finished),
    /// In a plan: run the real `systemctl` with these arguments, on the copy's files alone.
    QueryInCopy(Vec<String>),
    /// In a plan: change the copy's files as systemd would change the machine's.
    ChangeInCopy(UnitChange),
}

/// Whether enabling or disabling a unit may make or remove this path.
pub fn is_enablement(path: &Path) -> bool {
    ENABLEMENT_DIRS.iter().any(|dir| path.starts_with(dir))
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    Unit(String),
    /// A verb that comes with any grant.
    Ungranted(String),
    /// A verb, a flag or a name that no grant allows.
    Systemctl(String),
}

impl Services {
    pub fn all() -> Self {
        Self(vec![Pattern("*".into())])
    }

    pub fn check(&self, request: &Request) -> Result<Call, Refusal> {
        let mut call = Call::parse(&request.0)?;
        let is_granted = |unit: &String| {
            !unit.contains(['*', '?']) && self.0.iter().any(|pattern| pattern.matches(unit))
        };
        let other = call.units.iter().find(|unit| !is_granted(unit));
        match (call.verb.effect, other) {
            (Effect::None, None) if !call.units.is_empty() => {}
            (Effect::None, _) => call.limit_to_state(),
            (_, Some(unit)) => return Err(Refusal::Unit(unit.clone())),
            (_, None) if self.0.is_empty() => {
                return Err(Refusal::Ungranted(call.verb.name.into()));
            }
            (_, None) => {}
        }
        Ok(call)
    }
}

impl Pattern {
    fn matches(&self, unit: &str) -> bool {
        WildMatch::new(&self.0).matches(unit)
    }
}

impl TryFrom<String> for Pattern {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        ensure!(
            call::is_unit_pattern(&text),
            "{text:?} must be a unit, such as \"nginx.service\" or \"app-*.service\""
        );
        Ok(Self(call::with_suffix(&text)))
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Capability for Services {
    fn policy_lines(&self, _: &Paths) -> Vec<String> {
        Vec::from_iter((!self.0.is_empty()).then(|| toml_line("services", &self.0)))
    }

    fn explain(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((!self.0.is_empty()).then(|| ("services", listed(&self.0, ""))))
    }

    fn amounts_to_root(&self, _: &Paths) -> Option<String> {
        let unit = DRASTIC.iter().find(|unit| self.0.iter().any(|one| one.matches(unit)))?;
        Some(format!("it may start {unit}"))
    }
}

impl Refusal {
    /// `None` if only `exec = "host"` allows it.
    pub fn remedy(&self, granted: &Services) -> Option<Remedy> {
        match self {
            Self::Unit(unit) => Some(Remedy::adding("services", &granted.0, unit)),
            Self::Ungranted(_) => Some(Remedy::adding("services", &granted.0, "NAME.service")),
            Self::Systemctl(_) => None,
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(unit) => write!(f, "change the unit {unit:?}"),
            Self::Ungranted(verb) => write!(f, "run `systemctl {verb}`"),
            Self::Systemctl(what) => {
                write!(f, "use systemctl with {what:?}, which takes exec = \"host\"")
            }
        }
    }
}

#[cfg(test)]
mod tests;
