//! Files of JSON or YAML, with errors that name the file and the line but quote nothing.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::{Raw, yaml};
use crate::files::{self, DOCUMENT_LIMIT};

/// The key under which Heat sends the agent's own settings.
pub const SETTINGS: &str = "os-collect-config";
/// The key of Heat's list.
pub const DEPLOYMENTS: &str = "deployments";
/// With any of these keys, a map is metadata or one deployment. See [`contents`].
pub const LIST_KEYS: [&str; 5] = [DEPLOYMENTS, SETTINGS, "id", "group", "config"];

/// Parses a file that is known to be small. Metadata is not: see [`read_raw`].
pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&files::read_text(path)?).with_context(|| not_valid(path, "JSON"))
}

/// Reads a JSON file as text.
pub fn read_raw(path: &Path) -> Result<Raw> {
    raw_of(File::open(path).with_context(|| format!("failed to read {}", path.display()))?, path)
}

/// Like [`read_raw`], for a file that is open already.
pub fn raw_of(file: File, path: &Path) -> Result<Raw> {
    Raw::new(read_unindented(file, path)?).map_err(|error| {
        // Without the indentation only the line is true, unless there is just the one.
        let cause = error.to_string();
        let shifted = cause.split_once(" column ").filter(|(start, _)| !start.ends_with(" line 1"));
        let cause = shifted.map_or(cause.clone(), |(start, rest)| {
            start.to_owned() + rest.trim_start_matches(|c: char| c.is_ascii_digit())
        });
        anyhow!(cause).context(not_valid(path, "JSON"))
    })
}

/// Indentation can be most of a cached file, so it is dropped on the way in. No JSON string goes
/// on over a line.
fn read_unindented(file: File, path: &Path) -> Result<String> {
    let failed = || format!("failed to read {}", path.display());
    let (mut file, mut bytes) = (BufReader::new(file), Vec::new());
    loop {
        let start = bytes.len();
        let room = DOCUMENT_LIMIT + 1 - start as u64;
        if (&mut file).take(room).read_until(b'\n', &mut bytes).with_context(failed)? == 0 {
            break;
        }
        ensure!(
            bytes.len() as u64 <= DOCUMENT_LIMIT,
            "{} is over the limit of {DOCUMENT_LIMIT} bytes",
            path.display()
        );
        let indent = file.fill_buf().with_context(failed)?.iter().take_while(|b| **b == b' ');
        let indent = indent.count();
        file.consume(indent);
    }
    String::from_utf8(bytes)
        .with_context(|| format!("{} is not UTF-8; save it as UTF-8", path.display()))
}

/// Reads JSON or YAML. The extension decides; without one, the first character does.
pub fn read(path: &Path) -> Result<Raw> {
    Unparsed::read(path)?.parse(path)
}

/// A file that can be looked at before it is parsed. It is read only once, as it may be a pipe.
pub enum Unparsed {
    Json(Raw),
    Text(String),
}

impl Unparsed {
    pub fn read(path: &Path) -> Result<Self> {
        if path.extension().is_some_and(|extension| extension == "json") {
            return read_raw(path).map(Self::Json);
        }
        files::read_text(path).map(Self::Text)
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Json(json) => json.as_str(),
            Self::Text(text) => text,
        }
    }

    pub fn parse(self, path: &Path) -> Result<Raw> {
        let text = match self {
            Self::Json(json) => return Ok(json),
            Self::Text(text) => text,
        };
        let extension = path.extension().and_then(|extension| extension.to_str());
        if !matches!(extension, Some("yaml" | "yml")) && text.trim_start().starts_with(['{', '[']) {
            return Raw::new(text).with_context(|| not_valid(path, "JSON"));
        }
        yaml::to_json(&text).with_context(|| not_valid(path, "YAML"))
    }
}

fn not_valid(path: &Path, language: &str) -> String {
    format!("{} is not valid {language}", path.display())
}

/// What `apply` is given.
#[derive(Default)]
pub struct Contents {
    /// The Heat metadata document. It is null for a bare list or a single deployment.
    pub metadata: Raw,
    /// The list of deployments.
    pub list: Raw,
}

/// Takes a Heat metadata document, a list of deployments, or a single one.
pub fn contents(document: Raw) -> Result<Contents> {
    // Heat's API wraps the metadata.
    let inner = document.get("metadata").filter(|_| list_of(&document).is_ok_and(|l| l.is_none()));
    let document = inner.unwrap_or(document);
    list_of(&document)?.context(if document.get("resources").is_some() {
        "it has `resources`, but a template also needs a `heat_template_version`, such as 2021-04-16"
    } else {
        "expected Heat metadata with `deployments`, a list of deployments, or one"
    })
}

fn list_of(document: &Raw) -> Result<Option<Contents>> {
    let bare = |list: Raw| Ok(Some(Contents { list, ..Contents::default() }));
    let whole = |list: Raw| Ok(Some(Contents { metadata: document.clone(), list }));
    let has = |keys: &[&str]| document.members().any(|(key, _)| keys.contains(&key.as_str()));
    match document.get(DEPLOYMENTS) {
        Some(list) if list.is_array() || list.is_null() => whole(list),
        Some(_) => bail!("`deployments` must be a list"),
        None if document.is_array() => bare(document.clone()),
        None if has(&["id", "group", "config"]) => {
            bare(Raw::new(format!("[{}]", document.as_str()))?)
        }
        None if has(&[SETTINGS]) => whole(Raw::default()),
        None if has(&["heat_template_version"]) => {
            bail!("this is a Heat template, which `heatshield apply` and `heatshield plan` take")
        }
        None => Ok(None),
    }
}

/// A document that holds only the agent's settings, given the value of [`SETTINGS`]. A setting
/// that cannot be parsed is left out, and the others stand.
pub fn settings(offered: Option<Raw>) -> Value {
    fn parse(value: &Raw, levels: u8) -> Option<Value> {
        let members = || -> Map<String, Value> {
            let member = |(key, value)| Some((key, parse(&value, levels - 1)?));
            value.members().take(1000).filter_map(member).collect()
        };
        value.parse().ok().or_else(|| (levels > 0 && value.is_object()).then(|| members().into()))
    }
    json!({SETTINGS: offered.and_then(|offered| parse(&offered, 2))})
}

/// The agent's settings in a file of metadata. See [`settings`].
pub fn read_settings(path: &Path) -> Result<Value> {
    Ok(settings(read_raw(path)?.get(SETTINGS)))
}
