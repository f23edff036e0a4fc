//! Turns what a hook returned, which may be hostile, into the members of a result.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::model::Outcome;
use crate::model::raw::{VALUE_LIMIT, count_values};
use crate::run::{Monitor, Stream, Tail};
use crate::text::clipped;
use crate::worker::wit::Entry;

/// The output whose value is the whole result.
const WHOLE_BODY: &str = "deploy_signal_body";

pub fn decode(outputs: Vec<Entry>) -> Result<Map<String, Value>> {
    let values: usize = outputs.iter().map(|entry| count_values(&entry.value)).sum();
    ensure!(
        values <= VALUE_LIMIT,
        "the hook's outputs hold {values} JSON values, and the limit is {VALUE_LIMIT}"
    );
    let decode = |Entry { name, value }: Entry| {
        let bad = || format!("the hook's output {:?} is not JSON", clipped(&name, 80));
        let value = serde_json::from_str(&value).with_context(bad)?;
        Ok((name, value))
    };
    outputs.into_iter().map(decode).collect()
}

pub fn merge(outcome: &mut Outcome, mut outputs: Map<String, Value>, monitor: &mut dyn Monitor) {
    match outputs.shift_remove(WHOLE_BODY) {
        Some(Value::Object(body)) => (outputs, *outcome) = (body, Outcome::default()),
        // The status is the hook's verdict, not an output.
        _ => _ = outputs.shift_remove(Outcome::STATUS),
    }
    // Streams that come as outputs have not been shown yet.
    for (name, stream) in [(Outcome::STDOUT, Stream::Stdout), (Outcome::STDERR, Stream::Stderr)] {
        if let Some(Value::String(text)) = outputs.get(name) {
            monitor.output(stream, text.as_bytes());
        }
    }
    outcome.0.extend(outputs);
}

pub fn stream_text(tail: Tail) -> String {
    match tail.dropped {
        0 => tail.text(),
        dropped => format!("[heatshield: the first {dropped} bytes were trimmed]\n{}", tail.text()),
    }
}
