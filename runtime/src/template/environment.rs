//! What the user gives beside the template: `--parameter` and environment files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::Value;

use super::registry::Registry;
use super::yaml;
use crate::files;

#[derive(Default)]
pub struct Environment {
    parameters: IndexMap<String, Given>,
    /// Unlike parameters, these may have names that the template does not know.
    defaults: HashMap<String, Given>,
    pub(super) registry: Registry,
}

pub struct Given {
    pub value: Value,
    /// The flag or the file, for errors.
    pub source: String,
}

impl Environment {
    /// A later file wins over an earlier one, and `assignments` win over all.
    pub fn new(files: &[PathBuf], assignments: &[String]) -> Result<Self> {
        let mut environment = Self::default();
        for file in files {
            let text = files::read_text(file)?;
            environment.add(&text, file).with_context(|| file.display().to_string())?;
        }
        for assignment in assignments {
            // What has no `=` may be a password whose name was forgotten, so it is not shown.
            let (name, value) =
                assignment.split_once('=').context("--parameter takes NAME=VALUE")?;
            let given = Given { value: value.into(), source: "--parameter".into() };
            environment.parameters.insert(name.into(), given);
        }
        Ok(environment)
    }

    fn add(&mut self, text: &str, file: &Path) -> Result<()> {
        const SECTIONS: &str = "an environment is a map with `parameters`, `parameter_defaults` or `resource_registry`";
        let sections = match yaml::parse(text)? {
            Value::Null => return Ok(()),
            Value::Object(sections) => sections,
            _ => bail!(SECTIONS),
        };
        for (section, members) in sections {
            let members = match (section.as_str(), members) {
                ("encrypted_param_names" | "event_sinks", _) | (_, Value::Null) => continue,
                (_, Value::Object(members)) => members,
                _ => bail!("`{section}` is not a map; {SECTIONS}"),
            };
            let source = file.display().to_string();
            let members = members.into_iter().filter(|(_, value)| !value.is_null());
            let given =
                members.map(|(name, value)| (name, Given { value, source: source.clone() }));
            match section.as_str() {
                "parameters" => self.parameters.extend(given),
                "parameter_defaults" => self.defaults.extend(given),
                "resource_registry" => {
                    for (name, entry) in given {
                        self.registry.add(name, entry.value)?;
                    }
                }
                "parameter_merge_strategies" => ensure!(
                    given.into_iter().all(|(_, strategy)| strategy.value == "overwrite"),
                    "heatshield does not merge the values of a parameter; give the whole value in \
                     the last file, and remove `{section}`"
                ),
                _ => bail!("`{section}` is no section; {SECTIONS}"),
            }
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Given> {
        self.parameters.get(name).or_else(|| self.defaults.get(name))
    }

    /// A value that stands in for one that we cannot work out. No type is declared for it, so text
    /// that is a JSON list or map is taken for one.
    pub fn supplied(&self, name: &str) -> Option<Value> {
        let value = &self.get(name)?.value;
        let json = value.as_str().filter(|text| text.starts_with(['[', '{']));
        Some(json.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone()))
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&String, &Given)> {
        self.parameters.iter()
    }
}
