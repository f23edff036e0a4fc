//! Takes connection settings from Heat's metadata into `os-collect-config.conf`.
//!
//! The Python agent renders that file from an unescaped template, so a line break in any value
//! could add a `command`. Here each value is checked against its setting's type.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::options::{ALL, Setting, Trust};
use super::values::{FILE, parse_file};
use super::{REFRESH, ini};
use crate::files;
use crate::model::json;
use crate::paths::Paths;
use crate::policy::Policy;

/// Sets what `metadata` has under `os-collect-config`, and keeps the image's other settings.
pub fn adopt(paths: &Paths, metadata: &Value, policy: &Policy) -> Result<()> {
    let adoption = Adoption::plan(paths, metadata, policy)?;
    adoption.ignored.iter().for_each(|line| tracing::warn!("{line}"));
    adoption.write(paths)
}

#[derive(Default)]
pub struct Adoption {
    /// What the file is to hold, unless it does already.
    pub text: Option<String>,
    /// A line for each offered setting that is not taken.
    ignored: Vec<String>,
}

impl Adoption {
    pub fn plan(paths: &Paths, metadata: &Value, policy: &Policy) -> Result<Self> {
        let offered = &metadata["os-collect-config"];
        if !offered.is_object() {
            return Ok(Self::default());
        }
        let file = paths.at(FILE);
        let text = if file.exists() { files::read_text(&file)? } else { String::new() };
        let mut old: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for entry in parse_file(&file, &text)? {
            old.entry(entry.name).or_default().push(entry.value);
        }

        let (mut new, mut ignored) = (old.clone(), Vec::new());
        for setting in ALL {
            let Some(value) = offered.pointer(&format!("/{}", setting.name.replace('.', "/")))
            else {
                continue;
            };
            match checked(setting, value, policy) {
                Ok(values) if values.is_empty() => _ = new.remove(setting.name),
                Ok(values) => _ = new.insert(setting.name.into(), values),
                Err(_) if value == REFRESH || value.is_null() => {}
                Err(error) => {
                    ignored
                        .push(format!("ignoring `{}` in Heat's metadata: {error:#}", setting.name));
                }
            }
        }
        new.entry("command".into()).or_insert_with(|| vec![REFRESH.into()]);
        Ok(Self { text: (new != old).then(|| render(&new)), ignored })
    }

    pub fn write(&self, paths: &Paths) -> Result<()> {
        let Some(text) = &self.text else { return Ok(()) };
        files::create_dir(&paths.at("/etc"), 0o755)?;
        files::write(&paths.at(FILE), text, 0o600)
    }
}

fn checked(setting: &Setting, value: &Value, policy: &Policy) -> Result<Vec<String>> {
    ensure!(setting.trust != Trust::Image, "only the image sets it");
    let trusted = setting.trust == Trust::Metadata || policy.trust_metadata;
    ensure!(trusted, "it would be a way to root. {}", policy.advice("trust_metadata = true"));
    let items = match value {
        Value::Array(items) if setting.kind.repeats() => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let mut values = Vec::new();
    for item in items {
        let text = json::text(item);
        let one_line =
            !text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'));
        ensure!(one_line && !item.is_array() && !item.is_object(), "it must be one line of text");
        setting.kind.check(&text)?;
        values.extend(Some(text.replace('$', "$$")).filter(|text| !text.is_empty()));
    }
    Ok(values)
}

fn render(settings: &BTreeMap<String, Vec<String>>) -> String {
    let mut sections: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (name, values) in settings {
        let (section, key) = name.split_once('.').unwrap_or(("DEFAULT", name));
        sections
            .entry(section)
            .or_default()
            .extend(values.iter().map(|value| ini::line(key, value)));
    }
    let section =
        |(name, lines): (&&str, &Vec<String>)| format!("[{name}]\n{}\n", lines.join("\n"));
    sections.iter().map(section).collect::<Vec<String>>().join("\n")
}
