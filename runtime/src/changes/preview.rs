//! What a run changed in its copy, for a plan: listed, checked and shown, but never applied.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use serde::Serialize;

use super::by_systemd::BySystemd;
use super::check::{Objections, PrivilegedFiles, Reason, check};
use super::difference::{Content, Difference, Style};
use super::dir::{Dir, split};
use super::history::History;
use super::node::{Entry, Kind, Node, Shown};
use super::places::{Place, Places};
use super::scan::{Change, scan};
use super::{Layout, content};
use crate::paths::Paths;
use crate::policy::{Changes, Grant};

/// How much text of one deployment is compared line by line. Packages bring far more.
pub(super) const TEXTS_LIMIT: u64 = 4 << 20;
const KERNEL_DIRS: [&str; 3] = ["/dev", "/proc", "/sys"];

pub struct Preview {
    /// As the run's sandbox gave it.
    layout: Layout,
    paths: Paths,
    /// The real run's.
    grant: Grant,
    pub(super) changes: Vec<Change>,
    /// The directories that lead to the changes and are none themselves, outermost first.
    pub(super) directories_above: BTreeMap<PathBuf, Node>,
    by_systemd: BySystemd,
}

/// What made the changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Hook,
    /// The image's templates, from merged metadata.
    Templates,
}

/// One item of `changes` in `plan --json`.
#[derive(Clone, Debug, Serialize)]
pub struct ChangedPath {
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// Whether the path is not UTF-8, and so is spelt as on a terminal.
    #[serde(rename = "escaped", skip_serializing_if = "std::ops::Not::not")]
    is_escaped: bool,
    /// Whether it is a directory, before or after.
    #[serde(skip)]
    pub is_dir: bool,
    #[serde(skip)]
    pub is_privileged: bool,
    /// Whether a commit drops it unless it is granted, and no grant names it.
    #[serde(skip)]
    pub is_scratch: bool,
    #[serde(skip)]
    pub is_scratch_unless_granted: bool,
    /// Whether systemd makes it, so that it takes no `write` grant.
    #[serde(skip)]
    pub is_by_systemd: bool,
    /// Whether it is a directory that others may not enter or list.
    #[serde(skip)]
    pub is_closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Removed,
}

impl Preview {
    /// `grant` is what the real run would have. No process of the run may be left.
    pub fn of(layout: &Layout, grant: &Grant, paths: &Paths, systemd: &BySystemd) -> Result<Self> {
        let mut scanned = layout.clone();
        if grant.changes == Changes::Direct {
            // Only the plan hid these, and the real run would change them.
            let own = paths.state("");
            let stays_hidden = |place: &PathBuf| {
                KERNEL_DIRS.iter().any(|dir| place == Path::new(dir)) || own.starts_with(place)
            };
            scanned.hidden.retain(stays_hidden);
            // Even where the copy could not show the machine's, a unit may need what is made there.
            scanned.write.push("/run".into());
        }
        let mut changes =
            scan(&scanned, &Places::new(&scanned, paths), &History::default())?.changes;
        // A workspace also holds all that its earlier runs have done.
        changes.retain(|change| grant.changes != Changes::Keep || is_of_this_run(change, layout));
        let directories_above = directories_above(&changes);
        let (layout, paths, grant) = (layout.clone(), paths.clone(), grant.clone());
        Ok(Self { layout, paths, grant, changes, directories_above, by_systemd: systemd.clone() })
    }

    /// Why a commit would refuse the changes, if it would.
    pub fn check(&self) -> Result<(), Objections> {
        let privileged = PrivilegedFiles::of(&self.grant);
        let own = self.changes.iter().filter(|change| !self.by_systemd.covers(change));
        let checked = check(own, &Places::new(&self.layout, &self.paths), privileged);
        let Err(mut objections) = checked else { return Ok(()) };
        // What others do during the plan says nothing of the real run.
        objections.0.retain(|objection| objection.reason != Reason::Contested);
        if objections.0.is_empty() { Ok(()) } else { Err(objections) }
    }

    /// In order of path.
    pub fn list(&self) -> Vec<ChangedPath> {
        self.describe(self.in_order())
    }

    /// The files that only got another name. They are no change, but the link takes their grant.
    pub fn linked(&self) -> Vec<ChangedPath> {
        self.describe(self.changes.iter().filter(|change| change.is_same))
    }

    fn describe<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> Vec<ChangedPath> {
        let places = Places::new(&self.layout, &self.paths);
        let is_scratch = |change: &_, granted| self.is_scratch(change, granted, &places);
        let describe = |change: &Change| ChangedPath {
            path: change.path.clone(),
            kind: match (&change.old, &change.new) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                _ => ChangeKind::Modified,
            },
            is_escaped: change.path.to_str().is_none(),
            is_dir: is_dir(change),
            is_privileged: change.new.as_ref().is_some_and(|new| new.node.is_privileged()),
            is_scratch: is_scratch(change, &self.grant.files.write),
            is_scratch_unless_granted: is_scratch(change, &[]),
            is_by_systemd: self.by_systemd.covers(change),
            is_closed: is_dir(change)
                && change.new.as_ref().is_some_and(|new| new.node.mode & 5 != 5),
        };
        changes.map(describe).collect()
    }

    /// For each path that is left, a text that is the same if its content, mode and owner are.
    pub fn fingerprints(&self) -> io::Result<BTreeMap<PathBuf, String>> {
        let mut all = BTreeMap::new();
        for (change, new) in self.changes.iter().filter_map(|one| Some((one, one.new.as_ref()?))) {
            let digest = || content::digest(&self.upper_dir(change)?.file(split(&change.path).1)?);
            let digest = new.node.is_file().then(digest).transpose()?.unwrap_or_default();
            all.insert(change.path.clone(), format!("{:?} {digest}", new.node));
        }
        Ok(all)
    }

    fn in_order(&self) -> impl Iterator<Item = &Change> {
        let mut changes = Vec::from_iter(self.changes.iter().filter(|change| !change.is_same));
        changes.sort_by_key(|change| &change.path);
        changes.into_iter()
    }

    fn is_scratch(&self, change: &Change, granted: &[PathBuf], places: &Places<'_>) -> bool {
        let path = &change.path;
        let mut named = granted.iter().filter(|grant| path.starts_with(grant));
        // A moved root stands for a machine, wherever it lies.
        let root = Some(self.paths.root()).filter(|root| path.starts_with(root));
        let is_around = |dir: &&PathBuf| {
            path.starts_with(dir) && !root.is_some_and(|root| root.starts_with(dir))
        };
        match self.layout.scratch.iter().find(is_around) {
            Some(dir) => !named.any(|grant| grant.starts_with(dir)),
            None if places.is_log_or_cache(path) && !is_dir(change) => {
                !named.any(|grant| grant.parent().is_some())
            }
            None => false,
        }
    }

    /// Writes the diff of all but scratch.
    pub fn print(&self, source: Source, style: Style, out: &mut dyn Write) -> Result<()> {
        let places = Places::new(&self.layout, &self.paths);
        let mut room = TEXTS_LIMIT;
        for change in self
            .in_order()
            .filter(|change| !self.is_scratch(change, &self.grant.files.write, &places))
        {
            let failed = || format!("failed to show the change of {}", Shown(&change.path));
            // Only a template is given credentials, and it may put them in a new file.
            let may_hold_credentials = change.old.is_some() || source == Source::Templates;
            let content = if places.of(&change.path) == Place::Hidden && may_hold_credentials {
                Content::Hidden
            } else {
                self.content(change, &mut room).with_context(failed)?
            };
            let [old, new] = [&change.old, &change.new].map(|one| one.as_ref().map(|it| &it.node));
            Difference { path: &change.path, old, new, content }.print(style, out)?;
        }
        Ok(())
    }

    fn content(&self, change: &Change, room: &mut u64) -> io::Result<Content> {
        compare_content(change, &self.layout, room)
    }

    /// The directory of an upper layer that holds a change's new entry.
    pub(super) fn upper_dir(&self, change: &Change) -> io::Result<Dir> {
        upper_dir(change, &self.layout)
    }
}

/// `room` is how much more text may be compared.
pub(super) fn compare_content(
    change: &Change,
    layout: &Layout,
    room: &mut u64,
) -> io::Result<Content> {
    let (parent, name) = split(&change.path);
    let open = |entry: &Option<Entry>, dir: &dyn Fn() -> io::Result<Dir>| match entry {
        Some(Entry { node: Node { kind: Kind::File { size }, .. }, .. }) => {
            Ok::<_, io::Error>(Some((dir()?.file(name)?, *size)))
        }
        _ => Ok(None),
    };
    let old = open(&change.old, &|| Dir::open(parent))?;
    let new = open(&change.new, &|| upper_dir(change, layout))?;
    match (&old, &new) {
        (None, None) => return Ok(Content::Same),
        (Some((old, old_size)), Some((new, new_size)))
            if old_size == new_size && content::digest(old)? == content::digest(new)? =>
        {
            return Ok(Content::Same);
        }
        _ => {}
    }
    let size: u64 = old.iter().chain(&new).map(|(_, size)| size).sum();
    if size > *room {
        return Ok(Content::NoText);
    }
    let text = |file: &Option<(File, u64)>| match file {
        Some((file, size)) => content::text(file, *size),
        None => Ok(Some(String::new())),
    };
    let Some((old, new)) = text(&old)?.zip(text(&new)?) else { return Ok(Content::NoText) };
    *room -= size;
    Ok(Content::Text { old, new })
}

fn upper_dir(change: &Change, layout: &Layout) -> io::Result<Dir> {
    let layer = &layout.layers[change.layer];
    let inside = split(&change.path).0.strip_prefix(&layer.covers).map_err(io::Error::other)?;
    Dir::open_trusted(&layer.upper)?.dir(inside)
}

/// Goes by the upper layer's entry or, for a path that has none, by the one above that hides it.
fn is_of_this_run(change: &Change, layout: &Layout) -> bool {
    let layer = &layout.layers[change.layer];
    let entry_at = |path: &Path| {
        let (parent, name) = split(path);
        let inside = parent.strip_prefix(&layer.covers).ok()?;
        Dir::open_trusted(&layer.upper).ok()?.dir(inside).ok()?.stat(name).ok()?
    };
    let began = layout.began.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
    change.path.ancestors().find_map(entry_at).is_none_or(|entry| entry.changed >= began)
}

fn is_dir(change: &Change) -> bool {
    change.old.iter().chain(&change.new).any(|entry| entry.node.is_dir())
}

fn directories_above(changes: &[Change]) -> BTreeMap<PathBuf, Node> {
    let swapped = changes.iter().filter(|change| !change.is_in_place());
    let swapped = BTreeSet::from_iter(swapped.map(|change| change.path.as_path()));
    let parents =
        BTreeSet::from_iter(changes.iter().flat_map(|change| change.path.ancestors().skip(1)));
    let mut found = BTreeMap::new();
    for path in parents.into_iter().filter(|path| !path.ancestors().any(|up| swapped.contains(up)))
    {
        let (parent, name) = split(path);
        let real = Dir::open(parent).and_then(|parent| Entry::read(&parent, name));
        // The sandbox makes the directories above a grant, if the machine lacks them.
        let plain =
            || Node { kind: Kind::Directory, mode: 0o755, uid: 0, gid: 0, xattrs: [].into() };
        found.insert(path.into(), real.ok().flatten().map_or_else(plain, |entry| entry.node));
    }
    found
}

/// A name that is not UTF-8 has its other bytes spelt out.
fn as_text<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    match path.to_str() {
        Some(text) => serializer.serialize_str(text),
        None => serializer.collect_str(&Shown(path)),
    }
}
