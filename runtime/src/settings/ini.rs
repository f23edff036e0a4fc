//! The dialect of INI that oslo.config reads, in which keys repeat.

use anyhow::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// `section.key`, or a bare key of `[DEFAULT]`.
    pub name: String,
    pub value: String,
    /// From 1.
    pub line: usize,
}

/// No setting spans lines, so an indented line is an ordinary one.
pub fn parse(text: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut prefix = None;
    for (content, line) in text.lines().map(str::trim).zip(1..) {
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
            }
            (None, Some(_)) => {
                bail!("line {line} comes before any section; put [DEFAULT] above it")
            }
            _ => bail!("line {line} must be `key = value`"),
        }
    }
    Ok(entries)
}

/// A line that reads back as `value`, which must hold no line break.
pub fn line(key: &str, value: &str) -> String {
    match value.trim() == value && unquoted(value) == value {
        true => format!("{key} = {value}"),
        false => format!("{key} = \"{value}\""),
    }
}

fn unquoted(value: &str) -> &str {
    let inside = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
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
