//! Other people's text: made from bytes, and kept from acting on a terminal or posing as ours.

use std::borrow::Cow;
use std::fmt::Write;

use encoding_rs::{Encoding, UTF_8};

pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Whether some bytes were no text, and became U+FFFD.
    pub lossy: bool,
}

/// Text without its byte order mark. It is UTF-8, unless that mark says UTF-16.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    decode_as(UTF_8, bytes)
}

/// Like [`decode`], for text whose sender names its encoding.
pub fn decode_as<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Decoded<'a> {
    let (text, _, lossy) = encoding.decode(bytes);
    Decoded { text, lossy }
}

/// Controls, and the marks that reorder or break a line on screen.
fn is_active(character: char) -> bool {
    character.is_control() && character != '\t'
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with whatever a terminal would act on spelt out.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            let _ = write!(out, "{}", character.escape_default());
        } else {
            out.push(character);
        }
    }
    out.into()
}

/// `text` made inert, with `margin` at the start of each line but the first.
pub fn indented(text: &str, margin: &str) -> String {
    let lines: Vec<Cow<'_, str>> = text.lines().map(inert).collect();
    lines.join(&format!("\n{margin}"))
}

/// The start of `text`, at most `limit` bytes of it.
pub fn clipped(text: &str, limit: usize) -> String {
    match text.split_at(text.floor_char_boundary(limit)) {
        (all, "") => all.into(),
        (start, _) => format!("{start}…"),
    }
}

/// The first `limit` items as text, and then a count of the rest.
pub fn first_of(items: impl ExactSizeIterator<Item = impl ToString>, limit: usize) -> Vec<String> {
    let more = items.len().saturating_sub(limit);
    let first = items.take(limit).map(|item| item.to_string());
    first.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

/// A number of bytes, as a person would say it.
pub fn rounded_size(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift)),
        None => format!("{} KiB", bytes.div_ceil(1 << 10)),
    }
}

/// `text` as one word of a command that people will paste into a shell.
pub fn shell_quoted(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/:._-".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Turns two interleaved byte streams into inert lines, each behind its stream's margin.
pub struct Gutter {
    margins: [&'static str; 2],
    /// The stream whose line is unfinished.
    open: Option<usize>,
    /// The start of a character that a read cut in two.
    partial: [Vec<u8>; 2],
}

impl Gutter {
    pub fn new(margins: [&'static str; 2]) -> Self {
        Self { margins, open: None, partial: Default::default() }
    }

    pub fn push(&mut self, stream: usize, bytes: &[u8]) -> String {
        let mut bytes = [self.partial[stream].as_slice(), bytes].concat();
        let held = match std::str::from_utf8(&bytes) {
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            _ => bytes.len(),
        };
        self.partial[stream] = bytes.split_off(held);

        let mut out = String::with_capacity(bytes.len());
        for piece in String::from_utf8_lossy(&bytes).split_inclusive('\n') {
            if self.open != Some(stream) {
                out += self.end_line();
                out += self.margins[stream];
                self.open = Some(stream);
            }
            match piece.strip_suffix('\n') {
                Some(line) => {
                    out += &inert(line.strip_suffix('\r').unwrap_or(line));
                    out += self.end_line();
                }
                None => out += &inert(piece),
            }
        }
        out
    }

    /// What it takes to reach the start of a line.
    pub fn end_line(&mut self) -> &'static str {
        self.open.take().map_or("", |_| "\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_spelt_out() {
        assert_eq!(inert("a\x1b[2J\r\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}é");
    }

    #[test]
    fn every_line_gets_its_margin_however_reads_cut_it() {
        let mut gutter = Gutter::new(["o|", "e|"]);
        let pieces = [(0, &b"a\nb\xc3"[..]), (0, b"\xa9"), (1, b"c\r\n"), (0, b"\xff\n")];
        let text: String = pieces.map(|(stream, bytes)| gutter.push(stream, bytes)).concat();
        assert_eq!(text, "o|a\no|bé\ne|c\no|\u{fffd}\n");
    }
}
