//! The agent's health as a file in Prometheus's text format, for node_exporter to publish.
//!
//! It holds counts, times and the names of sources, and nothing that Heat or a hook has written.

use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;

use super::status::{self, Extent, Progress, Status};
use crate::collect::Health;
use crate::files;
use crate::paths::Paths;

const LAST_SUCCESS: &str = "heatshield_source_last_success_timestamp_seconds";
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A long list takes time to count, and the pause after it is this many times as long.
const PAUSE_FACTOR: u32 = 20;
const FILE_LIMIT: u64 = 64 << 10;

/// Writes the file in a thread of its own, so that no poll waits for it.
pub struct Writer {
    paths: Paths,
    requests: Option<SyncSender<PathBuf>>,
}

impl Writer {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), requests: None }
    }

    /// The file will show the state of this moment, or of a later one.
    pub fn refresh(&mut self, file: &Path) {
        let requests = self.requests.get_or_insert_with(|| {
            let (paths, (requests, inbox)) = (self.paths.clone(), mpsc::sync_channel::<PathBuf>(1));
            thread::spawn(move || {
                let mut last_error = None;
                for file in inbox {
                    let began = Instant::now();
                    let error = write(&paths, &file).err().map(|error| format!("{error:#}"));
                    if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                        tracing::warn!("{error}");
                    }
                    last_error = error;
                    thread::sleep(SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR));
                }
            });
            requests
        });
        // A request that is waiting already will do for this one.
        let _ = requests.try_send(file.into());
    }
}

pub fn write(paths: &Paths, file: &Path) -> Result<()> {
    let old = files::read(file, FILE_LIMIT).unwrap_or_default();
    let status = Status::gather(paths, &status::deployments(paths, Extent::Current));
    let text = render(&status, &String::from_utf8_lossy(&old));
    let replace = || {
        // node_exporter is not root, and the agent's umask may be 077.
        let missing = Vec::from_iter(file.ancestors().skip(1).take_while(|dir| !dir.exists()));
        for dir in missing.into_iter().rev().filter(|dir| !dir.as_os_str().is_empty()) {
            files::create_dir(dir, 0o755)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }
        files::replace(file, &text, 0o644)
    };
    replace().map_err(|error| error.context("`metrics_file` is out of date"))
}

fn render(status: &Status, old: &str) -> String {
    let mut text = String::new();
    let label = |source: &Health| format!("{{source=\"{}\"}}", source.name);
    let last_success = |source: &Health| {
        let time = humantime::parse_rfc3339(source.last_success.as_deref()?).ok()?;
        Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs())
    };
    // An agent that restarts during an outage has seen no good poll, but there was one.
    let earlier = |source: &Health| {
        let start = format!("{LAST_SUCCESS}{} ", label(source));
        old.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    };
    // `collectors` may name a source twice, and node_exporter would then refuse the file.
    let sources = BTreeMap::from_iter(status.sources.iter().map(|source| (label(source), source)));
    let time = |source: &Health| last_success(source).or_else(|| earlier(source)).unwrap_or(0);
    let times = sources.iter().map(|(label, source)| (label.clone(), time(source)));
    gauge(&mut text, LAST_SUCCESS, "When the source last answered well; 0 if it never has.", times);

    let is_up = |source: &Health| source.error.is_none() && source.last_success.is_some();
    let up = sources.iter().map(|(label, source)| (label.clone(), u8::from(is_up(source))));
    gauge(&mut text, "heatshield_source_up", "Whether the last poll of the source was good.", up);

    let count =
        |state: Progress| status.deployments.iter().filter(|one| one.status == state).count();
    let states = [
        ("queued", Progress::Queued),
        ("held", Progress::Held),
        ("running", Progress::Running),
        ("complete", Progress::Complete),
        ("failed", Progress::Failed),
        ("undelivered", Progress::Undelivered),
    ];
    let states = states.map(|(name, state)| (format!("{{state=\"{name}\"}}"), count(state)));
    gauge(&mut text, "heatshield_deployments", "Deployments that are listed, by state.", states);

    let undelivered = [(String::new(), count(Progress::Undelivered))];
    let help = "Results that Heat waits for and has not taken.";
    gauge(&mut text, "heatshield_undelivered_results", help, undelivered);

    let problems = [(String::new(), status.problems.len())];
    gauge(&mut text, "heatshield_problems", "Problems that heatshield status names.", problems);
    text
}

fn gauge(
    text: &mut String,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) {
    let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
    for (labels, value) in samples {
        let _ = writeln!(text, "{name}{labels} {value}");
    }
}
