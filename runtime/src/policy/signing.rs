//! Whose signature a deployment needs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::pattern::PLACEHOLDER;
use super::{Policy, PolicyPath, Rules, TableName};
use crate::files;
use crate::model::{Group, Kind};
use crate::paths::Paths;

impl Policy {
    /// The key files, one of which must have signed a deployment of this kind. It needs no
    /// signature if there are none.
    pub fn signed_by(&self, kind: &Kind, paths: &Paths) -> Result<Vec<PathBuf>> {
        let groups = match kind {
            Kind::Hook(group) => vec![group.clone()],
            // Their configs reach the same templates, so a key for either guards both.
            Kind::Merged => Group::merged().into(),
            Kind::NothingToDo | Kind::Malformed(_) => Vec::new(),
        };
        let mut files = Vec::new();
        for group in &groups {
            files.extend(self.table(group)?.iter().flat_map(|rules| rules.key_files(paths)));
        }
        Ok(files)
    }

    /// The key files that a table names. Where a pattern gives each group its own, those that exist.
    pub fn key_files(&self, name: &TableName, paths: &Paths) -> Option<Vec<PathBuf>> {
        let rules = self.table_for(name).ok()?.filter(|rules| rules.signed_by.is_some())?;
        let Some(pattern) = name.pattern() else { return Some(rules.key_files(paths)) };
        let written = rules.written.get("signed_by").and_then(toml::Value::as_array);
        let written = written.into_iter().flatten().filter_map(toml::Value::as_str);
        let mut found = BTreeSet::new();
        for path in written.flat_map(|text| PolicyPath::try_from(text.to_owned())) {
            let path = path.resolve(paths).display().to_string();
            let Some((start, end)) = path.split_once(PLACEHOLDER) else {
                found.insert(path.into());
                continue;
            };
            let (dir, prefix) = start.rsplit_once('/').unwrap_or_default();
            let suffix = end.split('/').next().unwrap_or_default();
            for entry in files::list(format!("{dir}/").as_ref()).unwrap_or_default() {
                let entry = entry.file_name().unwrap_or_default().to_string_lossy();
                let group = entry.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
                let group = group.filter(|it| it.parse().is_ok_and(|it| pattern.matches(&it)));
                found.extend(group.map(|group| PathBuf::from(path.replace(PLACEHOLDER, group))));
            }
        }
        Some(found.into_iter().collect())
    }
}

impl Rules {
    fn key_files(&self, paths: &Paths) -> Vec<PathBuf> {
        self.signed_by.iter().flatten().map(|file| file.resolve(paths)).collect()
    }
}
