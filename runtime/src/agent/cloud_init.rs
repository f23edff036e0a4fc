//! Waiting for cloud-init, which writes Heat's boot data early and often policy only in `runcmd`.
//!
//! The unit cannot wait: cloud-init's last stage is ordered after `multi-user.target`, and that
//! after the agent.

use std::fs;
use std::time::{Duration, Instant};

use crate::confine::tree;
use crate::files;
use crate::paths::Paths;

/// Made when the wait is cut short, so that no later agent of this boot begins it again.
const CUT_SHORT: &str = "not-waiting-for-cloud-init";

pub const WAITING: &str = "waiting for cloud-init to finish, since it may still write policy";

pub struct Wait {
    paths: Paths,
    began: Instant,
    limit: Duration,
}

impl Wait {
    /// `None` if there is nothing to wait for, or if cloud-init may be waiting for this process.
    pub fn begin(paths: &Paths, limit: Duration) -> Option<Self> {
        let is_needed = !limit.is_zero() && is_unfinished(paths) && !started_this_process();
        is_needed.then(|| {
            tracing::info!("{WAITING}");
            Self { paths: paths.clone(), began: Instant::now(), limit }
        })
    }

    pub fn is_over(&self) -> bool {
        if !is_unfinished(&self.paths) {
            return true;
        }
        let is_late = self.began.elapsed() >= self.limit;
        if is_late {
            tracing::warn!(
                "cloud-init has not finished in {}, so the agent goes on without it; see \
                 `cloud-init status --long`, or raise `cloud_init_timeout`",
                humantime::format_duration(self.limit)
            );
            cut_short(&self.paths);
        }
        is_late
    }
}

/// For a command that is about to wait for the agent. If cloud-init waits for that command, the
/// agent must not wait for cloud-init. It may well wait for a unit, since its last stage is ordered
/// after all that `multi-user.target` wants.
pub fn let_agent_go_first(paths: &Paths) {
    let is_in_a_unit = std::env::var_os("INVOCATION_ID").is_some();
    if is_unfinished(paths) && (is_in_a_unit || started_this_process()) {
        cut_short(paths);
    }
}

fn cut_short(paths: &Paths) {
    let marker = paths.runtime(CUT_SHORT);
    let _ = files::create_dir(marker.parent().unwrap_or(&marker), 0o700)
        .and_then(|()| files::replace(&marker, "", 0o600));
}

/// Its generator makes `enabled`, its first stage `status.json`, and its last `result.json`. Those
/// two are links, which `cloud-init clean` leaves dangling.
fn is_unfinished(paths: &Paths) -> bool {
    let has = |name: &str| paths.at("/run/cloud-init").join(name).symlink_metadata().is_ok();
    (has("enabled") || has("status.json"))
        && !has("result.json")
        && !paths.runtime(CUT_SHORT).exists()
}

fn started_this_process() -> bool {
    tree::ancestors().any(|pid| {
        let name = fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_nonzero()));
        name.is_ok_and(|name| name.trim_end() == "cloud-init")
    })
}
