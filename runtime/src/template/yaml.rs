//! Reads a file as Heat does: as JSON, or else as YAML 1.1, in which `yes` is true, `1:30` is 90,
//! `1e3` is text, and the last of two equal keys counts. Lists of deployments are YAML 1.2.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex_lite::Regex;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::limits::{self, Budget};
use crate::model::json;

/// An error gives the line, and quotes nothing.
pub fn parse(text: &str) -> Result<Value> {
    let limit = limits::FILE_SIZE;
    ensure!(text.len() as u64 <= limit, "it is over the limit of {limit} bytes");
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(value);
    }
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { parser, line: 1, anchors: HashMap::new(), budget: Budget::default() };
    reader.document().with_context(|| format!("line {}", reader.line))
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Value>,
    budget: Budget,
}

impl<'a> Reader<'a> {
    fn event(&mut self) -> Result<Event<'a>> {
        let (event, span) =
            self.parser.next().context("the file ends early")?.map_err(|error| {
                self.line = error.marker().line();
                anyhow!("not valid YAML: {}{}", error.info(), advice(error.kind()))
            })?;
        self.line = span.start.line();
        Ok(event)
    }

    /// Empty documents are skipped, such as the one after a final `---`.
    fn document(&mut self) -> Result<Value> {
        let mut document = Value::Null;
        loop {
            match self.event()? {
                Event::StreamEnd { .. } => return Ok(document),
                event if event.is_node() => {
                    let next = self.node(event, 0)?;
                    if !next.is_null() {
                        ensure!(document.is_null(), "a second document ends here; keep only one");
                        document = next;
                    }
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value> {
        let too_deep = || anyhow!("it is nested over the limit of {} levels", limits::DEPTH);
        ensure!(depth <= limits::DEPTH, too_deep());
        self.budget.spend(limits::VALUE_SIZE)?;
        event.tag().map_or(Ok(()), check_tag)?;
        let (value, anchor) = match event {
            Event::Alias { anchor_id, .. } => {
                let value =
                    self.anchors.get(&anchor_id).context("an alias is inside its anchor")?;
                ensure!(depth + limits::depth(value) <= limits::DEPTH, too_deep());
                return self.budget.copy(value);
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = match tag {
                    Some(tag) => {
                        matches!(standard_name(&tag).as_deref(), Some("str" | "timestamp"))
                    }
                    None => !matches!(style, ScalarStyle::Plain { .. }),
                };
                let typed = if is_text { None } else { typed(&value) };
                (typed.unwrap_or_else(|| value.into()), anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.map(depth + 1)?, anchor_id),
            _ => bail!("not valid YAML: a value is missing"),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, self.budget.copy(&value)?);
        }
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd { .. } => return Ok(items.into()),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let (mut merged, mut own) = (Map::new(), Map::new());
        loop {
            let event = self.event()?;
            if matches!(event, Event::MappingEnd { .. }) {
                merged.extend(own);
                return Ok(merged.into());
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.node(event, depth)? {
                Value::Array(_) | Value::Object(_) => {
                    bail!("a key is a list or a map; put text that starts with `{{` in quotes")
                }
                Value::Null => "null".into(),
                key => json::text(&key),
            };
            let event = self.event()?;
            let value = self.node(event, depth)?;
            if !is_merge {
                own.insert(key, value);
                continue;
            }
            let maps = if let Value::Array(maps) = value { maps } else { vec![value] };
            // Of several maps that are merged, the first wins.
            for map in maps.into_iter().rev() {
                let Value::Object(map) = map else { bail!("`<<` takes a map, or a list of maps") };
                merged.extend(map);
            }
        }
    }
}

/// How to write what Heat's parser lets pass and ours does not.
fn advice(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::CommentNotSeparated | ErrorKind::InvalidBlockScalarHeader => {
            "; put a space before the `#` of a comment"
        }
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => "; put the `-` in quotes",
        ErrorKind::UnknownAnchor => {
            "; put a space between an alias and a `:`, and text that starts with `*` in quotes"
        }
        _ => "",
    }
}

/// What follows the `!!`.
fn standard_name(tag: &Tag) -> Option<Cow<'_, str>> {
    tag.suffix_in_namespace("tag:yaml.org,2002:")
}

fn check_tag(tag: &Tag) -> Result<()> {
    match standard_name(tag).as_deref() {
        Some(name @ ("binary" | "set" | "omap" | "pairs")) => {
            bail!(
                "a deployment is JSON, which has no `!!{name}`; write plain text, a list or a map"
            )
        }
        Some("timestamp") => Ok(()),
        _ if tag.is_yaml_core_schema() || tag.parts() == ("", "!") => Ok(()),
        _ => bail!("Heat knows no such tag; put text that starts with `!` in quotes"),
    }
}

/// What a scalar without quotes is, unless it is text. Dates are text to Heat.
fn typed(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => number(text),
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    static INTEGER: LazyLock<Regex> = LazyLock::new(|| {
        let forms = r"0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*";
        Regex::new(&format!("^[-+]?({forms})$")).expect("the pattern is valid")
    });
    static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
        let decimal = r"([-+]?\d[\d_]*\.|\.\d)[\d_]*([eE][-+]\d+)?";
        let base_60 = r"[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*";
        Regex::new(&format!("^({decimal}|{base_60})$")).expect("the pattern is valid")
    });
    let digits = text.trim_start_matches(['+', '-']).replace('_', "");
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    if FLOAT.is_match(text) {
        let add = |sum: f64, part: &str| Some(sum * 60.0 + part.parse::<f64>().ok()?);
        let size = digits.split(':').try_fold(0.0, add)?;
        return size.is_finite().then(|| (f64::from(sign) * size).into());
    }
    if !INTEGER.is_match(text) {
        return None;
    }
    let add = |sum: i128, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
    let size = match digits.split_at_checked(2) {
        Some(("0b", rest)) => i128::from_str_radix(rest, 2).ok(),
        Some(("0x", rest)) => i128::from_str_radix(rest, 16).ok(),
        _ if digits.starts_with('0') => i128::from_str_radix(&digits, 8).ok(),
        _ => digits.split(':').try_fold(0, add),
    };
    Some((i128::from(sign) * size?).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse;

    #[test]
    fn scalars_are_those_of_yaml_1_1() {
        let text = "[yes, Off, y, ~, 0644, 089, 0x1F, 0b11, -1_000, 22:22, 80:80, 1.10, 1e3, \
            1.0e+3, .5, 1.2.3, 2016-10-14, 'no', !!str 7, 0o17]";
        let expected = json!([
            true,
            false,
            "y",
            null,
            420,
            "089",
            31,
            3,
            -1000,
            1342,
            "80:80",
            1.1,
            "1e3",
            1000.0,
            0.5,
            "1.2.3",
            "2016-10-14",
            "no",
            "7",
            "0o17"
        ]);
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn what_only_heats_parser_takes_is_read_or_comes_with_advice_that_works() {
        let tagged = parse("[! a, ! 12, ! [a], !!timestamp 2001-01-01]").unwrap();
        assert_eq!(tagged, json!(["a", 12, ["a"], "2001-01-01"]));
        for (text, advice, mended) in [
            ("x: [-, a]", "put the `-` in quotes", "x: ['-', a]"),
            ("x: [a, -]", "put the `-` in quotes", "x: [a, '-']"),
            ("x: \"a\"#c", "put a space before the `#`", "x: \"a\" #c"),
            ("x: [a]#c", "put a space before the `#`", "x: [a] #c"),
            ("x: |#c\n  a", "put a space before the `#`", "x: | #c\n  a"),
            ("x: &a 1\ny: {*a: 2}", "a space between an alias and", "x: &a 1\ny: {*a : 2}"),
            ("x: !!binary aGk=", "no `!!binary`; write plain text", "x: hi"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(advice), "{text}: {error}");
            parse(mended).unwrap();
        }
    }

    #[test]
    fn keys_are_text_and_the_last_or_nearest_wins() {
        let text =
            "a: &a {x: 1, z: 1}\nb: {x: 0, <<: [*a, {z: 2, w: 2}], 010: 1, on: 1, on: 2}\nc:";
        let parsed = parse(text).unwrap();
        assert_eq!(parsed["b"], json!({"x": 0, "z": 1, "w": 2, "8": 1, "true": 2}));
        assert_eq!(parsed.get("c"), Some(&json!(null)));
    }
}
