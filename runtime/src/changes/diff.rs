//! Shows what a deployment committed. Names and contents are the run's, so all is made inert.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use similar::TextDiff;

use super::batch::Item;
use super::content;
use super::dir::Dir;
use super::ledger::find_kept;
use super::node::{Kind, Node, Shown};
use crate::model::DeploymentId;
use crate::paths::Paths;
use crate::text::inert;

/// After this long on one file, its diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// One path over all of a run's checkpoints.
struct Difference<'a> {
    first: &'a Item,
    /// The store that has the original, and its place there.
    original: Option<(&'a Dir, PathBuf)>,
    last: &'a Item,
}

pub fn diff(id: &DeploymentId, paths: &Paths, out: &mut dyn Write) -> Result<()> {
    let record = find_kept(id, paths)?;
    let (batches, texts) = (record.batches()?, File::open(record.dir.join("texts")).ok());
    let mut differences: BTreeMap<&Path, Difference<'_>> = BTreeMap::new();
    for batch in &batches {
        for (index, step) in batch.steps.iter().enumerate() {
            let (slot, depth) = (batch.slot(index), step.top.path.as_path().iter().count());
            for item in step.items() {
                let path = item.path.as_path();
                let place = [&*slot].into_iter().chain(path.iter().skip(depth)).collect();
                let original = step.store(record.stores()).map(|store| (store, place));
                let new = Difference { first: item, original, last: item };
                differences.entry(path).or_insert(new).last = item;
            }
        }
    }
    for (path, difference) in &differences {
        difference.print(Shown(path), texts.as_ref(), out)?;
    }
    for unit in record.notes.units.summary() {
        writeln!(out, "unit {}", inert(&unit))?;
    }
    Ok(())
}

impl Difference<'_> {
    fn print(&self, path: Shown<'_>, texts: Option<&File>, out: &mut dyn Write) -> Result<()> {
        let (old, new) = (self.first.old.as_ref(), self.last.new.as_ref());
        let original = self.original.as_ref().filter(|_| old.is_some_and(Node::is_file));
        let original = original.and_then(|(store, place)| store.file(place).ok());
        let is_same_content = size(old) == size(new)
            && original.as_ref().and_then(|file| content::digest(file).ok()) == self.last.digest;
        match (old, new) {
            _ if old == new && is_same_content => return Ok(()),
            (None, None) => return Ok(()),
            (None, Some(new)) => writeln!(out, "added {path} ({})", describe(new))?,
            (Some(old), None) => writeln!(out, "removed {path} ({})", describe(old))?,
            (Some(old), Some(new)) if describe(old) == describe(new) => {
                writeln!(out, "modified {path}")?;
            }
            (Some(old), Some(new)) => {
                writeln!(out, "modified {path} ({} -> {})", describe(old), describe(new))?;
            }
        }
        let xattrs = [old, new].map(|node| node.map(|node| &node.xattrs));
        for name in BTreeSet::from_iter(xattrs.iter().flatten().flat_map(|all| all.keys())) {
            let verb = match xattrs.map(|all| all.and_then(|all| all.get(name))) {
                [old, new] if old == new => continue,
                [_, None] => "removed",
                _ => "set",
            };
            writeln!(out, "  attribute {} {verb}", Shown(name.as_path()))?;
        }
        if is_same_content {
            return Ok(());
        }

        let old_text = size(old).map_or(Some(String::new()), |size| {
            content::text(original.as_ref()?, size).ok().flatten()
        });
        let new_text = size(new).map_or(Some(String::new()), |size| self.new_text(texts?, size));
        let Some((old_text, new_text)) = old_text.zip(new_text) else {
            let [old, new] = [old, new].map(|node| size(node).unwrap_or(0));
            return Ok(writeln!(out, "  binary or too large to show: {old} -> {new} bytes")?);
        };
        if old_text != new_text {
            let name =
                |node| if size(node).is_some() { path.to_string() } else { "/dev/null".into() };
            writeln!(out, "--- {}\n+++ {}", name(old), name(new))?;
            print_hunks(&old_text, &new_text, out)?;
        }
        Ok(())
    }

    fn new_text(&self, texts: &File, size: u64) -> Option<String> {
        let mut bytes = vec![0; size.min(content::TEXT_LIMIT) as usize];
        texts.read_exact_at(&mut bytes, self.last.text_at?).ok()?;
        // Nothing waits for these to reach the disk, so a power cut may have left zeros.
        String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
    }
}

fn print_hunks(old: &str, new: &str, out: &mut dyn Write) -> Result<()> {
    // Only a line feed ends a line, so that each line on screen starts with a mark of ours.
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    for hunk in diff.unified_diff().iter_hunks() {
        writeln!(out, "{}", hunk.header())?;
        for change in hunk.iter_changes() {
            let line = change.value();
            writeln!(out, "{}{}", change.tag(), inert(line.strip_suffix('\n').unwrap_or(line)))?;
            if !line.ends_with('\n') {
                writeln!(out, "\\ No newline at end of file")?;
            }
        }
    }
    Ok(())
}

fn size(node: Option<&Node>) -> Option<u64> {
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
