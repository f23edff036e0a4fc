//! Prints the change of one path, for `diff` and `plan`. Names and contents are a run's, so all is
//! made inert.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use anstyle::AnsiColor;
use similar::{ChangeTag, TextDiff};

use super::node::{Kind, Node, Shown};
use crate::paths::from_env;
use crate::text::inert;

/// After this long on one file, its diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

const HEADING: anstyle::Style = anstyle::Style::new().bold();
const POSITION: anstyle::Style = AnsiColor::Cyan.on_default();
const ADDED: anstyle::Style = AnsiColor::Green.on_default();
const REMOVED: anstyle::Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Coloured,
}

pub struct Difference<'a> {
    pub path: &'a Path,
    pub old: Option<&'a Node>,
    pub new: Option<&'a Node>,
    pub content: Content,
}

pub enum Content {
    Same,
    /// A side that is no file is empty.
    Text {
        old: String,
        new: String,
    },
    /// It is binary, or too large.
    NoText,
    /// It may hold credentials.
    Hidden,
}

impl Style {
    pub fn of_stdout() -> Self {
        let is_wanted = from_env("NO_COLOR").is_none() && from_env("TERM") != Some("dumb".into());
        if is_wanted && io::stdout().is_terminal() { Self::Coloured } else { Self::Plain }
    }

    fn line(self, look: anstyle::Style, text: impl Display, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Plain => writeln!(out, "{text}"),
            Self::Coloured => writeln!(out, "{look}{text}{look:#}"),
        }
    }
}

impl Difference<'_> {
    pub fn print(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let (path, old, new) = (Shown(self.path), self.old, self.new);
        let heading = match (old.map(describe), new.map(describe)) {
            (None, None) => return Ok(()),
            (None, Some(new)) => format!("added {path} ({new})"),
            (Some(old), None) => format!("removed {path} ({old})"),
            (Some(old), Some(new)) if old == new => format!("modified {path}"),
            (Some(old), Some(new)) => format!("modified {path} ({old} -> {new})"),
        };
        style.line(HEADING, heading, out)?;
        let xattrs = [old, new].map(|node| node.map(|node| &node.xattrs));
        for name in BTreeSet::from_iter(xattrs.iter().flatten().flat_map(|all| all.keys())) {
            let verb = match xattrs.map(|all| all.and_then(|all| all.get(name))) {
                [old, new] if old == new => continue,
                [_, None] => "removed",
                _ => "set",
            };
            writeln!(out, "  attribute {} {verb}", Shown(name.as_path()))?;
        }
        match &self.content {
            Content::Text { old: old_text, new: new_text } if old_text != new_text => {
                let name =
                    |node| if size(node).is_some() { path.to_string() } else { "/dev/null".into() };
                writeln!(out, "--- {}\n+++ {}", name(old), name(new))?;
                print_hunks(old_text, new_text, style, out)
            }
            Content::NoText => {
                let [old, new] = [old, new].map(|node| size(node).unwrap_or(0));
                writeln!(out, "  binary or too large to show: {old} -> {new} bytes")
            }
            Content::Hidden if size(old).or(size(new)).is_some() => {
                writeln!(out, "  not shown, since it is hidden from the hook")
            }
            _ => Ok(()),
        }
    }
}

fn print_hunks(old: &str, new: &str, style: Style, out: &mut dyn Write) -> io::Result<()> {
    // Only a line feed ends a line, so that each line on screen starts with a mark of ours.
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    for hunk in diff.unified_diff().iter_hunks() {
        style.line(POSITION, hunk.header(), out)?;
        for change in hunk.iter_changes() {
            let look = match change.tag() {
                ChangeTag::Equal => anstyle::Style::new(),
                ChangeTag::Delete => REMOVED,
                ChangeTag::Insert => ADDED,
            };
            let line = change.value();
            let text = inert(line.strip_suffix('\n').unwrap_or(line));
            style.line(look, format_args!("{}{text}", change.tag()), out)?;
            if !line.ends_with('\n') {
                writeln!(out, "\\ No newline at end of file")?;
            }
        }
    }
    Ok(())
}

pub fn size(node: Option<&Node>) -> Option<u64> {
    match node?.kind {
        Kind::File { size } => Some(size),
        _ => None,
    }
}

fn describe(Node { kind, mode, uid, gid, .. }: &Node) -> String {
    let kind = match kind {
        Kind::Link { target } => {
            return format!("link to {}, {uid}:{gid}", Shown(target.as_path()));
        }
        Kind::Directory => "directory",
        Kind::File { .. } => "file",
        Kind::Fifo => "FIFO",
        Kind::Socket => "socket",
        Kind::Device => "device",
    };
    format!("{kind}, {mode:04o}, {uid}:{gid}")
}
