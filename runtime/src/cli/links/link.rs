//! One link. What it replaces is kept beside it, and comes back when the link is removed.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::paths::Paths;
use crate::{files, say};

/// With a dot in its name, a file is neither a refresh part nor a hook nor a unit.
const KEPT: &str = "before-heatshield";
/// Linux follows no longer chain of links.
const MOST_HOPS: usize = 40;

pub fn write(paths: &Paths, link: &Path, target: &Path) -> Result<()> {
    let failed = || format!("failed to link {}", link.display());
    let is_ours = |old: PathBuf| old.file_name() == target.file_name();
    if link.symlink_metadata().is_ok() && !link.read_link().is_ok_and(is_ours) {
        keep(link).with_context(failed)?;
    }
    replace(paths, link, target).with_context(failed)?;
    say!("{}", link.display());
    Ok(())
}

/// Gives the file a second name, so that a crash finds it under at least one.
fn keep(file: &Path) -> Result<()> {
    let kept = file.with_added_extension(KEPT);
    let inode = |path: &Path| path.symlink_metadata().ok().map(|found| found.ino());
    match fs::hard_link(file, &kept) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && inode(file) != inode(&kept) => {
            bail!("{} holds what it replaced before; move that away", kept.display())
        }
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        _ => files::sync_parent(&kept)?,
    }
    say!("{} is kept as {}", file.display(), kept.display());
    Ok(())
}

fn replace(paths: &Paths, link: &Path, target: &Path) -> Result<()> {
    let link = path::absolute(link)?;
    let dir = link.parent().unwrap_or(&link);
    files::create_dir(dir, 0o755)?;
    let dir = dir.canonicalize()?;
    // Within an image that is being built, the link must hold wherever the image is mounted.
    let root = paths.root().canonicalize().ok().filter(|_| !paths.is_system());
    let within = |root: PathBuf| {
        let up: PathBuf = dir.strip_prefix(&root).ok()?.iter().map(|_| "..").collect();
        Some(up.join(target.strip_prefix(&root).ok()?))
    };
    let beside = target.strip_prefix(&dir).ok().map(PathBuf::from);
    let target = beside.or_else(|| root.and_then(within)).unwrap_or(target.into());
    // Renamed into place, so that a running agent never finds the name missing.
    let draft = tempfile::Builder::new().make_in(&dir, |draft| symlink(&target, draft))?;
    Ok(draft.persist(&link)?)
}

pub fn leads_to(link: &Path, target: &Path) -> bool {
    link.is_symlink()
        && link.canonicalize().is_ok_and(|real| target.canonicalize().is_ok_and(|it| it == real))
}

/// The link of ours that `link` leads through, if that has replaced a program. `link` is then the
/// Python agent's own way into its virtual environment.
pub fn swapped_behind(link: &Path) -> Option<PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let has_kept = |next: &PathBuf| next.with_added_extension(KEPT).symlink_metadata().is_ok();
    let chain = std::iter::successors(follow(&link.into()), follow).take(MOST_HOPS);
    chain.filter(|next| next.is_symlink()).find(has_kept)
}

/// Removes `link` if it leads to `target`, and says whether it did.
pub fn remove(link: &Path, target: &Path) -> Result<bool> {
    let kept = link.with_added_extension(KEPT);
    let is_ours = leads_to(link, target) && swapped_behind(link).is_none();
    let (shown, has_kept) = (link.display(), kept.symlink_metadata().is_ok());
    if has_kept && (is_ours || link.symlink_metadata().is_err()) {
        fs::rename(&kept, link).with_context(|| format!("failed to put {shown} back"))?;
        say!("{shown} is back");
    } else if has_kept {
        say!("{shown} has been replaced since, so {} stays beside it", kept.display());
    } else if is_ours {
        files::remove(link)?;
        say!("{shown} is removed");
    }
    Ok(is_ours)
}
