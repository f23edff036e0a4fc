//! Writes and compares JSON text as the Python agent would, one token at a time.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};

use super::DEPTH_LIMIT;
use super::tokens::{Tokens, closes, opens};
use crate::model::json;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// As [`json::spaced`].
    Spaced,
    /// As [`json::indented`], by one space.
    Indented,
}

pub fn write(text: &str, layout: Layout, out: &mut impl Write) -> io::Result<()> {
    // Indentation grows with depth times length. It stops here, so that no value fills the disk.
    let mut spare = 8 * text.len() + (1 << 20);
    // For each container that is open, whether it is an object.
    let mut open: Vec<bool> = Vec::new();
    let (mut is_first, mut follows_key) = (true, false);

    for token in Tokens::new(text) {
        let ends = closes(token);
        if ends {
            open.pop();
        }
        let mut breaks_line = !ends && !open.is_empty() || ends && !is_first;
        if follows_key {
            out.write_all(b": ")?;
            breaks_line = false;
        } else if !ends && !is_first {
            out.write_all(if layout == Layout::Spaced { b", " } else { b"," })?;
        }
        if breaks_line && layout == Layout::Indented && spare > open.len() {
            spare -= 1 + open.len();
            out.write_all(b"\n")?;
            indent(open.len(), out)?;
        }
        out.write_all(spelling(token).as_bytes())?;

        follows_key = !ends && !follows_key && open.last() == Some(&true);
        is_first = opens(token);
        if is_first {
            open.push(token == "{");
        }
    }
    Ok(())
}

fn indent(mut width: usize, out: &mut impl Write) -> io::Result<()> {
    const SPACES: [u8; 64] = [b' '; 64];
    while width > 0 {
        let step = width.min(SPACES.len());
        out.write_all(&SPACES[..step])?;
        width -= step;
    }
    Ok(())
}

/// A token as Python writes it. What only Python can read came from Python, and stays as it is.
fn spelling(token: &str) -> Cow<'_, str> {
    let is_settled = match token.as_bytes() {
        [b'"', inside @ ..] => inside.iter().all(|byte| matches!(byte, b' '..=b'[' | b']'..=b'~')),
        digits @ [b'-' | b'0'..=b'9', ..] => digits.iter().all(u8::is_ascii_digit),
        _ => true,
    };
    if is_settled {
        return token.into();
    }
    serde_json::from_str(token).map_or(token.into(), |value| json::spaced(&value).into())
}

/// Whether two texts hold the same data, whatever their layout and the order of their keys.
pub fn same(one: &str, other: &str) -> bool {
    let state = RandomState::new();
    let hash = |text: &str| next_hash(&mut Tokens::new(text), &state, 0);
    Tokens::new(one).eq(Tokens::new(other)) || hash(one) == hash(other)
}

/// `None` at the end of the container that is being read.
fn next_hash(tokens: &mut Tokens<'_>, state: &RandomState, depth: usize) -> Option<u64> {
    let first = tokens.next().filter(|token| !closes(token))?;
    let mut hash = state.hash_one(spelling(first));
    if !opens(first) {
        return Some(hash);
    }
    if depth > DEPTH_LIMIT {
        let inside = Tokens::new(tokens.complete(first));
        return Some(inside.fold(hash, |hash, token| state.hash_one((hash, token))));
    }
    while let Some(next) = next_hash(tokens, state, depth + 1) {
        hash = if first == "[" {
            state.hash_one((hash, next))
        } else {
            hash.wrapping_add(state.hash_one((next, next_hash(tokens, state, depth + 1))))
        };
    }
    Some(hash)
}
