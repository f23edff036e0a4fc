//! `<template>.oac`: how a template's output is written.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::files;
use crate::model::json;

#[derive(Debug, Default, PartialEq)]
pub struct Control {
    /// Empty content deletes the file.
    pub omit_empty: bool,
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
}

impl Control {
    pub fn of(template: &Path) -> Result<Self> {
        let path = template.with_added_extension("oac");
        if !path.is_file() {
            return Ok(Self::default());
        }
        Self::parse(&files::read_text(&path)?)
            .with_context(|| format!("{} is not a valid control file", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true };
        let members = match serde_saphyr::from_str_with_options(text, options)? {
            Value::Null => return Ok(Self::default()),
            Value::Object(members) => members,
            _ => bail!("it must be a YAML mapping, such as `mode: 0600`"),
        };
        let mut control = Self::default();
        for (key, value) in &members {
            match key.as_str() {
                "allow_empty" => {
                    let allowed = value.as_bool().context("`allow_empty` must be true or false")?;
                    control.omit_empty = !allowed;
                }
                "mode" => {
                    let mode = value.as_u64().filter(|mode| *mode <= 0o777);
                    let mode = mode.context("`mode` must be a number from 0000 to 0777")?;
                    control.mode = Some(mode as u32).filter(|mode| *mode != 0);
                }
                "owner" => control.owner = Some(look_up("passwd", key, value)?),
                "group" => control.group = Some(look_up("group", key, value)?),
                _ => bail!("unknown key {key:?}; there are allow_empty, mode, owner and group"),
            }
        }
        Ok(control)
    }
}

/// Asks `getent`, since a static binary cannot load the machine's name services.
fn look_up(database: &str, key: &str, name: &Value) -> Result<u32> {
    ensure!(name.is_string() || name.is_u64(), "`{key}` must be a name or a number");
    let ran = Command::new("getent").args(["--", database, &json::text(name)]).output();
    let entry = ran.context("failed to run getent")?.stdout;
    let id = String::from_utf8_lossy(&entry).split(':').nth(2).and_then(|id| id.parse().ok());
    id.with_context(|| format!("{key} {name} not found in the {database} database"))
}
