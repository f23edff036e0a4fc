//! What to write in policy so that a refusal goes away.
//!
//! A table that names a group replaces the pattern that served it, with all its restrictions. So
//! advice for such a group is for the pattern's table, and must suit all the groups that it serves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pattern::{generalized, header};
use super::{Changes, Grant, Limit, Rules};
use crate::capability::toml_line;
use crate::paths::Paths;

/// The pattern's table that a grant came from.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(transparent)]
pub struct FromPattern {
    pub pattern: String,
    /// How the table spells each of the grant's paths and units.
    #[serde(skip)]
    spellings: BTreeMap<String, String>,
}

/// The spellings are not stored, and make no difference to a run.
impl PartialEq for FromPattern {
    fn eq(&self, other: &Self) -> bool {
        self.pattern == other.pattern
    }
}

impl FromPattern {
    pub(super) fn of(rules: &Rules, paths: &Paths) -> Option<Self> {
        let pattern = rules.pattern.clone()?;
        let [read, write] = [&rules.read, &rules.write].map(|list| {
            Vec::from_iter(list.iter().map(|path| path.resolve(paths).display().to_string()))
        });
        let units = Vec::from_iter(rules.services.0.iter().map(ToString::to_string));
        let mut spellings = BTreeMap::new();
        for (key, items) in [("read", read), ("write", write), ("services", units)] {
            let written = rules.written.get(key).and_then(toml::Value::as_array);
            let written = written.into_iter().flatten().filter_map(toml::Value::as_str);
            spellings.extend(items.into_iter().zip(written.map(String::from)));
        }
        Some(Self { pattern, spellings })
    }
}

impl Grant {
    /// The first line of the table that this grant came from.
    pub fn table_line(&self) -> String {
        header(self.pattern.as_ref().map_or(self.group.as_str(), |from| &from.pattern))
    }

    /// The header of this grant's table, and below it these lines as that table must have them.
    pub fn table_with(&self, lines: impl IntoIterator<Item = String>) -> String {
        let lines = lines.into_iter().map(|line| self.for_every_group(&line).unwrap_or(line));
        Vec::from_iter([self.table_line()].into_iter().chain(lines)).join("\n")
    }

    /// A list with `{group}` back in it. Otherwise every group would be granted this one's paths.
    fn for_every_group(&self, line: &str) -> Option<String> {
        let spellings = &self.pattern.as_ref()?.spellings;
        let (key, items) = line.split_once(" = ")?;
        let items: Vec<String> = serde_json::from_str(items).ok()?;
        let spelt = |item: &String| {
            spellings.get(item).cloned().unwrap_or_else(|| generalized(item, &self.group))
        };
        matches!(key, "read" | "write" | "services")
            .then(|| toml_line(key, items.iter().map(spelt)))
    }

    /// The message for a hook that went past a limit.
    pub fn breach(&self, limit: Limit) -> String {
        let (key, what, value) = self.limits.describe(limit);
        let value = value.unwrap_or_else(|| "the system's own".into());
        let table = self.table_line();
        if self.changes == Changes::Keep && matches!(limit, Limit::Disk | Limit::Files) {
            return format!(
                "its workspace is full ({key} = {value}); delete files in its next deployment, \
                 raise `{key}` under {table} in policy, or run `heatshield workspace reset {}`",
                self.group
            );
        }
        format!(
            "the hook went past its limit on {what} ({key} = {value}); to allow more, raise `{key}` under {table} in policy"
        )
    }
}
