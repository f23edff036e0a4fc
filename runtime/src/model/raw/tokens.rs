//! Cuts JSON text into tokens, without recursion and without copying.

/// Brackets, strings with their quotes, and bare words. Commas and colons are skipped, since
/// valid text implies them. On text that is not valid the tokens mean nothing, but they end.
pub struct Tokens<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    /// Where the last token ended.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The whole of the next value. `None` at the end of the list or object that is being read.
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.next().filter(|token| !closes(token))?;
        Some(self.complete(first))
    }

    /// The whole of the value that begins with `first`, which was the last token.
    pub fn complete(&mut self, first: &str) -> &'a str {
        let (bytes, start) = (self.text.as_bytes(), self.position - first.len());
        let mut depth = usize::from(opens(first));
        while depth > 0 && self.position < bytes.len() {
            match bytes[self.position] {
                b'"' => {
                    self.skip_string();
                    continue;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.position += 1;
        }
        &self.text[start..self.position]
    }

    fn skip_string(&mut self) {
        let (bytes, mut end) = (self.text.as_bytes(), self.position + 1);
        while end < bytes.len() && bytes[end] != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        self.position = bytes.len().min(end + 1);
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let bytes = self.text.as_bytes();
        while self.position < bytes.len() && separates(bytes[self.position]) {
            self.position += 1;
        }
        let start = self.position;
        match *bytes.get(start)? {
            b'"' => self.skip_string(),
            b'[' | b'{' | b']' | b'}' => self.position += 1,
            _ => {
                while self.position < bytes.len() && is_in_word(bytes[self.position]) {
                    self.position += 1;
                }
            }
        }
        Some(&self.text[start..self.position])
    }
}

fn separates(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b' ' | b'\n' | b'\r' | b'\t')
}

fn is_in_word(byte: u8) -> bool {
    !separates(byte) && !matches!(byte, b'"' | b'[' | b'{' | b']' | b'}')
}

pub fn opens(token: &str) -> bool {
    matches!(token.as_bytes(), [b'[' | b'{'])
}

pub fn closes(token: &str) -> bool {
    matches!(token.as_bytes(), [b']' | b'}'])
}

/// Python reads and writes these three, though JSON has no such numbers.
pub fn is_not_finite(token: &str) -> bool {
    matches!(token, "NaN" | "Infinity" | "-Infinity")
}

/// At least as many values as `json` holds, counted without parsing it.
pub fn count_values(json: &str) -> usize {
    count_up_to(json, usize::MAX)
}

/// Like [`count_values`], but stops at `most`.
pub fn count_up_to(json: &str, most: usize) -> usize {
    let (mut count, mut in_string, mut bytes) = (1, false, json.bytes());
    while count < most
        && let Some(byte) = bytes.next()
    {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// How many lists and objects are open at the deepest point.
pub fn depth(json: &str) -> usize {
    let (mut open, mut deepest) = (0_usize, 0);
    for token in Tokens::new(json) {
        if opens(token) {
            open += 1;
            deepest = deepest.max(open);
        } else if closes(token) {
            open = open.saturating_sub(1);
        }
    }
    deepest
}
