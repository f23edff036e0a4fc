//! The forms in which Heat may deliver a config that was signed.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::digest_of;
use crate::model::{Digest, python};

const GET_INPUT: &str = "get_input";
const CHANGED: &str = "the config is not the one that was signed; sign it again after each change, \
    and pass it unchanged, as get_file does";

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SignedConfig {
    /// A digest for each text that may come.
    text: Vec<Digest>,
    /// Of a structured config or a software component, with each `get_input` still in its place.
    data: Option<Digest>,
    /// Those places, as JSON pointers, each with the name of its input.
    get_input: BTreeMap<String, String>,
}

impl SignedConfig {
    /// `get_file` passes on a byte order mark and CRLF, and a YAML block drops both.
    pub fn with_text(mut self, text: &str) -> Self {
        self.text = [text, without_bom(text), &as_on_unix(text)].map(digest_of_text).into();
        self.text.dedup();
        self
    }

    pub fn with_data(mut self, data: &Value) -> Self {
        self.data = Some(digest_of(data));
        self.note_inputs(data, String::new());
        self
    }

    fn note_inputs(&mut self, value: &Value, pointer: String) {
        match value {
            Value::Object(map) if map.len() == 1 && value[GET_INPUT].is_string() => {
                self.get_input.insert(pointer, python::text(&value[GET_INPUT]));
            }
            Value::Object(map) => map.iter().for_each(|(key, member)| {
                let key = key.replace('~', "~0").replace('/', "~1");
                self.note_inputs(member, format!("{pointer}/{key}"));
            }),
            Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| {
                self.note_inputs(item, format!("{pointer}/{index}"));
            }),
            _ => {}
        }
    }

    pub(super) fn inputs_used(&self) -> impl Iterator<Item = &str> {
        self.get_input.values().map(String::as_str)
    }

    /// `fits` says whether a value may stand for the input of that name.
    pub(super) fn check(&self, config: &Value, fits: impl Fn(&str, &Value) -> bool) -> Result<()> {
        match config {
            Value::String(text) => self.check_text(text),
            Value::Null => self.check_text(""),
            data => self.check_data(data.clone(), fits),
        }
    }

    fn check_text(&self, text: &str) -> Result<()> {
        if self.text.contains(&digest_of_text(text)) {
            return Ok(());
        }
        // A CR can make a line of a script fail while the rest goes on, so a sender may add none.
        ensure!(
            !self.text.contains(&digest_of_text(&as_on_unix(text))),
            "the config has CRLF line ends or a byte order mark, and the file that was signed did \
             not; save it without them, or sign it as it is now"
        );
        bail!(CHANGED)
    }

    /// Heat has put each input's value in the place of its `get_input`, so that is undone first.
    fn check_data(&self, mut data: Value, fits: impl Fn(&str, &Value) -> bool) -> Result<()> {
        ensure!(
            self.data.is_some(),
            "the config is structured, and only text was signed; sign a .yaml or .json file that \
             holds the config, with --as structured"
        );
        for (pointer, name) in &self.get_input {
            let (Some(place), call) = (data.pointer_mut(pointer), json!({GET_INPUT: name})) else {
                bail!(CHANGED)
            };
            ensure!(fits(name, place), "{CHANGED}. It lacks the value of the input {name:?}");
            *place = call;
        }
        ensure!(self.data == Some(digest_of(&data)), CHANGED);
        Ok(())
    }
}

/// The style of a YAML block decides how many newlines end it, so those do not count.
fn digest_of_text(text: &str) -> Digest {
    Digest::of(text.trim_end_matches('\n').as_bytes())
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Only a file that was saved with CRLF is converted. Elsewhere a CR is the author's data.
fn as_on_unix(text: &str) -> String {
    let text = without_bom(text);
    match text.split_once('\n') {
        Some((first, _)) if first.ends_with('\r') => text.replace("\r\n", "\n"),
        _ => text.into(),
    }
}
