//! What the test binaries share.

// Each binary uses a part of it.
#![allow(dead_code, unused_imports)]

mod deployments;
mod heat;
mod listener;
mod node;
mod signing;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use deployments::*;
pub use heat::*;
pub use listener::*;
pub use node::*;
pub use serde_json::{Value, json};
pub use signing::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_heatshield");

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// A number from the environment, such as the length of a random test.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Polls until `check` yields something. The deadline only ends a hang; it measures nothing.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Whether the process exists and is no zombie.
pub fn is_alive(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
