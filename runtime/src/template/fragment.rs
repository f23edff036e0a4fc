//! A part of a template that is kept by itself, so that it can be signed.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::config::Config;
use super::stack::{Kind, only_member};
use super::{functions, yaml};
use crate::files::{self, DOCUMENT_LIMIT};

/// A file's text as Heat's `get_file` gives it, which keeps a byte order mark.
pub fn file_text(path: &Path) -> Result<String> {
    String::from_utf8(files::read(path, DOCUMENT_LIMIT)?)
        .with_context(|| format!("{} is not UTF-8; save it as UTF-8", path.display()))
}

/// The value that this text would have in a template in `dir`. Only `get_file` is evaluated.
pub fn value(text: &str, dir: &Path) -> Result<Value> {
    let mut value = yaml::parse(text.trim_start_matches('\u{feff}'))?;
    include_files(&mut value, dir)?;
    Ok(value)
}

fn include_files(value: &mut Value, dir: &Path) -> Result<()> {
    if let Some(("get_file", Value::String(name))) = only_member(value) {
        *value = file_text(&dir.join(name))?.into();
    }
    if let Some((name, _)) = only_member(value) {
        ensure!(
            functions::named(name).is_none()
                && !["get_param", "get_attr", "get_resource", "if"].contains(&name),
            "it calls {name}, whose result cannot be signed; pass what varies with get_input"
        );
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|one| include_files(one, dir)),
        Value::Object(map) => map.values_mut().try_for_each(|one| include_files(one, dir)),
        _ => Ok(()),
    }
}

/// A software component's config as Heat sends it, from its `configs`.
pub fn component(value: &Value) -> Result<Value> {
    let configs = only_member(value).filter(|(key, _)| *key == "configs").map_or(value, |it| it.1);
    ensure!(
        configs.is_array(),
        "a software component's file holds its `configs` and nothing else; name its inputs and \
         options with --input and --option"
    );
    Ok(Config::new(Kind::Component, &json!({"configs": configs}))?.config)
}
