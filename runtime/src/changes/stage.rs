//! Builds the new files and trees in their slots, where nobody but root can reach them.
//!
//! Each is made afresh from what the scan read and the checks passed. Only a file's bytes are read
//! from the upper layer again.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{self, AtFlags, FileType, Gid, Timespec, Timestamps, UTIME_OMIT, Uid};

use super::batch::{Batch, Item, Step};
use super::dir::{Dir, Flush, Volume, split};
use super::node::{Entry, Kind, Shown, Xattrs, set_xattrs};
use super::record::{Record, VERSION};
use super::scan::Change;
use super::{Layout, content};

/// How much new text one deployment keeps for `diff`.
const TEXTS_LIMIT: u64 = 16 << 20;

struct Stager<'a> {
    layout: &'a Layout,
    uppers: Vec<Dir>,
    texts: File,
    flush: &'a mut Flush,
    /// By store and by file of the upper layer: its first name in that store, and its item.
    linked: HashMap<(usize, (Volume, u64)), (PathBuf, Content)>,
}

#[derive(Clone, Default)]
struct Content {
    digest: Option<String>,
    text_at: Option<u64>,
}

/// What it made is on disk once `flush` has been waited for.
pub fn stage(
    changes: &[Change],
    layout: &Layout,
    record: &mut Record,
    flush: &mut Flush,
) -> Result<Batch> {
    let uppers = layout.layers.iter().map(|layer| Dir::open_trusted(&layer.upper));
    let uppers = uppers.collect::<io::Result<_>>()?;
    let mut stager =
        Stager { layout, uppers, texts: record.texts()?, flush, linked: HashMap::new() };
    let mut batch = Batch { version: VERSION, number: record.batch_count(), steps: Vec::new() };
    let mut rest = changes;
    while let Some((top, later)) = rest.split_first() {
        let is_inside = |change: &&Change| !top.is_in_place() && change.path.starts_with(&top.path);
        let (tree, after) = rest.split_at(1 + later.iter().take_while(is_inside).count());
        let slot = batch.slot(batch.steps.len());
        batch.steps.push(stager.step(tree, Path::new(&slot), record)?);
        rest = after;
    }
    Ok(batch)
}

impl Stager<'_> {
    /// `tree` is one change, followed by those inside it.
    fn step(&mut self, tree: &[Change], slot: &Path, record: &mut Record) -> Result<Step> {
        let top = &tree[0];
        if top.is_in_place() {
            let top = item(top, Content::default());
            return Ok(Step { store: None, inode: None, top, inside: Vec::new() });
        }
        let failed = |change: &Change| format!("failed to prepare {}", Shown(&change.path));
        let parent = Dir::open(split(&top.path).0).and_then(|dir| Entry::read(&dir, ".".as_ref()));
        let parent = parent.with_context(|| failed(top))?.with_context(|| failed(top))?;
        let index = record.store_for(split(&top.path).0, parent.stat.volume)?;
        let store = record.stores()[index].as_ref().with_context(|| failed(top))?;
        // A replacement keeps its label, and anything new takes its directory's.
        let labels = top.old.iter().map(|old| &old.labels).find(|labels| !labels.is_empty());
        let labels = labels.unwrap_or(&parent.labels);
        let place = |change: &Change| -> PathBuf {
            slot.iter().chain(change.path.iter().skip(top.path.iter().count())).collect()
        };

        let mut items = Vec::new();
        for change in tree {
            let made = self.make(change, (index, store), &place(change), labels);
            items.push(item(change, made.with_context(|| failed(change))?));
        }
        // Directories are finished last, or their entries would inherit ACLs and change their times.
        for change in tree.iter().rev() {
            if let Some(new) = change.new.as_ref().filter(|new| new.node.is_dir()) {
                let finished = store.dir(place(change));
                let finished = finished.and_then(|dir| self.finish(dir.into_file(), new, labels));
                finished.with_context(|| failed(change))?;
            }
        }
        let inode = top.old.as_ref().map(|old| old.stat.inode);
        Ok(Step { store: Some(index), inode, top: items.remove(0), inside: items })
    }

    fn make(
        &mut self,
        change: &Change,
        (index, store): (usize, &Dir),
        place: &Path,
        labels: &Xattrs,
    ) -> io::Result<Content> {
        let Some(new) = &change.new else {
            return Ok(Content::default());
        };
        let (parent, name) = split(place);
        let dir = store.dir(parent)?;
        if let Some((first, content)) = self.linked.get(&(index, new.stat.identity())) {
            let (first_parent, first_name) = split(first);
            fs::linkat(store.dir(first_parent)?, first_name, &dir, name, AtFlags::empty())?;
            return Ok(content.clone());
        }
        let mut content = Content::default();
        match &new.node.kind {
            Kind::Directory => return dir.create_dir(name).map(|_| content),
            Kind::File { .. } => {
                let file = dir.create_file(name)?;
                content = self.fill(&file, change, new)?;
                self.finish(file, new, labels)?;
            }
            Kind::Link { target } => {
                fs::symlinkat(target.as_path(), &dir, name)?;
                finish_by_name(&dir, name, new)?;
            }
            Kind::Fifo => {
                fs::mknodat(&dir, name, FileType::Fifo, 0.into(), 0)?;
                finish_by_name(&dir, name, new)?;
                fs::chmodat(&dir, name, new.node.mode.into(), AtFlags::empty())?;
            }
            Kind::Socket | Kind::Device => return Err(io::ErrorKind::Unsupported.into()),
        }
        if new.stat.links > 1 {
            self.linked.insert((index, new.stat.identity()), (place.into(), content.clone()));
        }
        Ok(content)
    }

    fn fill(&mut self, file: &File, change: &Change, new: &Entry) -> io::Result<Content> {
        let relative = change.path.strip_prefix(&self.layout.layers[change.layer].covers);
        let source = self.uppers[change.layer].file(relative.map_err(io::Error::other)?)?;
        let digest = Some(content::copy(&source, &new.stat, file)?);
        // A later deployment may change the file again, so `diff` needs a copy of its own.
        let end = self.texts.seek(io::SeekFrom::End(0))?;
        let mut text_at = None;
        if end.saturating_add(new.stat.size) <= TEXTS_LIMIT
            && let Some(text) = content::text(&source, new.stat.size)?
        {
            self.texts.write_all(text.as_bytes())?;
            text_at = Some(end);
        }
        Ok(Content { digest, text_at })
    }

    fn finish(&mut self, file: File, new: &Entry, labels: &Xattrs) -> io::Result<()> {
        set_xattrs(&file, labels)?;
        new.node.impose(&file)?;
        fs::futimens(&file, &times(new))?;
        self.flush.add(file)
    }
}

/// For what cannot be opened. Its directory is still root's alone, so the name is safe to use.
fn finish_by_name(dir: &Dir, name: &OsStr, new: &Entry) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(new.node.uid), Gid::from_raw(new.node.gid));
    fs::chownat(dir, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(fs::utimensat(dir, name, &times(new), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn times(new: &Entry) -> Timestamps {
    let (time, second) = (new.stat.modified, 1_000_000_000);
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: time.div_euclid(second) as _,
            tv_nsec: time.rem_euclid(second) as _,
        },
    }
}

fn item(change: &Change, Content { digest, text_at }: Content) -> Item {
    let node = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.node.clone());
    let path = change.path.as_path().into();
    Item { path, old: node(&change.old), new: node(&change.new), digest, text_at }
}
