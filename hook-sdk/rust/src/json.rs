//! JSON written byte for byte as the Python agent writes it.

use std::fmt::Write;

use serde_json::{Number, Value};

/// One line with `, ` and `: ` as separators, and non-ASCII as `\uXXXX`.
pub fn spaced(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value, None, 0);
    out
}

/// One member a line, indented by `width` spaces, with no final newline.
pub fn indented(value: &Value, width: usize) -> String {
    let mut out = String::new();
    write_value(&mut out, value, Some(width), 0);
    out
}

/// Like [`indented`], with the keys of every object in order.
pub fn sorted(value: &Value, width: usize) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    indented(&value, width)
}

/// A value as text: a string as it is, null as nothing, all else as [`spaced`] JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => spaced(other),
    }
}

/// A number as Python prints it: integers whole, floats like `1.0`, `1e+22` and `1e-07`.
pub fn number(number: &Number) -> String {
    let digits = number.to_string();
    if !digits.contains(['.', 'e', 'E']) {
        return if digits == "-0" { "0".into() } else { digits };
    }
    let Some(float) = number.as_f64() else {
        return digits;
    };
    // Rust switches to an exponent at the same sizes as Python, but does not pad it.
    let shortest = format!("{float:?}");
    // Between two spellings that are as short and as near, Python takes the even one.
    let decimals = shortest.split(['.', 'e']).nth(1).filter(|_| shortest.contains('.'));
    let even = match (decimals.map_or(0, str::len), shortest.contains('e')) {
        (decimals, true) => format!("{float:.decimals$e}"),
        (decimals, false) => format!("{float:.decimals$}"),
    };
    let shortest = if even.parse() == Ok(float) { even } else { shortest };
    match shortest.split_once('e') {
        Some((mantissa, exponent)) => match exponent.strip_prefix('-') {
            Some(size) => format!("{mantissa}e-{size:0>2}"),
            None => format!("{mantissa}e+{exponent:0>2}"),
        },
        None => shortest,
    }
}

fn write_value(out: &mut String, value: &Value, width: Option<usize>, depth: usize) {
    match value {
        Value::String(text) => write_string(out, text),
        Value::Number(digits) => out.push_str(&number(digits)),
        Value::Array(items) if !items.is_empty() => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                separate(out, index > 0, width, depth + 1);
                write_value(out, item, width, depth + 1);
            }
            separate(out, false, width, depth);
            out.push(']');
        }
        Value::Object(members) if !members.is_empty() => {
            out.push('{');
            for (index, (name, member)) in members.iter().enumerate() {
                separate(out, index > 0, width, depth + 1);
                write_string(out, name);
                out.push_str(": ");
                write_value(out, member, width, depth + 1);
            }
            separate(out, false, width, depth);
            out.push('}');
        }
        plain => out.push_str(&plain.to_string()),
    }
}

fn separate(out: &mut String, comma: bool, width: Option<usize>, depth: usize) {
    match width {
        Some(width) => {
            out.push_str(if comma { ",\n" } else { "\n" });
            out.extend(std::iter::repeat_n(' ', width * depth));
        }
        None if comma => out.push_str(", "),
        None => {}
    }
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            ' '..='~' => out.push(character),
            _ => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out, "\\u{unit:04x}");
                }
            }
        }
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_strings_are_spelt_as_in_python() {
        let source = r#"[1.0,1e22,1E-7,2.50,1e15,1e16,-0,123456789012345678901234,"é😀\u007f"]"#;
        assert_eq!(
            spaced(&serde_json::from_str(source).unwrap()),
            "[1.0, 1e+22, 1e-07, 2.5, 1000000000000000.0, 1e+16, 0, 123456789012345678901234, \
             \"\\u00e9\\ud83d\\ude00\\u007f\"]"
        );
    }

    #[test]
    fn sorted_output_indents_all_but_empty_containers() {
        let value = serde_json::json!({"b": [1], "a": {}});
        assert_eq!(sorted(&value, 2), "{\n  \"a\": {},\n  \"b\": [\n    1\n  ]\n}");
    }
}
