//! One value of the metadata, for scripts: `--key` and its `--type`.

use regex_lite::Regex;

use super::Tree;
use crate::model::{Raw, python};

/// Follows a path such as `a.b.0` or `a.-1`. Null counts as missing.
pub fn find(metadata: &Tree, path: &str) -> Option<Raw> {
    let step = |value: Raw, part: &str| {
        if !value.is_array() {
            return value.get(part);
        }
        let index = match part.parse::<isize>().ok()? {
            index @ 0.. => index.unsigned_abs(),
            index => value.items().count().checked_add_signed(index)?,
        };
        value.items().nth(index)
    };
    let mut parts = path.split('.');
    let first = metadata.get(parts.next()?)?.raw();
    parts.try_fold(first, step).filter(|value| !value.is_null())
}

/// Each type's name, and what its values look like.
const TYPES: [(&str, &str); 8] = [
    ("default", r"\w*"),
    ("int", r"\d+"),
    ("username", r"[\w-]+"),
    ("netaddress", "[[:alnum:]/.:-]*"),
    ("netdevice", "[[:alnum:]/.:-]*"),
    ("dsn", r"[[:alnum:]]+://([\w+-]+(:[^@]+)?)?(@?[\w/.-]+)?(\?[\w=-]+)?"),
    // The range from `.` to `_` is what lets an IPv6 address in brackets through.
    ("swiftdevices", r"(r\d+z\d+-[a-z.-_]+:%PORT%/[^,]+,?)+"),
    ("raw", "(?s).*"),
];

pub fn types() -> impl Iterator<Item = &'static str> {
    TYPES.iter().map(|(name, _)| *name)
}

/// `None` if there is no such type. One final newline is overlooked, as a YAML block leaves it.
pub fn is_of_type(value: &Raw, name: &str) -> Option<bool> {
    let (_, pattern) = TYPES.iter().find(|(known, _)| *known == name)?;
    let shape = Regex::new(&format!(r"^(?:{pattern})\n?$")).ok()?;
    // Python prints the numbers that JSON lacks as `nan` and `inf`.
    let unparsed = |_| value.as_str().to_lowercase().replace("infinity", "inf");
    let text = || value.parse().map_or_else(unparsed, |value| python::text(&value));
    Some(name == "raw" || shape.is_match(&text()))
}
