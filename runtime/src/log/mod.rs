//! The process's own log. Every message is made inert, and a closed pipe is no error.

mod journald;

use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::text;

/// At this size a log file gets the ending `.1`, replacing the one before.
const ROTATE_AT: u64 = 8 << 20;

/// Logs from `level` up, to stderr or to the journal behind it. Only the first call counts.
pub fn start(level: Level) {
    start_with(level, None);
}

/// Logs as the settings `debug` and `log_file` say.
pub fn start_as_set(debug: bool, file: Option<PathBuf>) {
    start_with(if debug { Level::DEBUG } else { Level::INFO }, file);
}

fn start_with(level: Level, file: Option<PathBuf>) {
    let lines = Lines { file, journal: journald::Journal::behind_stderr() };
    let _ =
        tracing_subscriber::registry().with(LevelFilter::from_level(level)).with(lines).try_init();
}

struct Lines {
    file: Option<PathBuf>,
    journal: Option<journald::Journal>,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // Libraries log URLs, and ours are signed.
        if !event.metadata().target().starts_with(env!("CARGO_CRATE_NAME")) {
            return;
        }
        let mut message = Message::default();
        event.record(&mut message);
        let level = *event.metadata().level();
        let line = || format!("{} {level:5} {message}\n", now());
        let written = match (&self.file, &self.journal) {
            (Some(file), _) => append(file, &line()).is_ok(),
            (None, Some(journal)) => journal.send(level, &message).is_ok(),
            (None, None) => false,
        };
        if !written {
            let _ = io::stderr().write_all(line().as_bytes());
        }
    }
}

/// Opened for each line, so that logrotate needs no signal.
fn append(file: &Path, line: &str) -> io::Result<()> {
    if file.metadata().is_ok_and(|found| found.len() >= ROTATE_AT) {
        fs::rename(file, file.with_added_extension("1"))?;
    }
    OpenOptions::new().append(true).create(true).mode(0o600).open(file)?.write_all(line.as_bytes())
}

#[derive(Default)]
struct Message {
    text: String,
    fields: Vec<(&'static str, String)>,
}

impl Visit for Message {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.text = text::indented(value, "    "),
            name => self.fields.push((name, text::inert(value).into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in &self.fields {
            write!(f, "[{name} {value}] ")?;
        }
        f.write_str(&self.text)
    }
}

/// The time in RFC 3339, as logs and records spell it.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// `println!` that survives a closed pipe.
#[macro_export]
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stdout(), $($text)*);
    }};
}

/// Tells a person on stderr why a command stopped.
pub fn report(program: &str, error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "{program}: {}", text::indented(&format!("{error:#}"), "  "));
}
