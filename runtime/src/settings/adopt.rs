//! Takes connection settings from Heat's metadata into `os-collect-config.conf`.
//!
//! The Python agent renders that file from an unescaped template, so a line break in any value
//! could add a `command`. Here each value is checked against its setting's type.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::options::{ALL, Kind, Setting, Trust};
use super::values::{FILE, parse_file};
use super::{CONNECTION_KEYS, REFRESH, RefreshCommand, ini};
use crate::files;
use crate::model::document::SETTINGS;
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
        if !metadata[SETTINGS].is_object() {
            return Ok(Self::default());
        }
        let old = read(paths)?;
        // Metadata may give a refresh its timeout, but not replace a command of the image's own.
        let is_refresh = |command: &str| RefreshCommand::parse(command).is_some();
        let runs_refresh = old.get("command").and_then(|all| all.last());
        let runs_refresh = runs_refresh.is_none_or(|command| is_refresh(command));

        let (mut new, mut ignored) = (old.clone(), Vec::new());
        for setting in ALL {
            let Some(value) = offer(setting, metadata) else { continue };
            let is_harmless =
                setting.name == "command" && runs_refresh && value.as_str().is_some_and(is_refresh);
            let allowed = if is_harmless { Ok(()) } else { check_trust(setting, policy) };
            match allowed.and_then(|()| checked(setting, value)) {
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

    /// Leaves the image's own settings: it takes out those that say which server to poll as, and
    /// any other that is as one of the `documents` from Heat has it.
    pub fn revert(paths: &Paths, documents: &[Value]) -> Result<Self> {
        let old = read(paths)?;
        let mut new = old.clone();
        for (section, keys) in CONNECTION_KEYS {
            keys.iter().for_each(|key| _ = new.remove(&format!("{section}.{key}")));
        }
        if new != old {
            // Only with heat_local would the next server find its boot data.
            let names_it = |text: &String| Kind::Collectors.items(text).contains(&"heat_local");
            new.retain(|name, values| name != "collectors" || values.iter().any(names_it));
        }
        for setting in ALL.iter().filter(|setting| setting.trust != Trust::Image) {
            let offers = documents.iter().filter_map(|document| offer(setting, document));
            let mut offers = offers.flat_map(|value| checked(setting, value));
            if offers.any(|values| old.get(setting.name) == Some(&values)) {
                new.remove(setting.name);
            }
        }
        if old.contains_key("command") {
            new.entry("command".into()).or_insert_with(|| vec![REFRESH.into()]);
        }
        Ok(Self { text: (new != old).then(|| render(&new)), ignored: Vec::new() })
    }

    pub fn write(&self, paths: &Paths) -> Result<()> {
        let Some(text) = &self.text else { return Ok(()) };
        files::create_dir(&paths.at("/etc"), 0o755)?;
        files::write(&paths.at(FILE), text, 0o600)
    }
}

/// The settings file's values by name.
fn read(paths: &Paths) -> Result<BTreeMap<String, Vec<String>>> {
    let file = paths.at(FILE);
    let text = if file.exists() { files::read_text(&file)? } else { String::new() };
    let mut all: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in parse_file(&file, &text)? {
        all.entry(entry.name).or_default().push(entry.value);
    }
    Ok(all)
}

fn offer<'a>(setting: &Setting, metadata: &'a Value) -> Option<&'a Value> {
    metadata[SETTINGS].pointer(&format!("/{}", setting.name.replace('.', "/")))
}

fn check_trust(setting: &Setting, policy: &Policy) -> Result<()> {
    ensure!(setting.trust != Trust::Image, "only the image sets it");
    let trusted = setting.trust == Trust::Metadata || policy.trust_metadata;
    ensure!(trusted, "it would be a way to root. {}", policy.advice("trust_metadata = true"));
    Ok(())
}

fn checked(setting: &Setting, value: &Value) -> Result<Vec<String>> {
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
        for text in setting.kind.items(&text).into_iter().filter(|text| !text.is_empty()) {
            setting.kind.check(text)?;
            values.push(text.replace('$', "$$"));
        }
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
