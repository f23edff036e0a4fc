//! Tables that serve many groups: `[hook."student-*"]`, and `{group}` in a table's values.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, ensure};
use toml::{Table, Value};
use wildmatch::WildMatch;

use super::{Machine, Rules};
use crate::model::Group;
use crate::text::clipped;

pub(super) const PLACEHOLDER: &str = "{group}";

/// The keys in which the placeholder is replaced. `http` is not one, and `source` only as a path,
/// since a name that a template chooses must not decide which host is reached.
const PLACED_KEYS: [&str; 7] = ["source", "keys", "signed_by", "read", "write", "services", "user"];

/// These names mean something else than a hook's group, so only a table that names one serves it.
const RESERVED: [&str; 4] = ["wasm", "component", "os-apply-config", "HeatUngrouped"];

/// The uid and the gid of `nobody`.
pub const NOBODY: u32 = 65534;

/// What stands between `[hook.` and `]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableName {
    Group(Group),
    Pattern(Pattern),
}

/// A group's name in which `*` stands for any letters, and `?` for one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    text: String,
    example: Group,
}

impl TableName {
    /// The groups that a misspelt name was meant for, which must not run under wider rights instead.
    pub(super) fn meant_by(text: &str) -> Result<Self> {
        let is_special = |character: char| "*?[{".contains(character);
        let group = Group::from_metadata(&text.replace(is_special, "x"))?;
        if !text.contains(is_special) {
            return Ok(Self::Group(group));
        }
        // Of a regular expression such as `student-[0-9]+`, only the plain start can be relied on.
        let is_plain = |character: &char| character.to_string().parse::<Group>().is_ok();
        let start =
            String::from_iter(text.trim_start_matches(['^', ' ']).chars().take_while(is_plain));
        text.parse().or_else(|_| format!("{start}*").parse())
    }

    /// The group itself, or one that shows what a pattern's table amounts to.
    pub fn example(&self) -> &Group {
        match self {
            Self::Group(group) => group,
            Self::Pattern(pattern) => &pattern.example,
        }
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        match self {
            Self::Group(_) => None,
            Self::Pattern(pattern) => Some(pattern),
        }
    }

    /// The table's first line.
    pub fn header(&self) -> String {
        header(&self.to_string())
    }
}

pub(super) fn header(name: &str) -> String {
    let is_bare = name.is_ascii() && !name.contains(['*', '?']);
    if is_bare { format!("[hook.{name}]") } else { format!("[hook.\"{name}\"]") }
}

impl Pattern {
    pub fn matches(&self, group: &Group) -> bool {
        !RESERVED.contains(&group.as_str()) && WildMatch::new(&self.text).matches(group.as_str())
    }

    /// Whether some name matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|one| Vec::from_iter(one.text.chars()));
        // A pair of positions is reachable if one text can bring both patterns that far.
        let mut reachable = vec![vec![false; theirs.len() + 2]; ours.len() + 2];
        reachable[0][0] = true;
        for (i, j) in (0..=ours.len()).flat_map(|i| (0..=theirs.len()).map(move |j| (i, j))) {
            match (ours.get(i), theirs.get(j)) {
                _ if !reachable[i][j] => {}
                (Some('*'), _) | (_, Some('*')) => {
                    (reachable[i + 1][j], reachable[i][j + 1]) = (true, true);
                }
                (Some(a), Some(b)) if a == b || *a == '?' || *b == '?' => {
                    reachable[i + 1][j + 1] = true;
                }
                _ => {}
            }
        }
        reachable[ours.len()][theirs.len()]
    }
}

impl Machine {
    /// A pattern's example is no real group, so the `user` that is named after it need not exist.
    pub fn imagine_user_of(&mut self, name: &TableName, table: Option<&Rules>) {
        let imagined = table.filter(|rules| name.pattern().is_some() && rules.varies("user"));
        if let Some(user) = imagined.and_then(|rules| rules.user.as_ref()) {
            self.passwd += &format!("\n{user}:x:{NOBODY}:{NOBODY}:::\n");
        }
    }
}

/// The table with the group in place of `{group}`. Only a checked [`Group`] can get there, and that
/// holds no `/`, `.` or wildcard.
pub(super) fn expand(mut table: Table, group: &Group) -> Result<Table> {
    for (key, value) in &mut table {
        for text in texts(value).filter(|text| text.contains(PLACEHOLDER)) {
            let is_path = text.starts_with(['/', '{']);
            ensure!(
                PLACED_KEYS.contains(&key.as_str()) && (key != "source" || is_path),
                "{PLACEHOLDER} is not replaced in this `{key}`, only in paths, `services` and `user`"
            );
            *text = text.replace(PLACEHOLDER, group.as_str());
        }
    }
    Ok(table)
}

/// A misspelt placeholder would give all of a pattern's groups the same directory.
pub(super) fn check_placeholders(table: &Table) -> Result<()> {
    for (key, mut value) in table.clone() {
        for text in texts(&mut value) {
            let rest = text.trim_start_matches("{root}").replace(PLACEHOLDER, "");
            ensure!(
                !rest.contains(['{', '}', '$']),
                "`{key}` has {text:?}, but the only placeholders are {PLACEHOLDER} and, at the \
                 start of a path, {{root}}"
            );
        }
    }
    Ok(())
}

/// A template chooses its group, so no choice may name what the table gives to another group.
pub(super) fn check_groups_stay_apart(name: &TableName, table: &Table) -> Result<()> {
    let Some(pattern) = name.pattern() else { return Ok(()) };
    for keys in [&["read", "write"][..], &["services"], &["keys", "signed_by"]] {
        let mut values = Vec::from_iter(keys.iter().filter_map(|key| table.get(*key).cloned()));
        let all = values.iter_mut().flat_map(texts).filter_map(|text| Placed::find(text));
        let all = Vec::from_iter(all);
        for one in &all {
            ensure!(
                keys != ["services"] || !one.word.contains(['*', '?']),
                "{:?} also matches the units of a group with a longer name; put `@` or `.` between \
                 {PLACEHOLDER} and the wildcard",
                one.text
            );
            for other in all.iter().filter(|other| other.word != one.word) {
                let [ours, theirs] = [one, other].map(|it| Pattern {
                    text: it.word.replace(PLACEHOLDER, &pattern.text),
                    ..pattern.clone()
                });
                ensure!(
                    !(Path::new(&one.around).starts_with(&other.around) && ours.overlaps(&theirs)),
                    "one group's {:?} can be another's {:?}; put `/` or `.` beside {PLACEHOLDER}",
                    one.text,
                    other.text
                );
            }
        }
    }
    Ok(())
}

/// A value that has the placeholder.
struct Placed {
    text: String,
    /// The first placeholder, with all beside it that could be part of a group's name.
    word: String,
    /// The value with only the placeholder in that word's place.
    around: String,
}

impl Placed {
    fn find(text: &str) -> Option<Self> {
        let is_in_word =
            |character: char| character.is_alphanumeric() || "-_*?".contains(character);
        let (before, after) = text.split_once(PLACEHOLDER)?;
        let (start, end) =
            (before.trim_end_matches(is_in_word), after.trim_start_matches(is_in_word));
        let word = text[start.len()..text.len() - end.len()].into();
        Some(Self { text: text.into(), word, around: format!("{start}{PLACEHOLDER}{end}") })
    }
}

pub(super) fn has_placeholder(value: &Value) -> bool {
    texts(&mut value.clone()).any(|text| text.contains(PLACEHOLDER))
}

/// `text` with `{group}` wherever the group's name stands in it as a whole word.
pub(super) fn generalized(text: &str, group: &Group) -> String {
    let is_border = |character: char| "/.@".contains(character);
    let general = |piece: &str| match piece.strip_prefix(group.as_str()) {
        Some(border) if border.chars().all(is_border) => format!("{PLACEHOLDER}{border}"),
        _ => piece.to_owned(),
    };
    text.split_inclusive(is_border).map(general).collect()
}

/// A value's text, or the texts of its list.
fn texts(value: &mut Value) -> impl Iterator<Item = &mut String> {
    let items = match value {
        Value::Array(items) => items.as_mut_slice(),
        single => std::slice::from_mut(single),
    };
    items.iter_mut().filter_map(|item| match item {
        Value::String(text) => Some(text),
        _ => None,
    })
}

impl FromStr for TableName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.contains(['*', '?']) {
            return text.parse().map(Self::Group);
        }
        let example = text.replace('*', "NAME").replace('?', "N").parse().map_err(|_| {
            anyhow::anyhow!(
                "the pattern {:?} is unusable: it is spelt as a group is, with `*` for any letters \
                 and `?` for one",
                clipped(text, 128)
            )
        })?;
        Ok(Self::Pattern(Pattern { text: text.into(), example }))
    }
}

impl From<Group> for TableName {
    fn from(group: Group) -> Self {
        Self::Group(group)
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(group) => group.fmt(f),
            Self::Pattern(pattern) => pattern.fmt(f),
        }
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        text.parse::<TableName>().unwrap().pattern().unwrap().clone()
    }

    #[test]
    fn two_patterns_overlap_if_some_name_matches_both() {
        for (a, b, overlap) in [
            ("student-*", "*-7", true),
            ("*", "a?", true),
            ("a*b", "a?c*", true),
            ("student-*", "staff-*", false),
            ("a?", "a??", false),
            ("*a", "*b", false),
        ] {
            assert_eq!(pattern(a).overlaps(&pattern(b)), overlap, "{a} {b}");
            assert_eq!(pattern(b).overlaps(&pattern(a)), overlap, "{b} {a}");
        }
    }

    #[test]
    fn only_a_whole_word_is_taken_for_the_group() {
        let group = "s-1".parse().unwrap();
        assert_eq!(generalized("/srv/s-1/s-10/s-1.log", &group), "/srv/{group}/s-10/{group}.log");
        assert_eq!(generalized("app@s-1.service", &group), "app@{group}.service");
    }
}
