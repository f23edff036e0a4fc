//! A workspace as a plain directory, for machines that cannot mount an image.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, ensure};

use super::{RUN, wait_for};
use crate::confine::mounts::{self, Depth, Tree};
use crate::files;
use crate::text::clipped;

pub fn create(volume: &Path) -> Result<()> {
    files::create_dir(volume, 0o700)
}

/// A killed pass loses its lock at once, and its programs may go on writing for a moment.
pub fn await_unmount(volume: &Path) -> Result<()> {
    // An open file keeps only its own overlay, so each has to be asked after.
    let work_dirs = files::list(&volume.join(RUN).join("work"))?;
    let mut work_dirs = work_dirs.iter().filter(|dir| !dir.ends_with("trial"));
    work_dirs.try_for_each(|dir| wait_for(volume, || Ok(!is_used_by_an_overlay(dir)?)))
}

pub fn mount(volume: &Path) -> Result<Tree> {
    await_unmount(volume)?;
    let tree = Tree::of(&volume.canonicalize()?, Depth::OneFileSystem);
    tree.with_context(|| format!("failed to mount {}", volume.display()))
}

/// The tenant's directory must be locked.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    await_unmount(from)?;
    let mut command = Command::new("cp");
    command.args(["--archive", "--preserve=xattr", "--reflink=auto", "--"]).args([from, to]);
    let ran = command.stdin(Stdio::null()).output().context("failed to run cp")?;
    ensure!(ran.status.success(), clipped(String::from_utf8_lossy(&ran.stderr).trim(), 500));
    Ok(())
}

/// Only the kernel knows. It tells by refusing such a directory to an overlay with an index.
fn is_used_by_an_overlay(dir: &Path) -> Result<bool> {
    let trial = || -> io::Result<bool> {
        mounts::unshare_mounts()?;
        std::env::set_current_dir(dir.parent().unwrap_or(dir))?;
        ["trial/lower", "trial/work"].into_iter().try_for_each(fs::create_dir_all)?;
        let upper = Path::new(dir.file_name().unwrap_or_default()).display();
        let options = format!("lowerdir=trial/lower,upperdir={upper},workdir=trial/work,index=on");
        let mounted = mounts::mount(c"overlay", Path::new("trial/lower"), 0, &options);
        Ok(mounted.is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy))
    };
    let tried = thread::scope(|scope| scope.spawn(trial).join());
    tried.map_err(|_| anyhow!("a trial mount crashed"))?.context("failed to see if it is in use")
}
