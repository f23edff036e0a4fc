//! Shows what a deployment committed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::batch::Item;
use super::content;
use super::difference::{Content, Difference, Style, size};
use super::dir::Dir;
use super::ledger::find_kept;
use super::node::Node;
use crate::model::DeploymentId;
use crate::paths::Paths;
use crate::text::inert;

/// One path over all of a run's checkpoints.
struct Versions<'a> {
    first: &'a Item,
    /// The store that has the original, and its place there.
    original: Option<(&'a Dir, PathBuf)>,
    last: &'a Item,
}

pub fn diff(id: &DeploymentId, paths: &Paths, style: Style, out: &mut dyn Write) -> Result<()> {
    let record = find_kept(id, paths)?;
    let (batches, texts) = (record.batches()?, File::open(record.dir.join("texts")).ok());
    let mut differences: BTreeMap<&Path, Versions<'_>> = BTreeMap::new();
    for batch in &batches {
        for (index, step) in batch.steps.iter().enumerate() {
            let (slot, depth) = (batch.slot(index), step.top.path.as_path().iter().count());
            for item in step.items() {
                let path = item.path.as_path();
                let place = [&*slot].into_iter().chain(path.iter().skip(depth)).collect();
                let original = step.store(record.stores()).map(|store| (store, place));
                let new = Versions { first: item, original, last: item };
                differences.entry(path).or_insert(new).last = item;
            }
        }
    }
    for (path, versions) in &differences {
        let difference = versions.difference(path, texts.as_ref());
        // A later checkpoint may have put it back as it was.
        if difference.old != difference.new || !matches!(difference.content, Content::Same) {
            difference.print(style, out)?;
        }
    }
    for unit in record.notes.units.summary() {
        writeln!(out, "unit {}", inert(&unit))?;
    }
    Ok(())
}

impl Versions<'_> {
    fn difference<'a>(&'a self, path: &'a Path, texts: Option<&File>) -> Difference<'a> {
        let (old, new) = (self.first.old.as_ref(), self.last.new.as_ref());
        let original = self.original.as_ref().filter(|_| old.is_some_and(Node::is_file));
        let original = original.and_then(|(store, place)| store.file(place).ok());
        if size(old) == size(new)
            && original.as_ref().and_then(|file| content::digest(file).ok()) == self.last.digest
        {
            return Difference { path, old, new, content: Content::Same };
        }
        let old_text = size(old).map_or(Some(String::new()), |size| {
            content::text(original.as_ref()?, size).ok().flatten()
        });
        let new_text = size(new).map_or(Some(String::new()), |size| self.new_text(texts?, size));
        let texts = old_text.zip(new_text).map(|(old, new)| Content::Text { old, new });
        Difference { path, old, new, content: texts.unwrap_or(Content::NoText) }
    }

    fn new_text(&self, texts: &File, size: u64) -> Option<String> {
        let mut bytes = vec![0; size.min(content::TEXT_LIMIT) as usize];
        texts.read_exact_at(&mut bytes, self.last.text_at?).ok()?;
        // Nothing waits for these to reach the disk, so a power cut may have left zeros.
        String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
    }
}
