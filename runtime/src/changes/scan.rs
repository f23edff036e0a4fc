//! From upper layers to a list of changes. It reads only the layers and the paths that they touch.
//!
//! The run wrote the layers, so they are hostile. Its processes are frozen or dead by now.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::dir::{DEPTH_LIMIT, Dir, Stat, if_present};
use super::history::{
    History, Sight, Snapshot, is_same_file, is_untouched, may_revert_others, time,
};
use super::node::{Entry, Kind, Shown};
use super::places::{Place, Places};
use super::{Layout, content};

/// How many paths one run may touch, those inside removed directories included.
const PATH_LIMIT: usize = 500_000;
/// This leaves room within PATH_MAX for the place where a path is staged.
const LENGTH_LIMIT: usize = 4000;
const UNLISTED_LIMIT: usize = 100;

#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    /// Its layer's index in the layout.
    pub layer: usize,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// Someone else has changed the path since the run began.
    pub is_contested: bool,
    /// It lies on a file system that is mounted on the machine, but that the copy did not show.
    pub is_on_other_mount: bool,
    /// Nothing differs, so it counts only if its hard links do.
    pub(super) is_same: bool,
}

pub struct Scan {
    /// A directory comes directly before what is in it.
    pub changes: Vec<Change>,
    pub snapshot: Snapshot,
    /// The first of the paths that [`scan_all`] passed over.
    pub unlisted: Vec<PathBuf>,
}

/// One directory, as each of the three trees has it.
struct Level<'a> {
    path: &'a Path,
    upper: Option<Dir>,
    real: Option<Dir>,
    seed: Option<Dir>,
    /// Whether the machine's entries are gone from the copy unless the upper layer has them.
    is_opaque: bool,
    /// Whether this directory comes or goes whole, with all that is in it.
    is_swapped: bool,
    /// Whether the machine's entries were hidden from the run at the last checkpoint.
    is_covered: bool,
    is_on_other_mount: bool,
    /// The mount whose files the copy showed here.
    mount: u64,
}

struct Scanner<'a> {
    layout: &'a Layout,
    places: &'a Places<'a>,
    history: &'a History,
    layer: usize,
    visited: usize,
    /// Whether a path that is past a limit is passed over, and no error.
    is_lenient: bool,
    /// The indexes of new files that may be copies of ones which someone else has removed.
    orphans: Vec<usize>,
    scan: Scan,
}

pub fn scan(layout: &Layout, places: &Places<'_>, history: &History) -> Result<Scan> {
    scan_with(Scanner::new(layout, places, history))
}

/// For changes that are only to be shown, so that one path too deep does not hide the others.
pub fn scan_all(layout: &Layout, places: &Places<'_>) -> Result<Scan> {
    scan_with(Scanner { is_lenient: true, ..Scanner::new(layout, places, &History::default()) })
}

fn scan_with(mut scanner: Scanner<'_>) -> Result<Scan> {
    let layout = scanner.layout;
    for (index, layer) in layout.layers.iter().enumerate() {
        let failed = || format!("failed to compare {} with its copy", layer.covers.display());
        let real = Dir::open(&layer.covers).with_context(failed)?;
        let mount = Stat::of(&real)?.volume.mount;
        scanner.layer = index;
        let seed = layer.seed.as_deref().map(|seed| if_present(Dir::open_trusted(seed)));
        let top = Level {
            path: &layer.covers,
            upper: Some(Dir::open_trusted(&layer.upper).with_context(failed)?),
            real: Some(real),
            seed: seed.transpose().with_context(failed)?.flatten(),
            is_opaque: false,
            is_swapped: false,
            is_covered: false,
            is_on_other_mount: false,
            mount,
        };
        scanner.visit(&top, OsStr::new("."), &layer.covers)?;
    }
    scanner.contest_orphans();
    scanner.keep_hard_links_together();
    Ok(scanner.scan)
}

impl<'a> Scanner<'a> {
    fn new(layout: &'a Layout, places: &'a Places<'a>, history: &'a History) -> Self {
        let scan = Scan { changes: Vec::new(), snapshot: Snapshot::new(), unlisted: Vec::new() };
        let (layer, visited, is_lenient, orphans) = Default::default();
        Self { layout, places, history, layer, visited, is_lenient, orphans, scan }
    }

    fn visit_entries(&mut self, level: &Level<'_>) -> Result<()> {
        let failed = || format!("failed to list {}", Shown(level.path));
        let mut names = BTreeSet::new();
        for dir in level.upper.iter().chain(level.real.iter().filter(|_| level.is_opaque)) {
            names.extend(dir.names().with_context(failed)?);
        }
        // What the run made before a checkpoint and removed after it may leave no whiteout.
        let applied = self.history.applied.get(level.path).into_iter().flat_map(BTreeMap::keys);
        names.extend(applied.filter(|name| *name != ".").cloned());

        for name in names {
            let path = level.path.join(&name);
            let has_own_layer = self.layout.layers.iter().any(|layer| layer.covers == path);
            let is_dropped = self.places.is_never_applied(&path)
                || self.places.of(&path) == Place::Scratch && !self.places.leads_to_grant(&path);
            // What goes with a removed directory is never dropped, so that it is checked.
            let is_removed = level.is_swapped && level.upper.is_none();
            if is_removed || !(has_own_layer || is_dropped) {
                self.visit(level, &name, &path)?;
            }
        }
        Ok(())
    }

    fn visit(&mut self, level: &Level<'_>, name: &OsStr, path: &Path) -> Result<()> {
        match self.count(path) {
            Err(_) if self.is_lenient => {
                let has_room = self.scan.unlisted.len() < UNLISTED_LIMIT;
                self.scan.unlisted.extend(has_room.then(|| path.into()));
                return Ok(());
            }
            counted => counted?,
        }
        let failed = || format!("failed to compare {} with its copy", Shown(path));
        let before = self.history.applied.get(level.path).and_then(|entries| entries.get(name));
        let upper = self.read_layer(&level.upper, name).with_context(failed)?;
        if let Some(upper) = &upper {
            let entries = self.scan.snapshot.entry(level.path.into()).or_default();
            entries.insert(OsString::from(name), upper.clone());
        }
        let is_applied = !level.is_opaque
            && !level.is_swapped
            && before.zip(upper.as_ref()).is_some_and(|(before, now)| is_untouched(before, now));
        // A socket is nothing without the process that listened on it.
        let new = upper.filter(|new| !new.stat.is_whiteout && new.node.kind != Kind::Socket);
        if is_applied && !is_dir(&new) {
            return Ok(());
        }
        let old = level.real.as_ref().map(|real| Entry::read(real, name));
        let old = old.transpose().with_context(failed)?.flatten();

        let seed = self.read_layer(&level.seed, name).with_context(failed)?;
        let is_covered = level.is_covered || before.is_some() || seed.is_some();
        let sight = if is_covered { Sight::Covered } else { Sight::Refreshed };
        // A copy shows all of a grant, even on a file system of which it shows nothing else.
        let is_shown = level.is_on_other_mount
            && (self.layout.write.iter().any(|grant| grant == path)
                || old.is_none() && self.places.leads_to_grant(path));
        let around = level.real.as_ref().filter(|_| is_shown).map(Stat::of).transpose()?;
        let mount = around.map_or(level.mount, |around| around.volume.mount);
        let mut change = Change {
            path: path.into(),
            layer: self.layer,
            is_contested: old.as_ref().is_some_and(|old| {
                self.history.is_changed_by_others(&old.stat, self.layout.began, sight)
            }),
            is_on_other_mount: level.is_on_other_mount && !is_shown
                || old.as_ref().is_some_and(|old| old.stat.volume.mount != mount),
            is_same: is_applied,
            old,
            new,
        };
        if !is_dir(&change.old) && !is_dir(&change.new) {
            let seed = seed.filter(|_| before.is_none());
            return self.visit_file(level, name, change, seed).with_context(failed);
        }

        let is_merged = is_dir(&change.old) && is_dir(&change.new);
        let is_new = |new: &Entry| !before.is_some_and(|before| is_same_file(before, new));
        let hides_real = change.new.as_ref().is_some_and(|new| new.is_opaque && is_new(new));
        let open = |dir: &Option<Dir>, entry: &Option<Entry>| {
            let dir = dir.as_ref().filter(|_| is_dir(entry));
            dir.map(|dir| dir.dir(name)).transpose().with_context(failed)
        };
        let inner = Level {
            path,
            upper: open(&level.upper, &change.new)?,
            real: open(&level.real, &change.old)?,
            seed: open(&level.seed, &seed)?,
            is_opaque: level.is_opaque || hides_real || !is_dir(&change.new),
            is_swapped: !is_merged && !is_applied,
            is_covered: level.is_covered || before.into_iter().chain(&seed).any(hides_entries),
            is_on_other_mount: change.is_on_other_mount,
            mount,
        };
        let is_as_seeded = before.is_none()
            && !inner.is_opaque
            && seed.as_ref().zip(change.new.as_ref()).is_some_and(|(a, b)| a.node == b.node);
        if let (Some(old), Some(new), true) = (&change.old, &mut change.new, is_merged) {
            // The sandbox made this directory, perhaps without some of the real one's attributes.
            if let Some(seed) = seed.as_ref().filter(|_| name == "." || new.is_copied_up) {
                for (name, value) in &old.node.xattrs {
                    if !seed.node.xattrs.contains_key(name) {
                        new.node.xattrs.entry(name.clone()).or_insert(value.clone());
                    }
                }
            }
            change.is_same |=
                old.node == new.node || is_as_seeded || self.places.of(path) == Place::Scratch;
            change.is_contested |= may_revert_others(before, old, new)
                && self.history.is_touched_by_others(&old.stat, self.layout.began, sight);
        } else if let (None, Some(new)) = (&change.old, &change.new) {
            // A directory that was copied up cannot be renamed, so someone else removed this one.
            change.is_contested = new.is_copied_up && seed.is_none();
        }

        // What is inside a hidden directory is not even listed.
        let is_refused = self.places.of(path) == Place::Hidden
            && !(is_as_seeded || is_applied || self.places.leads_to_grant(path));
        change.is_same &= !is_refused;
        // A workspace's one layer lies over every file system but those that count as scratch.
        let is_in_workspace = self.is_lenient && self.places.of(path) != Place::Scratch;
        let is_unseen = change.is_on_other_mount && inner.upper.is_none() && !is_in_workspace;
        let only_holds_others = is_as_seeded && change.old.is_none();
        let count = self.scan.changes.len();
        if !change.is_same {
            self.scan.changes.push(change);
        }
        if !is_refused && !is_unseen {
            self.visit_entries(&inner)?;
        }
        if only_holds_others && self.scan.changes.len() == count + 1 {
            self.scan.changes.pop();
        }
        Ok(())
    }

    /// For a path at which neither tree has a directory.
    fn visit_file(
        &mut self,
        level: &Level<'_>,
        name: &OsStr,
        mut change: Change,
        seed: Option<Entry>,
    ) -> io::Result<()> {
        let is_granted = self.places.of(&change.path) == Place::Granted;
        // Where a service has written to its log meanwhile, the service's lines are the ones to keep.
        let is_dropped = self.places.is_log_or_cache(&change.path)
            && (!is_granted || change.is_contested)
            && self.places.of(&change.path) != Place::Hidden
            && !(level.is_swapped && change.old.is_some());
        if is_dropped || change.old.is_none() && change.new.is_none() {
            return Ok(());
        }
        if let Some(new) = &change.new {
            let equals = |other: &Option<Entry>, dir: &Option<Dir>| -> io::Result<bool> {
                let (Some(other), Some(dir), Some(upper)) = (other, dir, &level.upper) else {
                    return Ok(false);
                };
                let digest = |dir: &Dir| content::digest(&dir.file(name)?);
                Ok(other.node == new.node
                    && (!new.node.is_file() || digest(dir)? == digest(upper)?))
            };
            // Comparing with a file that the run could not read would tell it of a right guess.
            let was_readable = match self.places.of(&change.path) {
                Place::Granted => true,
                Place::Hidden | Place::StandIn => false,
                Place::Outside | Place::Scratch => {
                    new.is_copied_up || change.old.iter().any(|old| old.node.mode & 0o004 != 0)
                }
            };
            let is_as_seeded = equals(&seed, &level.seed)?;
            change.is_same = is_as_seeded || was_readable && equals(&change.old, &level.real)?;
            if let Some(old) = change.old.as_ref().filter(|old| old.stat.links > 1 && is_granted) {
                // A file that was only opened keeps its time. A new one parts from the old links.
                change.is_same &= is_as_seeded || old.stat.modified == new.stat.modified;
            }
            if change.is_same && (new.stat.links == 1 || !is_granted) {
                return Ok(());
            }
            if let (None, None, Some(real)) = (&change.old, &seed, &level.real)
                && new.is_copied_up
                && new.stat.links == 1
                && self.history.applied.is_empty()
                && Stat::of(real)?.modified > time(self.layout.began)
            {
                self.orphans.push(self.scan.changes.len());
            }
        }
        self.scan.changes.push(change);
        Ok(())
    }

    fn read_layer(&self, dir: &Option<Dir>, name: &OsStr) -> io::Result<Option<Entry>> {
        dir.as_ref().map_or(Ok(None), |dir| Entry::read_shifted(dir, name, self.layout.ids))
    }

    fn count(&mut self, path: &Path) -> Result<()> {
        self.visited += 1;
        ensure!(
            self.visited <= PATH_LIMIT,
            "the run touched more than {PATH_LIMIT} paths; split the deployment"
        );
        ensure!(
            path.as_os_str().len() <= LENGTH_LIMIT && path.iter().count() <= DEPTH_LIMIT + 1,
            "{} is more than {DEPTH_LIMIT} levels deep or {LENGTH_LIMIT} bytes long; use a \
             shorter path",
            crate::text::clipped(&Shown(path).to_string(), 200)
        );
        Ok(())
    }

    /// A copied-up file with no original was renamed by the run, or its original was removed by
    /// someone else. It was not renamed if no other file has left its place.
    fn contest_orphans(&mut self) {
        let has_left = |change: &Change| change.old.as_ref().is_some_and(|old| old.node.is_file());
        if !self.scan.changes.iter().any(has_left) {
            self.orphans.iter().for_each(|index| self.scan.changes[*index].is_contested = true);
        }
    }

    /// The names of one file are applied together, unless all are as they were and linked already.
    fn keep_hard_links_together(&mut self) {
        let identity = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.stat.identity());
        // For each new file, the one old file that all of its names still are.
        let mut unchanged = HashMap::new();
        for change in &self.scan.changes {
            let old = identity(&change.old).filter(|_| change.is_same);
            let known = unchanged.entry(identity(&change.new)).or_insert(old);
            if *known != old {
                *known = None;
            }
        }
        self.scan.changes.retain(|change| unchanged[&identity(&change.new)].is_none());
    }
}

fn is_dir(entry: &Option<Entry>) -> bool {
    entry.as_ref().is_some_and(|entry| entry.node.is_dir())
}

/// Whether an entry of a layer keeps the run from seeing into the machine's directory at its path.
fn hides_entries(entry: &Entry) -> bool {
    entry.is_opaque || !entry.node.is_dir()
}

impl Change {
    /// Whether only a directory's owner, mode or extended attributes change.
    pub fn is_in_place(&self) -> bool {
        is_dir(&self.old) && is_dir(&self.new)
    }
}
