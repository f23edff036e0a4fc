//! The changes of several runs, kept as one lower layer of an overlay. A plan applies changes here
//! instead of to the machine. The layer mirrors `/`, and has the machine's ids.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, Uid};

use super::Preview;
use super::dir::{Dir, split};
use super::node::{Node, Shown};
use super::overlay;
use super::scan::Change;

#[derive(Clone)]
pub struct Accumulated {
    dir: PathBuf,
    is_empty: bool,
}

impl Accumulated {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, is_empty: true }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// The layer's directory for this one of the machine's, if it has one.
    pub fn directory(&self, path: &Path) -> Option<PathBuf> {
        let ours = self.at(path);
        (!self.is_empty && Dir::open(&ours).is_ok()).then_some(ours)
    }

    /// Whether the machine's own entry at this path has been removed or replaced.
    pub fn hides_machine(&self, path: &Path) -> bool {
        path.ancestors().any(|path| match Dir::open(&self.at(path)) {
            Ok(dir) => overlay::is_opaque(&dir),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        })
    }

    fn at(&self, path: &Path) -> PathBuf {
        self.dir.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Moves a run's files in, and leaves `kept` where it is. Returns the paths that only their
    /// owners may now read.
    pub fn add(&mut self, preview: &Preview, kept: &Path) -> Result<Vec<PathBuf>> {
        let mut closed = Vec::new();
        for (path, node) in &preview.directories_above {
            self.make_way(path, node).with_context(|| Shown(path).to_string())?;
            closed.extend(is_closed(node).then(|| path.clone()));
        }
        let mut gone: Option<&Path> = None;
        for change in &preview.changes {
            let path = change.path.as_path();
            if path.starts_with(kept) || gone.is_some_and(|above| path.starts_with(above)) {
                continue;
            }
            // A directory above `kept` loses its other entries, but stays.
            let is_in_the_way = kept.starts_with(path) && !change.is_in_place();
            if let Some(old) = change.old.as_ref().filter(|_| is_in_the_way) {
                self.make_way(path, &old.node).with_context(|| Shown(path).to_string())?;
                continue;
            }
            let new = change.new.as_ref().map(|new| &new.node);
            gone = Some(path).filter(|_| !new.is_some_and(Node::is_dir));
            self.apply(change, preview).with_context(|| Shown(path).to_string())?;
            closed.extend(new.is_some_and(is_closed).then(|| path.into()));
        }
        self.is_empty &= preview.changes.is_empty();
        Ok(closed)
    }

    /// Makes a directory that only leads to changes, unless the layer has it.
    fn make_way(&self, path: &Path, node: &Node) -> io::Result<()> {
        let (parent, name) = split(path);
        let parent = Dir::open(&self.at(parent))?;
        let dir = if parent.stat(name)?.is_some() {
            parent.dir(name)?
        } else {
            overlay::create_dir(&parent, name)?
        };
        node.impose(dir)
    }

    fn apply(&self, change: &Change, preview: &Preview) -> io::Result<()> {
        let (parent, name) = split(&change.path);
        let new = change.new.as_ref().map(|new| &new.node);
        if let Some(new) = new.filter(|_| change.is_in_place()) {
            return self.make_way(&change.path, new);
        }
        let to = Dir::open(&self.at(parent))?;
        to.remove_all(name)?;
        let Some(new) = new else {
            return Ok(fs::mknodat(&to, name, FileType::CharacterDevice, Mode::empty(), 0)?);
        };
        if new.is_dir() {
            let made = overlay::create_dir(&to, name)?;
            overlay::make_opaque(&made)?;
            return new.impose(made);
        }
        fs::renameat(preview.upper_dir(change)?, name, &to, name)?;
        if new.is_file() {
            return new.impose(to.file(name)?);
        }
        let (owner, group) = (Uid::from_raw(new.uid), Gid::from_raw(new.gid));
        Ok(fs::chownat(&to, name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

fn is_closed(node: &Node) -> bool {
    node.is_dir() && node.mode & 0o001 == 0 || node.is_file() && node.mode & 0o004 == 0
}
