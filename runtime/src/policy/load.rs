//! Reads `policy.toml`, then `policy.d/*.toml` in name order. A later key replaces an earlier one.
//!
//! A mistake inside a `[hook.GROUP]` table stops only the groups that it serves. Any other mistake stops all of
//! them, since it may hide a restriction.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use super::pattern::{self, PLACEHOLDER};
use super::{Policy, Rules, TableName, disabled};
use crate::files;
use crate::model::Group;
use crate::paths::Paths;
use crate::trust::{self, Writers};

/// The keys that apply to the whole server.
const SERVER_KEYS: [&str; 8] = [
    "native_fallback",
    "stacks",
    "signal_hosts",
    "trust_metadata",
    "merge_config",
    "reboot_command",
    "parallel",
    "max_tenants",
];

impl Policy {
    pub fn load(paths: &Paths) -> Result<Self> {
        // The caller chose these two, and so trusts their owners.
        let chosen = [Some(paths.root()), paths.named_policy()].into_iter().flatten();
        let owners: Vec<u32> = chosen.flat_map(Path::metadata).map(|found| found.uid()).collect();
        // Whoever can write a directory can remove a file that restricts a group. A named policy
        // must exist, so its own directory does not matter.
        let parent = paths.policy().parent().map(PathBuf::from);
        let dirs = [parent.filter(|_| paths.named_policy().is_none()), Some(paths.policy_dir())];
        for dir in dirs.iter().flatten().filter(|dir| !is_absent(dir)) {
            trust::open(dir, Writers::Operator(&owners))?;
        }
        let mut merged = Merged::default();
        for file in Self::files(paths)? {
            let opened = trust::open(&file, Writers::Operator(&owners))?;
            merged.add(&files::text_of(opened, &file)?, &file)?;
        }
        Ok(Self { owners, disabled: disabled::find(paths)?, ..merged.finish(paths.policy())? })
    }

    /// Opens a file or directory that policy relies on, if only those who can change policy can write it.
    pub fn open_trusted(&self, path: &Path) -> Result<File> {
        trust::open(path, Writers::Operator(&self.owners))
    }

    pub fn files(paths: &Paths) -> Result<Vec<PathBuf>> {
        let mut files = files::list(&paths.policy_dir())?;
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            // Emacs's lock files start with `.#`, and macOS's copies of attributes with `._`.
            name.ends_with(".toml") && !name.starts_with(".#") && !name.starts_with("._")
        });
        if paths.named_policy().is_some() || !is_absent(&paths.policy()) {
            files.insert(0, paths.policy());
        }
        Ok(files)
    }

    /// The policy in one file's text, with any mistake as an error.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        let mut merged = Merged::default();
        merged.add(text, file)?;
        if let Some((_, mistake)) = merged.bad_tables.pop_first() {
            bail!(mistake);
        }
        merged.finish(file.into())
    }
}

/// A link that leads nowhere is not absent but an error, or its restrictions would silently be gone.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// The files that have been read so far.
#[derive(Default)]
struct Merged {
    server: Table,
    tables: BTreeMap<TableName, Table>,
    /// The first mistake in the tables of each name. No later file mends it.
    bad_tables: BTreeMap<TableName, String>,
    /// Every file that has set a key, and to what. The server's keys have no table.
    origins: BTreeMap<(Option<TableName>, String), Vec<Origin>>,
}

struct Origin {
    file: PathBuf,
    value: Value,
}

impl Merged {
    fn extend(&mut self, name: Option<TableName>, keys: Table, file: &Path) {
        for (key, value) in &keys {
            let origin = Origin { file: file.into(), value: value.clone() };
            self.origins.entry((name.clone(), key.clone())).or_default().push(origin);
        }
        name.map_or(&mut self.server, |name| self.tables.entry(name).or_default()).extend(keys);
    }

    fn replaced(&self) -> Vec<(Option<TableName>, String)> {
        let mut replaced = Vec::new();
        for ((name, key), origins) in &self.origins {
            let Some((last, earlier)) = origins.split_last() else { continue };
            let table = name.as_ref().map(|name| format!(" in {}", name.header()));
            // A source may be a signed URL.
            let shown = |Origin { file, value }: &Origin| match value.as_str() {
                Some(word) if key != "source" => format!("{word:?} in {}", file.display()),
                _ => file.display().to_string(),
            };
            for lost in earlier.iter().filter(|it| it.value != last.value) {
                let (table, last, lost) =
                    (table.as_deref().unwrap_or(""), shown(last), shown(lost));
                let sentence = format!("`{key}`{table} is set twice: {last} wins over {lost}");
                replaced.push((name.clone(), sentence));
            }
        }
        replaced
    }

    /// Checks a file by itself first, while a mistake still has a file and a line.
    fn add(&mut self, text: &str, file: &Path) -> Result<()> {
        let at = |offset: usize, message: &str| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            anyhow!("bad policy in {}, line {line}: {message}", file.display())
        };
        let located =
            |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message());

        let mut server = DeTable::parse(text).map_err(located)?;
        let hooks = server.get_mut().remove("hook");
        Policy::deserialize(server.clone().into_deserializer()).map_err(located)?;
        self.extend(None, Table::deserialize(server.into_deserializer()).map_err(located)?, file);

        let Some(hooks) = hooks else { return Ok(()) };
        let start = hooks.span().start;
        let DeValue::Table(hooks) = hooks.into_inner() else {
            return Err(at(start, "`hook` must hold tables, such as [hook.script]"));
        };
        for (name, table) in hooks {
            let start = name.span().start;
            if let Some(key) = misplaced_key(&table) {
                let message = format!("`{key}` is for the whole server; move it above every table");
                return Err(at(key.span().start, &message));
            }
            // A table such as [hook."Acme::Tool"] is a mistake, but we know which group it is for.
            let meant = TableName::meant_by(name.get_ref());
            let meant = meant.map_err(|error| at(start, &error.to_string()))?;
            if let Some(message) = futile_restriction(meant.example(), &table) {
                return Err(at(start, &message));
            }
            let checked =
                name.get_ref().parse::<TableName>().map_err(|why| at(start, &why.to_string()));
            let checked = checked.and_then(|_| {
                // A value with a placeholder can be checked only once that is replaced.
                let mut fixed = table.clone();
                if let DeValue::Table(fixed) = fixed.get_mut() {
                    let all = std::mem::take(fixed).into_iter();
                    fixed.extend(all.filter(|(_, it)| !text[it.span()].contains(PLACEHOLDER)));
                }
                Rules::deserialize(fixed.into_deserializer()).map_err(located)?;
                let whole =
                    Table::deserialize(table.clone().into_deserializer()).map_err(located)?;
                for key in table.get_ref().as_table().into_iter().flat_map(DeTable::keys) {
                    check_expanded(&meant, key.get_ref(), &whole)
                        .map_err(|why| at(key.span().start, why.to_string().trim_end()))?;
                }
                Ok(whole)
            });
            match checked {
                Ok(table) => self.extend(Some(meant), table, file),
                Err(error) => _ = self.bad_tables.entry(meant).or_insert(error.to_string()),
            }
        }
        Ok(())
    }

    fn finish(self, file: PathBuf) -> Result<Policy> {
        let replaced = self.replaced();
        let mut policy = Policy { replaced, ..Policy::deserialize(Value::Table(self.server))? };
        for (name, table) in self.tables {
            let rules = pattern::check_groups_stay_apart(&name, &table)
                .and_then(|()| Rules::new(&name, table, name.example()));
            let rules = rules.with_context(|| {
                format!("bad {} in {} or policy.d", name.header(), file.display())
            });
            policy.tables.insert(name, rules.map_err(|error| format!("{error:#}")));
        }
        let bad_tables = self.bad_tables.into_iter();
        policy.tables.extend(bad_tables.map(|(name, mistake)| (name, Err(mistake))));
        policy.file = file;
        Ok(policy)
    }
}

/// Checks one key of a table, with a group in place of its placeholders.
fn check_expanded(name: &TableName, key: &str, table: &Table) -> Result<()> {
    let alone = Table::from_iter(table.get(key).map(|value| (key.to_owned(), value.clone())));
    if name.pattern().is_some() {
        pattern::check_placeholders(&alone)?;
    }
    Rules::deserialize(pattern::expand(alone, name.example())?)?;
    Ok(())
}

/// No hook runs under these names, so a bad table would stop nothing that the key was meant to.
fn futile_restriction(group: &Group, table: &Spanned<DeValue<'_>>) -> Option<String> {
    let table = table.get_ref().as_table()?;
    let is_set = |key| table.get(key).is_some_and(|it| it.get_ref().as_bool() != Some(false));
    let has_no_hook = "its configs have no hook, and are merged before any deployment has its \
        turn. Remove the key; `merge_config = false` refuses them all";
    let is_its_tools = "a software component runs under the table of its `tool`. Put the key \
        there, as in [hook.script]";
    let (what, cause) = match group.as_str() {
        "component" if is_set("approval") => ("`approval` cannot hold", is_its_tools),
        "component" if is_set("signed_by") => ("`signed_by` cannot guard", is_its_tools),
        _ if Group::merged().contains(group) && is_set("approval") => {
            ("`approval` cannot hold", has_no_hook)
        }
        _ => return None,
    };
    Some(format!("{what} the group {group}: {cause}"))
}

/// TOML puts a key that is written below a table's header into that table. If it was meant to
/// restrict the whole server, then no group may go on without it.
fn misplaced_key<'a>(
    table: &'a Spanned<DeValue<'a>>,
) -> Option<&'a Spanned<toml::de::DeString<'a>>> {
    table.get_ref().as_table()?.keys().find(|key| SERVER_KEYS.contains(&key.get_ref().as_ref()))
}
