//! What differs between two roots. It uses none of heatshield's code, since it is the judge of that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Each path, with `added`, `modified` or `removed`.
pub type Changes = BTreeSet<(String, String)>;

/// What the manual calls scratch, heatshield's own places, and that of `guest.sh`.
const LEFT_OUT: [&str; 8] = [
    "/tmp",
    "/var/tmp",
    "/run",
    "/dev",
    "/etc/heatshield",
    "/var/lib/heatshield",
    "/var/lib/heat-config",
    "/.relay",
];

/// `after` was a copy of `before` at the time `since`. Times alone are no change.
pub fn compare(before: &Path, after: &Path, since: SystemTime) -> Changes {
    let (old, new) = (walk(before), walk(after));
    let inside = |root: &Path, path: &Path| root.join(path.strip_prefix("/").unwrap());
    let differs = |path: &Path, old: &Metadata, new: &Metadata| {
        let touched =
            SystemTime::UNIX_EPOCH + Duration::new(new.ctime() as u64, new.ctime_nsec() as u32);
        // A file that moved with its directory was not touched itself.
        let may_differ = touched >= since || old.modified().ok() != new.modified().ok();
        let [one, other] = [before, after].map(|root| inside(root, path));
        (old.mode(), old.uid(), old.gid()) != (new.mode(), new.uid(), new.gid())
            || new.is_symlink() && fs::read_link(&one).unwrap() != fs::read_link(&other).unwrap()
            || new.is_file() && may_differ && fs::read(one).unwrap() != fs::read(other).unwrap()
    };
    let paths = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let changes = paths.into_iter().filter_map(|path| {
        let (kind, found) = match (old.get(path), new.get(path)) {
            (Some(old), Some(new)) if !is_scratch(path, new) && differs(path, old, new) => {
                ("modified", new)
            }
            (Some(old), None) => ("removed", old),
            (None, Some(new)) => ("added", new),
            _ => return None,
        };
        (!is_scratch(path, found)).then(|| (path.to_str().unwrap().into(), kind.into()))
    });
    changes.collect()
}

/// Files of caches and logs are scratch too, but not their directories, nor debconf's database.
fn is_scratch(path: &Path, found: &Metadata) -> bool {
    (path.starts_with("/var/cache") || path.starts_with("/var/log"))
        && !path.starts_with("/var/cache/debconf")
        && !found.is_dir()
}

fn walk(root: &Path) -> BTreeMap<PathBuf, Metadata> {
    let (mut found, mut dirs) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(dir) = dirs.pop() {
        for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
            let path = Path::new("/").join(entry.path().strip_prefix(root).unwrap());
            // The machine is running, so a file of its journal may be gone by now.
            let Ok(metadata) = entry.metadata() else { continue };
            if !LEFT_OUT.contains(&path.to_str().unwrap()) {
                dirs.extend(metadata.is_dir().then(|| entry.path()));
                found.insert(path, metadata);
            }
        }
    }
    found
}
