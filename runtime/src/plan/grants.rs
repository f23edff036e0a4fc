//! From the paths that runs touched to a short list of grants. It goes by their text alone, and
//! never gives `/`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::changes::nameable;

/// Their tools rename files from one directory of these to another, which fails between grants.
#[rustfmt::skip]
const DATABASES: &[&str] = &[
    "/usr/lib/sysimage", "/var/cache/apt", "/var/cache/debconf", "/var/cache/dnf", "/var/lib/apt",
    "/var/lib/dnf", "/var/lib/dpkg", "/var/lib/rpm",
];
/// Each has a backup with `-` at its end, which changes or not depending on what came before.
const ACCOUNTS: [&str; 6] =
    ["/etc/group", "/etc/gshadow", "/etc/passwd", "/etc/shadow", "/etc/subgid", "/etc/subuid"];

/// With more grants than this in one directory, that directory is granted, unless it is just
/// below `/`. Nobody would read a longer list.
const PER_DIRECTORY: usize = 12;
const IN_ALL: usize = 100;

/// The grant that covers a path, if one short of `/` can. A name with the date in it will be
/// another next time, so it gives way to its directory.
pub fn grant_for(path: &Path, year: &str) -> Option<PathBuf> {
    let database = DATABASES.iter().map(Path::new).find(|database| path.starts_with(database));
    let path = database.unwrap_or_else(|| nameable(path));
    let is_dated = |path: &&Path| path.file_name().is_some_and(|name| has_date(name, year));
    let dated = path.ancestors().filter(is_dated).last();
    let grant = dated.and_then(Path::parent).filter(|dir| depth(dir) > 0).unwrap_or(path);
    (depth(grant) > 0).then(|| grant.into())
}

fn has_date(name: &std::ffi::OsStr, year: &str) -> bool {
    let numbers = name.as_encoded_bytes().split(|byte| !byte.is_ascii_digit());
    let is_date = |number: &str| match number.len() {
        4 | 8 | 12 | 14 => number.starts_with(year),
        // These are the seconds since 1970.
        10 => number.parse().is_ok_and(|time: u64| (1970 + time / 31_556_952).to_string() == year),
        _ => false,
    };
    numbers.flat_map(str::from_utf8).any(is_date)
}

pub fn with_backups(mut grants: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    for file in ACCOUNTS {
        if grants.contains(Path::new(file)) {
            grants.insert(format!("{file}-").into());
        }
    }
    grants
}

/// Each grant's directory in its place.
pub fn widened(grants: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let widen = |grant: &PathBuf| above(grant, depth(grant).max(2) - 1).to_owned();
    grants.iter().map(widen).collect()
}

/// A list that covers the same paths, and few others.
pub fn shortened(grants: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut grants = outermost(grants.iter().map(PathBuf::as_path));
    let deepest = grants.iter().map(|grant| depth(grant)).max().unwrap_or(0);
    for level in (2..deepest).rev() {
        let entries = grants.iter().copied().filter(|grant| depth(grant) == level + 1);
        let crowded = holders(entries, level).filter(|(_, held)| *held > PER_DIRECTORY);
        grants = outermost(grants.iter().copied().chain(crowded.map(|(dir, _)| dir)));
    }
    for level in (1..deepest).rev() {
        let mut excess = grants.len().saturating_sub(IN_ALL);
        let below = grants.iter().copied().filter(|grant| depth(grant) > level);
        let chosen = holders(below, level).take_while(|(_, held)| {
            let helps = excess > 0 && *held > 1;
            excess = excess.saturating_sub(held - 1);
            helps
        });
        grants = outermost(grants.iter().copied().chain(chosen.map(|(dir, _)| dir)));
    }
    grants.into_iter().map(PathBuf::from).collect()
}

/// The directories at this depth, each with how many of the grants it holds. The fullest come first.
fn holders<'a>(
    grants: impl Iterator<Item = &'a Path>,
    level: usize,
) -> impl Iterator<Item = (&'a Path, usize)> {
    let mut held: BTreeMap<&Path, usize> = BTreeMap::new();
    grants.for_each(|grant| *held.entry(above(grant, level)).or_default() += 1);
    let mut held = Vec::from_iter(held);
    held.sort_by_key(|(_, count)| Reverse(*count));
    held.into_iter()
}

fn outermost<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<&'a Path> {
    let mut paths = Vec::from_iter(paths);
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

fn depth(path: &Path) -> usize {
    path.ancestors().count() - 1
}

fn above(path: &Path, level: usize) -> &Path {
    path.ancestors().nth(depth(path).saturating_sub(level)).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> BTreeSet<PathBuf> {
        paths.into_iter().map(Into::into).collect()
    }

    #[test]
    fn a_grant_is_the_path_unless_that_would_not_work_again() {
        for (path, grant) in [
            ("/etc/hosts", Some("/etc/hosts")),
            ("/var/lib/dpkg/info/a.list", Some("/var/lib/dpkg")),
            ("/etc/ssh/sshd_config.2031-01-02", Some("/etc/ssh")),
            ("/srv/releases/1940000000/app", Some("/srv/releases")),
            ("/etc/app/a\x1b[2J", Some("/etc/app")),
            ("/srv/v20310/id-1234567890", Some("/srv/v20310/id-1234567890")),
            ("/a\nb", None),
            ("/", None),
        ] {
            assert_eq!(grant_for(path.as_ref(), "2031"), grant.map(PathBuf::from), "{path:?}");
        }
    }

    #[test]
    fn a_long_list_gives_way_to_directories_but_never_to_the_root() {
        let few = set(["/etc/a", "/etc/a/b", "/opt/c/d"]);
        assert_eq!(shortened(&few), set(["/etc/a", "/opt/c/d"]));
        let crowded = (0..13).map(|n| format!("/usr/bin/{n}")).chain(["/usr/lib/x".into()]);
        assert_eq!(shortened(&set(crowded)), set(["/usr/bin", "/usr/lib/x"]));
        let spread = (0..200).map(|n| format!("/usr/share/{n}/file"));
        let spread = set(spread.chain(["/var/lib/a".into(), "/var/lib/b".into()]));
        assert_eq!(shortened(&spread), set(["/usr/share", "/var/lib/a", "/var/lib/b"]));
        let at_top = set((0..200).map(|n| format!("/{n}")));
        assert_eq!(shortened(&at_top), at_top);
        assert_eq!(widened(&set(["/etc", "/opt/a/b"])), set(["/etc", "/opt/a"]));
    }
}
