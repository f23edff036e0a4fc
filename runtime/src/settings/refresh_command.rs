//! The values of `command` that mean a refresh and nothing else.

use std::time::Duration;

use super::REFRESH;

/// `os-refresh-config`, perhaps with `--timeout`. It needs no shell, and is no way to root.
#[derive(Clone, Copy, PartialEq)]
pub struct RefreshCommand {
    pub timeout: Option<Duration>,
}

impl RefreshCommand {
    pub fn parse(command: &str) -> Option<Self> {
        let words = Vec::from_iter(command.split([' ', '\t']).filter(|word| !word.is_empty()));
        let seconds = match words[..] {
            [REFRESH] => "0",
            [REFRESH, "--timeout", seconds] => seconds,
            [REFRESH, flag] => flag.strip_prefix("--timeout=")?,
            _ => return None,
        };
        let timeout = Duration::from_secs(seconds.parse().ok()?);
        Some(Self { timeout: Some(timeout).filter(|timeout| !timeout.is_zero()) })
    }
}
