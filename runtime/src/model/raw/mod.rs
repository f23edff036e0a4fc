//! JSON that is kept as text.
//!
//! A parsed value takes up to a hundred times the memory of its text, and one value that cannot be
//! parsed would spoil its whole document. So metadata stays text, and only small parts are parsed.

mod format;
mod tokens;

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub use format::Layout;
pub use tokens::count_values;
use tokens::{Tokens, is_not_finite};

/// The most values that are parsed at once.
pub const VALUE_LIMIT: usize = 100_000;
/// The deepest nesting that is parsed. It is serde_json's own limit.
pub const DEPTH_LIMIT: usize = 127;

/// One value as Python's `json` reads them: at any depth, and with `NaN`, `Infinity` and lone
/// surrogates. Its clones and its parts share its text.
#[derive(Clone)]
pub struct Raw {
    source: Arc<String>,
    range: Range<usize>,
}

impl Raw {
    /// Checks the syntax. An error gives the place, and quotes nothing.
    pub fn new(text: String) -> Result<Self> {
        let body = crate::text::decode(text.as_bytes()).text;
        check_syntax(&body)?;
        let start = text.len() - body.trim_start().len();
        Ok(Self { range: start..text.trim_end().len(), source: text.into() })
    }

    fn trusted(text: String) -> Self {
        Self { range: 0..text.len(), source: text.into() }
    }

    pub fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        let mut text = String::from("{");
        for (key, value) in members {
            let comma = if text.len() > 1 { "," } else { "" };
            text.extend([comma, &Value::from(key.as_ref()).to_string(), ":", value.as_str()]);
        }
        Self::trusted(text + "}")
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let mut text = String::from("[");
        for item in items {
            text.extend([if text.len() > 1 { "," } else { "" }, item.as_str()]);
        }
        Self::trusted(text + "]")
    }

    pub fn as_str(&self) -> &str {
        &self.source[self.range.clone()]
    }

    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.as_str().starts_with('[')
    }

    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// Whether Python takes it for true: all but null, false, zero and what is empty.
    pub fn is_truthy(&self) -> bool {
        match self.as_str() {
            "null" | "false" | "\"\"" => false,
            _ if self.is_object() || self.is_array() => Tokens::new(self.as_str()).nth(2).is_some(),
            other => other.parse() != Ok(0.0),
        }
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        self.parts('[')
    }

    /// The members of an object, in order. Any other value has none.
    pub fn members(&self) -> impl Iterator<Item = (String, Self)> {
        let mut parts = self.parts('{');
        std::iter::from_fn(move || Some((parts.next()?.string()?, parts.next()?)))
    }

    /// A member. Of two with one name the last counts, as in Python.
    pub fn get(&self, key: &str) -> Option<Self> {
        let [found] = self.pick([key]);
        found
    }

    /// Several members, for one reading of the text.
    pub fn pick<const N: usize>(&self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [const { None }; N];
        for (name, value) in self.members() {
            if let Some(index) = keys.iter().position(|key| *key == name) {
                found[index] = Some(value);
            }
        }
        found
    }

    fn parts(&self, bracket: char) -> impl Iterator<Item = Self> {
        let inside = self.as_str().strip_prefix(bracket).unwrap_or_default();
        let mut tokens = Tokens::new(inside);
        std::iter::from_fn(move || {
            let length = tokens.value()?.len();
            let end = self.range.start + 1 + tokens.position();
            Some(Self { source: self.source.clone(), range: end - length..end })
        })
    }

    /// The text of a string, with U+FFFD for what is no character.
    pub fn string(&self) -> Option<String> {
        let inside = self.as_str().strip_prefix('"')?.strip_suffix('"')?;
        if !inside.contains('\\') {
            return Some(inside.into());
        }
        serde_json::Deserializer::from_str(self.as_str()).deserialize_bytes(LossyString).ok()
    }

    /// As [`json::text`](super::json::text): a string as it is, null as nothing, all else as JSON.
    pub fn text(&self) -> String {
        if self.is_null() {
            return String::new();
        }
        self.string().unwrap_or_else(|| self.to_text(Layout::Spaced))
    }

    pub fn to_text(&self, layout: Layout) -> String {
        let mut bytes = Vec::new();
        // Writing to memory cannot fail, and the bytes are whole tokens.
        let _ = self.write(layout, &mut bytes);
        String::from_utf8(bytes).unwrap_or_default()
    }

    pub fn write(&self, layout: Layout, out: &mut impl Write) -> io::Result<()> {
        format::write(self.as_str(), layout, out)
    }

    /// An error continues the sentence "It ...", and quotes nothing.
    pub fn parse(&self) -> Result<Value> {
        let text = self.as_str();
        // Short text cannot hold too many values, so it is not counted.
        ensure!(
            text.len() <= VALUE_LIMIT || tokens::count_up_to(text, VALUE_LIMIT + 1) <= VALUE_LIMIT,
            "holds too many JSON values: the limit is {VALUE_LIMIT}; send bulk data as text"
        );
        serde_json::from_str(text).or_else(|_| explain(text))
    }
}

/// Why text that passed [`check_syntax`] cannot be parsed.
fn explain(text: &str) -> Result<Value> {
    let depth = tokens::depth(text);
    ensure!(depth <= DEPTH_LIMIT, "is nested {depth} deep, and the limit is {DEPTH_LIMIT}");
    for token in Tokens::new(text) {
        ensure!(!is_not_finite(token), "holds {token}, which JSON does not allow; send it as text");
        ensure!(
            !token.starts_with('"') || serde_json::from_str::<String>(token).is_ok(),
            "holds a lone surrogate, which is half a character; send binary data as base64"
        );
    }
    bail!("has a key that the JSON library reserves for itself")
}

fn check_syntax(text: &str) -> Result<()> {
    // Skipping a value takes no recursion, and does not decode its strings.
    let check = |text: &str| serde_json::from_str::<IgnoredAny>(text).map(drop);
    check(text).or_else(|_| check(&with_finite_numbers(text))).map_err(|error| {
        if tokens::depth(text) > DEPTH_LIMIT {
            anyhow!("{error}; it also nests past the recursion limit of {DEPTH_LIMIT}")
        } else {
            error.into()
        }
    })
}

/// A copy in which a zero stands for each `NaN` and `Infinity`, with all else in its place.
fn with_finite_numbers(text: &str) -> String {
    let (mut copy, mut tokens) = (String::with_capacity(text.len()), Tokens::new(text));
    while let Some(token) = tokens.next() {
        if is_not_finite(token) {
            copy += &text[copy.len()..tokens.position() - token.len()];
            copy += &"0.0000000"[..token.len()];
        }
    }
    let rest = &text[copy.len()..];
    copy + rest
}

struct LossyString;

impl de::Visitor<'_> for LossyString {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl Default for Raw {
    fn default() -> Self {
        Self::from(&Value::Null)
    }
}

impl From<&Value> for Raw {
    fn from(value: &Value) -> Self {
        Self::trusted(value.to_string())
    }
}

/// Equal as parsed JSON is: layout and the order of keys do not count.
impl PartialEq for Raw {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str() || format::same(self.as_str(), other.as_str())
    }
}

/// It travels as a string, because strict JSON cannot hold every value.
impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
