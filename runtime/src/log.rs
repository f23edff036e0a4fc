//! The process's own log. Every message is made inert, and a closed pipe is no error.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::text;

/// Logs to stderr from `level` up. Only the first call counts.
pub fn start(level: Level) {
    let layers = tracing_subscriber::registry().with(LevelFilter::from_level(level)).with(Lines);
    let _ = layers.try_init();
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // Libraries log URLs, and ours are signed.
        if !event.metadata().target().starts_with(env!("CARGO_CRATE_NAME")) {
            return;
        }
        let mut message = Message::default();
        event.record(&mut message);
        let line = format!(
            "{} {:5} {}{}\n",
            humantime::format_rfc3339_seconds(std::time::SystemTime::now()),
            event.metadata().level(),
            text::indented(&message.text, "    "),
            text::inert(&message.fields),
        );
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

#[derive(Default)]
struct Message {
    text: String,
    fields: String,
}

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.text, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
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
