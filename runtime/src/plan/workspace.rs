//! Where a plan keeps all that it writes, so that the machine and its root stay as they were.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use rustix::process::geteuid;

use crate::capability::files::hidden_places;
use crate::capability::http::Origins;
use crate::files;
use crate::paths::Paths;
use crate::policy::{Planning, Purpose, ViewKind};
use crate::sandbox::{
    PlansDir, ScratchDir, await_removals, copyable_scratch, observe_machine, resolved,
};

/// The agent's caches. A plan reads them, and keeps what they lack to itself.
const CACHES: [&str; 2] = ["compiled", "components"];

/// Dropping it removes all of that.
pub struct Workspace {
    dir: ScratchDir,
    _parent: PlansDir,
    /// The caller's, with the state directory moved here.
    pub paths: Paths,
    pub(super) real_paths: Paths,
    planning: Planning,
}

impl Workspace {
    /// An error if this machine cannot make a private copy.
    pub fn create(paths: &Paths, allow_http: Origins) -> Result<Self> {
        ensure!(
            geteuid().is_root(),
            "a plan needs a private copy, which only root can make; use sudo"
        );
        let (dir, parent) = ScratchDir::for_plan()?;
        let moved = paths.with_state_in(dir.path());
        observe_machine(&moved).view(ViewKind::RootCopy).map_err(|cause| {
            anyhow!(
                "a plan needs a private copy, and this machine cannot make one: {cause}; run it \
                 outside a container, on Linux 5.19 or later with ext4, XFS or Btrfs"
            )
        })?;
        CACHES.iter().try_for_each(|name| link_entries(&paths.state(name), &moved.state(name)))?;

        // A deployment could remove a link, and the next would find what that led to unhidden.
        let behind_links = |place: &PathBuf| Some(resolved(place)).filter(|real| real != place);
        let mut hidden = Vec::from_iter(hidden_places(paths).iter().filter_map(behind_links));
        hidden.push(parent.0.clone());
        let (purpose, scratch) = (Purpose::Predict, copyable_scratch());
        Ok(Self {
            dir,
            _parent: parent,
            paths: moved,
            real_paths: paths.clone(),
            planning: Planning { purpose, allow_http, scratch, hidden },
        })
    }

    pub(super) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(super) fn planning(&self, purpose: Purpose) -> Planning {
        Planning { purpose, ..self.planning.clone() }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        await_removals();
    }
}

/// The caches replace an entry by renaming over it, so nothing is written through these links.
fn link_entries(cache: &Path, ours: &Path) -> Result<()> {
    files::create_dir(ours, 0o700)?;
    for entry in files::list(cache).unwrap_or_default().into_iter().filter(|one| one.is_file()) {
        symlink(&entry, ours.join(entry.file_name().unwrap_or_default()))?;
    }
    Ok(())
}
