//! Turns what a hook returned, which may be hostile, into the members of a result.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::model::Outcome;
use crate::run::{Monitor, Stream, Tail};
use crate::text::clipped;
use crate::worker::wit::Entry;

/// The output whose value is the whole result.
const WHOLE_BODY: &str = "deploy_signal_body";
/// Parsed, a small value takes a hundred times its text, and the pass has no limit on memory.
const VALUE_LIMIT: usize = 100_000;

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

/// At least as many as there are, without parsing.
fn count_values(json: &str) -> usize {
    let (mut count, mut in_string, mut bytes) = (1, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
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
