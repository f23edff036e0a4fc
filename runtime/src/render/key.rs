//! One value of the metadata, for scripts: `--key` and its `--type`.

use regex_lite::Regex;
use serde_json::Value;

use crate::model::python;

/// Follows a path such as `a.b.0` or `a.-1`. Null counts as missing.
pub fn find<'a>(metadata: &'a Value, path: &str) -> Option<&'a Value> {
    let step = |value: &'a Value, part: &str| match value {
        Value::Array(items) => match part.parse::<isize>().ok()? {
            index @ 0.. => items.get(index.unsigned_abs()),
            index => items.get(items.len().checked_add_signed(index)?),
        },
        _ => value.get(part),
    };
    path.split('.').try_fold(metadata, step).filter(|value| !value.is_null())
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
pub fn is_of_type(value: &Value, name: &str) -> Option<bool> {
    let (_, pattern) = TYPES.iter().find(|(known, _)| *known == name)?;
    let shape = Regex::new(&format!(r"^(?:{pattern})\n?$")).ok()?;
    Some(name == "raw" || shape.is_match(&python::text(value)))
}
