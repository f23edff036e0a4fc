//! YAML in the style of PyYAML's `safe_dump`.
//!
//! The style matters, which is why no general emitter will do. Salt runs Jinja over the text before
//! it parses it, so quotes must be the ones that templates were written against. And these tools
//! read YAML 1.1, in which a bare `no` is false and a bare `22:22` is a number.

use std::fmt::Write;

use serde_json::Value;

use crate::json;

/// A longer key needs a line of its own.
const LONGEST_SIMPLE_KEY: usize = 128;

/// Bare words that do not read as strings.
const KEYWORDS: [&str; 13] =
    ["~", "=", "<<", "null", "true", "false", "yes", "no", "on", "off", ".nan", ".inf", "-.inf"];

/// Block YAML with sorted keys and unindented lists, which reads the same as YAML 1.1 and 1.2.
pub fn yaml(value: &Value) -> String {
    let mut out = String::new();
    write_node(&mut out, value, 0);
    out + "\n"
}

/// Writes from the current column, which is `indent` for a collection that has members.
fn write_node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    new_line(out, indent);
                }
                out.push_str("- ");
                write_node(out, item, indent + 2);
            }
        }
        Value::Object(members) if !members.is_empty() => {
            let mut members = Vec::from_iter(members);
            members.sort_unstable_by_key(|(key, _)| *key);
            for (index, (key, member)) in members.into_iter().enumerate() {
                if index > 0 {
                    new_line(out, indent);
                }
                write_member(out, key, member, indent);
            }
        }
        Value::String(text) => write_string(out, text, indent),
        Value::Number(number) => {
            // YAML 1.1 has no float without a point.
            let digits = json::number(number);
            out.push_str(&if digits.contains('.') { digits } else { digits.replace('e', ".0e") });
        }
        plain => out.push_str(&plain.to_string()),
    }
}

fn write_member(out: &mut String, key: &str, member: &Value, indent: usize) {
    let is_simple = key.len() < LONGEST_SIMPLE_KEY && !key.contains('\n');
    if !is_simple {
        out.push_str("? ");
    }
    write_string(out, key, indent + 2);
    if !is_simple {
        new_line(out, indent);
    }
    out.push(':');
    let (own_line, inner) = match member {
        Value::Array(items) if is_simple && !items.is_empty() => (true, indent),
        Value::Object(members) => (is_simple && !members.is_empty(), indent + 2),
        _ => (false, indent + 2),
    };
    if own_line {
        new_line(out, inner);
    } else {
        out.push(' ');
    }
    write_node(out, member, inner);
}

fn new_line(out: &mut String, indent: usize) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', indent));
}

fn write_string(out: &mut String, text: &str, indent: usize) {
    let is_printable = text.chars().all(|character| matches!(character, ' '..='~' | '\n'));
    if !is_printable || text.contains(" \n") || text.contains("\n ") {
        write_escaped(out, text);
    } else if can_be_bare(text) {
        out.push_str(text);
    } else {
        write_quoted(out, text, indent.max(2));
    }
}

/// Inside single quotes, the first of a run of line breaks reads as nothing.
fn write_quoted(out: &mut String, text: &str, indent: usize) {
    out.push('\'');
    let mut after_break = false;
    for character in text.replace('\'', "''").chars().chain(['\'']) {
        if after_break && character != '\n' {
            new_line(out, indent);
        }
        out.push(character);
        after_break = character == '\n';
    }
}

fn write_escaped(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match character {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(out, "{}", character.escape_default()),
            ' '..='~' => write!(out, "{character}"),
            ..='\u{ff}' => write!(out, "\\x{code:02X}"),
            '\u{100}'..='\u{ffff}' => write!(out, "\\u{code:04X}"),
            _ => write!(out, "\\U{code:08X}"),
        };
    }
    out.push('"');
}

fn can_be_bare(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or_default();
    let has_syntax = matches!(first_word, "" | "-" | "?")
        || text.starts_with(|first| "#,[]{}&*!|>'\"%@`".contains(first))
        || ["---", "..."].iter().any(|marker| text.starts_with(marker))
        || ["\n", ": ", " #"].iter().any(|part| text.contains(part))
        || text.ends_with([' ', ':']);
    let word = text.to_ascii_lowercase();
    !has_syntax && !KEYWORDS.contains(&word.trim_start_matches('+')) && !may_be_a_number(&word)
}

/// Or a date. It errs towards yes, since quotes do no harm.
fn may_be_a_number(word: &str) -> bool {
    let word = word.trim_start_matches(['+', '-']);
    let only = |allowed: &str| word.chars().all(|c| c.is_ascii_digit() || allowed.contains(c));
    let is_decimal = only("_.e+-");
    let has_base = word.starts_with('0') && only("_xoabcdef");
    let is_sixtieth = |part: &str| part.len() < 2 || part < "60";
    let is_base_60 = only("_.:") && word.split([':', '.']).nth(1).is_some_and(is_sixtieth);
    let is_date = only(".:tz+- ") && word.contains('-');
    word.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit() || first == '_')
        && word.matches('.').count() < 2
        && (is_decimal || has_base || is_base_60 || is_date)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_sorted_and_lists_are_not_indented() {
        let value = json!({"web": {"ports": ["80", [1, 2], {"b": null, "a": {}}], "image": "x:1"}});
        assert_eq!(
            yaml(&value),
            "web:\n  image: x:1\n  ports:\n  - '80'\n  - - 1\n    - 2\n  - a: {}\n    b: null\n"
        );
    }

    #[test]
    fn strings_get_the_lightest_quotes_that_keep_them_strings() {
        for (text, written) in [
            ("echo {{ opts['a'] }}", "echo {{ opts['a'] }}"),
            ("{{ opts[\"a\"] }}", "'{{ opts[\"a\"] }}'"),
            ("8080:80", "8080:80"),
            ("22:22", "'22:22'"),
            ("No", "'No'"),
            ("", "''"),
            ("it's: a\nb\n", "'it''s: a\n\n  b\n\n  '"),
            ("é\t😀", "\"\\xE9\\t\\U0001F600\""),
        ] {
            assert_eq!(yaml(&text.into()), format!("{written}\n"));
        }
    }
}
