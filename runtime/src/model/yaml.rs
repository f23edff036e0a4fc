//! Turns YAML into JSON text as it is read, so that no tree of the whole file is built.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, UserMessageFormatter};

use super::Raw;
use crate::files::DOCUMENT_LIMIT;

/// Well above what a deployment may have, so that one that is too deep fails alone.
const DEPTH_LIMIT: usize = 1000;
/// The parser recurses, with large frames. Only the part that it uses takes memory.
const STACK: usize = 128 << 20;

pub fn to_json(yaml: &str) -> Result<Raw> {
    let json = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK);
        let parser = thread.spawn_scoped(scope, || convert(yaml))?;
        parser.join().map_err(|_| anyhow!("the YAML parser failed"))?
    })?;
    Raw::new(json)
}

fn convert(yaml: &str) -> Result<String> {
    // The size of the file bounds what is written out. The parser's own limits still bound what
    // aliases repeat.
    let unlimited = DOCUMENT_LIMIT as usize;
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        // Heat reads `0644` as octal too.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: DEPTH_LIMIT,
            flow_nesting_limit: DEPTH_LIMIT,
            max_events: unlimited,
            max_nodes: unlimited,
            max_aliases: unlimited,
            max_merge_keys: unlimited,
            max_total_scalar_bytes: unlimited,
            enforce_alias_anchor_ratio: false,
        },
    };
    // Empty documents are skipped, such as the one after a final `---`.
    let mut documents: Vec<Json> = serde_saphyr::from_str_multiple_with_options(yaml, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&UserMessageFormatter)))?;
    ensure!(documents.len() <= 1, "it holds several documents; make them the items of one list");
    Ok(documents.pop().map_or("null".into(), |document| document.0))
}

struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = String::new();
        Append(&mut json).deserialize(deserializer)?;
        Ok(Self(json))
    }
}

/// Appends the value that it visits.
struct Append<'a>(&'a mut String);

impl Append<'_> {
    fn push<E: de::Error>(self, text: impl fmt::Display) -> Result<(), E> {
        *self.0 += &text.to_string();
        if self.0.len() as u64 > DOCUMENT_LIMIT {
            return Err(E::custom("it expands to over the limit of 128 MiB"));
        }
        Ok(())
    }

    fn close<E: de::Error>(self, bracket: char) -> Result<(), E> {
        if self.0.ends_with(',') {
            self.0.pop();
        }
        self.push(bracket)
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.push("null")
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.push("null")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.push(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.push(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.push(value)
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<(), E> {
        self.push(value)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<(), E> {
        self.push(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        match value {
            f64::INFINITY => self.push("Infinity"),
            f64::NEG_INFINITY => self.push("-Infinity"),
            _ if value.is_nan() => self.push("NaN"),
            _ => self.push(Value::from(value)),
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.push(Value::from(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push('[');
        while items.next_element_seed(Append(self.0))?.is_some() {
            self.0.push(',');
        }
        self.close(']')
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.0.push('{');
        while let Some(key) = members.next_key::<Option<String>>()? {
            Append(self.0).visit_str(key.as_deref().unwrap_or("null"))?;
            self.0.push(':');
            members.next_value_seed(Append(self.0))?;
            self.0.push(',');
        }
        self.close('}')
    }
}
