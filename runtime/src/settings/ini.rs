//! The dialect of INI that oslo.config reads, in which keys repeat and values may span lines.

use anyhow::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// `section.key`, or a bare key of `[DEFAULT]`.
    pub name: String,
    /// Its lines are joined by line feeds, without their indentation.
    pub value: String,
    /// Where it starts, from 1.
    pub line: usize,
}

/// Reads every file that oslo.config reads as it does, and also files whose keys are indented.
pub fn parse(text: &str) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut prefix = None;
    // The indentation of the last key, for as long as its value may go on.
    let mut open = None;
    for (whole, line) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let content = whole.trim();
        let indent = whole.len() - whole.trim_start_matches([' ', '\t']).len();
        if let (Some(key_indent), Some(entry)) = (open, entries.last_mut())
            && continues(key_indent, indent, content)
        {
            entry.value.extend(["\n", content]);
            continue;
        }
        open = None;
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = content.strip_prefix('[') {
            prefix = match header.strip_suffix(']').map(|name| name.trim().to_lowercase()) {
                Some(name) if name == "default" => Some(String::new()),
                Some(name) if !name.is_empty() => Some(name + "."),
                _ => bail!("line {line} must be a section's name in brackets"),
            };
            continue;
        }
        match (&prefix, content.split_once(['=', ':'])) {
            (Some(prefix), Some((key, value))) if !key.is_empty() => {
                let name = format!("{prefix}{}", key.trim_end());
                entries.push(Entry { name, value: unquoted(value.trim_start()).into(), line });
                open = Some(indent);
            }
            (None, Some(_)) => {
                bail!("line {line} comes before any section; put [DEFAULT] above it")
            }
            _ => bail!("line {line} must be `key = value`"),
        }
    }
    Ok(entries)
}

/// Whether a line belongs to the value of the key above it.
fn continues(key_indent: usize, indent: usize, content: &str) -> bool {
    if content.is_empty() || indent <= key_indent {
        return false;
    }
    // oslo.config refuses an indented key, so below one we are free to take uneven indentation.
    key_indent == 0 || !(content.starts_with(['#', ';', '[']) || key_of(content).is_some())
}

/// The key of a line that looks like a setting, as a URL or a flag does not.
pub fn key_of(line: &str) -> Option<&str> {
    let (key, value) = line.split_once(['=', ':'])?;
    let key = key.trim_end();
    let is_word = key.starts_with(char::is_alphabetic) && !key.contains(char::is_whitespace);
    (is_word && !value.starts_with("//")).then_some(key)
}

/// Text that reads back as `value`. Any line of it but the first must be trimmed and not empty,
/// as those from [`parse`] are.
pub fn line(key: &str, value: &str) -> String {
    let (first, rest) = value.split_at(value.find('\n').unwrap_or(value.len()));
    let quote = if first.trim() == first && unquoted(first) == first { "" } else { "\"" };
    format!("{key} = {quote}{first}{quote}{}", rest.replace('\n', "\n    "))
}

/// As in oslo.config, only a value's first line can be quoted, and a lone quote is an empty value.
fn unquoted(value: &str) -> &str {
    let inside = |quote: char| {
        let rest = value.strip_prefix(quote)?;
        if rest.is_empty() { Some(rest) } else { rest.strip_suffix(quote) }
    };
    inside('"').or(inside('\'')).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_survives_writing_and_reading() {
        let mut random = fastrand::Rng::with_seed(3);
        let alphabet: Vec<char> = "a \t\"'=:#;[]$\\é".chars().collect();
        for _ in 0..5000 {
            let value: String =
                (0..random.usize(..6)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let entries = parse(&format!("[S]\r\n  {} \r\n", line("k", &value))).unwrap();
            assert_eq!(entries, [Entry { name: "s.k".into(), value, line: 2 }]);
        }
    }
}
