//! Python literals. Their lists and dicts are YAML already, and so are their escapes once each
//! string is in double quotes.

use std::str::Chars;

pub fn as_yaml(literal: &str) -> String {
    let mut yaml = String::new();
    let mut rest = literal.chars();
    while let Some(character) = rest.next() {
        match character {
            // Python 2 marks its strings so.
            'u' if rest.as_str().starts_with(['\'', '"']) => {}
            '\'' | '"' => requote(&mut rest, character, &mut yaml),
            _ => yaml.push(character),
        }
    }
    yaml
}

/// Copies one string, up to its closing `quote`.
fn requote(rest: &mut Chars<'_>, quote: char, yaml: &mut String) {
    yaml.push('"');
    while let Some(character) = rest.next() {
        match character {
            _ if character == quote => return yaml.push('"'),
            '"' => yaml.push_str("\\\""),
            // YAML would fold a line break into a space.
            '\n' => yaml.push_str("\\n"),
            '\\' => match rest.next().unwrap_or_default() {
                '\'' => yaml.push('\''),
                known if "\\\"abfnrtvxuU\n".contains(known) => yaml.extend(['\\', known]),
                // Python keeps the backslash of an escape that it does not know.
                other => yaml.extend(['\\', '\\', other]),
            },
            _ => yaml.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn strings_keep_their_meaning() {
        let literal = r#"[u'a\n\xe9 "b" \'c\' \d \\', "it's u'", 'é # x',]"#;
        let read: Vec<String> = serde_norway::from_str(&super::as_yaml(literal)).unwrap();
        assert_eq!(read, ["a\né \"b\" 'c' \\d \\", "it's u'", "é # x"]);
    }
}
