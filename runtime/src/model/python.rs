//! A value as Python's `str` prints it, which is what scripts get for a mistyped `String` input.

use std::fmt::Write;

use serde_json::Value;

use super::json;

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => repr(other),
    }
}

fn repr(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => json::number(number),
        Value::String(text) => quoted(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(repr).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(members) => {
            let pair = |(name, member): (&String, &Value)| [quoted(name), repr(member)].join(": ");
            let members: Vec<String> = members.iter().map(pair).collect();
            format!("{{{}}}", members.join(", "))
        }
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match character {
            '\\' | '\n' | '\r' | '\t' => write!(out, "{}", character.escape_default()),
            _ if character == quote => write!(out, "\\{quote}"),
            _ if is_printable(character) => write!(out, "{character}"),
            ..='\u{ff}' => write!(out, "\\x{code:02x}"),
            '\u{100}'..='\u{ffff}' => write!(out, "\\u{code:04x}"),
            _ => write!(out, "\\U{code:08x}"),
        };
    }
    out.push(quote);
    out
}

/// Rust's `Debug` escapes the same classes as Python, once a character does not come first.
fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || format!("a{character}").escape_debug().count() == 2
}

#[cfg(test)]
mod tests {
    #[test]
    fn containers_print_as_python_literals() {
        let value = serde_json::json!({"a": [1.0, null, true], "it's": "é\n\u{a0}\u{1}'\""});
        assert_eq!(super::text(&value), r#"{'a': [1.0, None, True], "it's": 'é\n\xa0\x01\'"'}"#);
    }
}
