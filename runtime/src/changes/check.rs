//! Which changes may not become real, and what policy would allow them.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use super::dir::split;
use super::named::{NAMED_LIMIT, named};
use super::node::{Kind, Shown};
use super::places::{Place, Places};
use super::scan::Change;
use crate::policy::Grant;

/// Whether policy says `privileged_files = true`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PrivilegedFiles {
    Allowed,
    Refused,
}

impl PrivilegedFiles {
    pub fn of(grant: &Grant) -> Self {
        if grant.privileged_files { Self::Allowed } else { Self::Refused }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Outside,
    Hidden,
    StandIn,
    OtherMount,
    Device,
    LinkAtGrant,
    Privileged,
    Contested,
}

/// The changes that may not be applied, in order of reason and path.
#[derive(Debug, Default)]
pub struct Objections(pub Vec<Objection>);

#[derive(Debug)]
pub struct Objection {
    pub reason: Reason,
    pub path: PathBuf,
    /// Whether the path is a directory, before or after.
    pub is_dir: bool,
}

pub fn check<'a>(
    changes: impl IntoIterator<Item = &'a Change>,
    places: &Places<'_>,
    privileged: PrivilegedFiles,
) -> Result<(), Objections> {
    let mut found: Vec<Objection> = Vec::new();
    for change in changes {
        let Some(reason) = reason(change, places, privileged) else {
            continue;
        };
        // A directory speaks for what is in it.
        if !found
            .last()
            .is_some_and(|last| last.reason == reason && change.path.starts_with(&last.path))
        {
            let is_dir = change.old.iter().chain(&change.new).any(|entry| entry.node.is_dir());
            found.push(Objection { reason, path: change.path.clone(), is_dir });
        }
    }
    found.sort_by_key(|objection| objection.reason);
    if found.is_empty() { Ok(()) } else { Err(Objections(found)) }
}

fn reason(change: &Change, places: &Places<'_>, privileged: PrivilegedFiles) -> Option<Reason> {
    let (path, new) = (&change.path, change.new.as_ref().map(|new| &new.node));
    // The directories above a grant may be missing. They must give nobody else a way in.
    let is_way_to_grant = change.old.is_none()
        && places.leads_to_grant(path)
        && new.is_some_and(|new| {
            new.is_dir() && new.uid == 0 && new.mode & 0o022 == 0 && new.xattrs.is_empty()
        });
    let is_link = new.is_some_and(|new| matches!(new.kind, Kind::Link { .. }));
    match places.of(path) {
        Place::Hidden if !is_way_to_grant => return Some(Reason::Hidden),
        Place::StandIn => return Some(Reason::StandIn),
        Place::Outside | Place::Scratch if !is_way_to_grant => return Some(Reason::Outside),
        _ => {}
    }
    if is_link && places.leads_to_hidden(path) {
        Some(Reason::Hidden)
    } else if change.is_on_other_mount {
        Some(Reason::OtherMount)
    } else if new.is_some_and(|new| new.kind == Kind::Device) {
        Some(Reason::Device)
    } else if is_link && places.is_above_grant(path) {
        // The next run's grant would be wherever the link leads.
        Some(Reason::LinkAtGrant)
    } else if privileged == PrivilegedFiles::Refused && new.is_some_and(|new| new.is_privileged()) {
        Some(Reason::Privileged)
    } else {
        change.is_contested.then_some(Reason::Contested)
    }
}

impl Objections {
    pub fn paths(&self, reason: Reason) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(move |one| one.reason == reason).map(|one| one.path.as_path())
    }

    /// The paths that a `write` grant of their own would allow.
    pub fn grantable(&self) -> impl Iterator<Item = &Path> {
        self.paths(Reason::Outside).chain(self.paths(Reason::Hidden))
    }

    /// What to add to `write` so that nothing is outside it. A long list gives way to directories.
    pub fn missing_grants(&self) -> Vec<&Path> {
        let mut grants: BTreeSet<&Path> = self.paths(Reason::Outside).map(nameable).collect();
        loop {
            let mut last: Option<&Path> = None;
            grants.retain(|path| {
                let is_covered = last.is_some_and(|last| path.starts_with(last));
                if !is_covered {
                    last = Some(path);
                }
                !is_covered
            });
            if grants.len() <= NAMED_LIMIT {
                return grants.into_iter().collect();
            }
            let deepest = grants.iter().map(|path| path.iter().count()).max();
            let widen =
                |path| if Some(Path::iter(path).count()) == deepest { split(path).0 } else { path };
            grants = grants.into_iter().map(widen).collect();
        }
    }
}

/// The path, or the nearest directory above it, that can be written plainly in policy.
pub fn nameable(path: &Path) -> &Path {
    let is_plain = |path: &&Path| path.to_str().is_some_and(|it| crate::text::inert(it) == it);
    path.ancestors().find(is_plain).unwrap_or(path)
}

impl Reason {
    fn explanation(self) -> &'static str {
        match self {
            Self::Outside => "policy does not let the hook change these paths",
            Self::Hidden => {
                "these paths are hidden from the hook, or lead to hidden ones; only a `write` \
                 grant that names a hidden path lets it be made, replaced or removed"
            }
            Self::StandIn => {
                "the hook changed files that only stand in for the machine's; that takes \
                 exec = \"host\""
            }
            Self::OtherMount => {
                "the copy did not show what is mounted at these paths; name the mount point in \
                 `write`, or leave it alone"
            }
            Self::Device => "the hook made devices, which takes exec = \"host\"",
            Self::LinkAtGrant => {
                "the hook made symbolic links above a `write` grant, which would move the \
                 grant; grant only the directory that holds each link"
            }
            Self::Privileged => {
                "policy does not let the hook leave files that are setuid or setgid, or have \
                 capabilities"
            }
            Self::Contested => {
                "someone else changed these paths while the hook ran; deploy it again"
            }
        }
    }
}

impl Display for Objections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, group) in self.0.chunk_by(|a, b| a.reason == b.reason).enumerate() {
            write!(f, "{}{}:", if index > 0 { "\n" } else { "" }, group[0].reason.explanation())?;
            f.write_str(&named(group.iter().map(|Objection { path, is_dir, .. }| {
                let slash = if *is_dir && path.parent().is_some() { "/" } else { "" };
                format!("{}{slash}", Shown(path))
            })))?;
        }
        Ok(())
    }
}

impl std::error::Error for Objections {}
