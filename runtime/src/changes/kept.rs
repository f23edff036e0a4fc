//! Shows how a workspace differs from the machine.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::difference::{Content, Difference, Style};
use super::node::Shown;
use super::places::Places;
use super::preview::{TEXTS_LIMIT, compare_content};
use super::scan::scan_all;
use super::{IdMap, Layer, Layout};
use crate::capability::files::hidden_places;
use crate::paths::Paths;
use crate::text::clipped;

/// `tree` is an upper layer over all of `/`. The mount points in `unshown` are not looked at.
pub fn diff_kept(
    tree: &Path,
    ids: IdMap,
    unshown: &[PathBuf],
    paths: &Paths,
    style: Style,
    out: &mut dyn Write,
) -> Result<()> {
    let layout = Layout {
        layers: vec![Layer { covers: "/".into(), upper: tree.into(), seed: None }],
        ids,
        write: vec!["/".into()],
        hidden: Vec::new(),
        stand_ins: Vec::new(),
        scratch: unshown.to_vec(),
        // Nothing is to be applied, so no change of the machine's counts as a conflict.
        began: SystemTime::now() + Duration::from_secs(u32::MAX.into()),
    };
    let mut scan = scan_all(&layout, &Places::new(&layout, paths))?;
    scan.changes.sort_by(|one, other| one.path.cmp(&other.path));
    let (hidden, mut room) = (hidden_places(paths), TEXTS_LIMIT);
    for mut change in scan.changes {
        // The tenant's files there replace nothing that it could see.
        if hidden.iter().any(|place| change.path.starts_with(place)) {
            change.old = None;
        }
        let content = if change.old.is_some() && !is_open_to_all(&change.path) {
            Content::Hidden
        } else {
            compare_content(&change, &layout, &mut room)
                .with_context(|| format!("failed to show the change of {}", Shown(&change.path)))?
        };
        let [old, new] = [&change.old, &change.new].map(|one| one.as_ref().map(|it| &it.node));
        Difference { path: &change.path, old, new, content }.print(style, out)?;
    }
    for path in scan.unlisted {
        let path = clipped(&Shown(&path).to_string(), 200);
        writeln!(out, "not listed {path} (too deep, too long, or one of too many)")?;
    }
    Ok(())
}

/// The operator may hand a diff to the tenant, so it must not quote the machine's secrets.
fn is_open_to_all(path: &Path) -> bool {
    let allows = |path: &Path, bit| path.symlink_metadata().is_ok_and(|it| it.mode() & bit != 0);
    allows(path, 0o004) && path.ancestors().skip(1).all(|dir| allows(dir, 0o001))
}
