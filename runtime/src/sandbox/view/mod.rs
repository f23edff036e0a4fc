//! A run's private view of the machine, and the private copy, which is a view that takes writes.
//!
//! Each file system, and each granted directory of a copy, is a stack of layers:
//!
//! ```text
//! upper    what the run wrote; on disk, only in a copy, and with "keep" in its workspace
//! seed     masks, stand-ins, mount points and copies of granted files; in memory
//! earlier  only in a plan: what its earlier deployments changed
//! filter   an overlay that reads the machine as `nobody` does; not under a grant, nor under
//!          the system trees of a view that is no copy
//! machine  read-only, and idmapped for root of a copy
//! ```
//!
//! Nothing is walked, so making a view costs the same on any machine. [`plan`] decides what shows
//! where, [`places`] fills the seeds, [`stack`] mounts the layers, and the run's init process moves in.

mod build;
mod earlier;
mod kept;
mod log_sink;
mod mount_table;
mod own_dirs;
mod places;
mod plan;
mod seed;
mod stack;
mod stand_ins;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;
use std::{fs, mem};

use anyhow::{Context, Result, anyhow};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};

pub use earlier::Earlier;
pub use kept::unshown_mounts;
use log_sink::LogSink;
pub(super) use own_dirs::CONFIG;
pub use plan::{Plan, TEMPORARY, resolved};
pub(super) use seed::COPY_LIMIT;

use crate::changes::{IdMap, Layout};
use crate::confine::mounts::{self, Access, PLAIN_FILES, READ_ONLY};
use crate::confine::{self, namespaces, path_of};
use crate::policy::ViewKind;
use crate::sandbox::scratch::ScratchDir;
use crate::workspace::{COPY_IDS, Workspace};

/// Views that are being taken down.
static REMOVALS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// Dropping it removes its mounts and directories in the background. See [`await_removals`].
pub struct View {
    layout: Option<Layout>,
    entry: Entry,
    /// `None` only while it is dropped.
    parts: Option<Parts>,
}

/// The fields are dropped in order, so nothing is mounted when the directory is removed.
struct Parts {
    root: OwnedFd,
    /// Each filter comes after the overlay that reads through it.
    overlays: Vec<(OwnedFd, Access)>,
    services: Option<UnixListener>,
    log: Option<LogSink>,
    /// The file system of the seeds, which the layout names by this descriptor.
    scaffold: OwnedFd,
    namespace: OwnedFd,
    /// Only root of a copy has one.
    _user_namespace: Option<OwnedFd>,
    store: Store,
}

/// What holds a view's upper layers and its scratch directories.
pub enum Store {
    /// For a trial.
    Memory,
    /// An empty directory on disk.
    Scratch(ScratchDir),
    Kept(Box<Workspace>),
}

/// The ways by which root's other processes reach a view, while the pass holds it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Entry {
    pub root: PathBuf,
    pub user_namespace: Option<PathBuf>,
    /// The machine's uid for root of that namespace.
    pub root_uid: Option<u32>,
    mount_namespace: PathBuf,
}

impl View {
    pub fn create(mut plan: Plan, mut store: Store) -> Result<Self> {
        let began = SystemTime::now();
        if let Store::Kept(workspace) = &mut store {
            kept::begin(workspace, &mut plan)?;
        }
        let (plan, has_root) = (&plan, plan.kind == ViewKind::RootCopy);
        // The kernel counts tasks for each user namespace, so runs that overlap must not share one.
        let own = has_root.then(|| new_user_namespace(plan.ids())).transpose()?;
        let user_namespace = own.as_ref();
        // The thread's mounts, umask and groups go with it.
        let build = || build::build(plan, store, user_namespace.map(AsFd::as_fd));
        let built = thread::scope(|scope| scope.spawn(build).join());
        let mut built = built.map_err(|_| anyhow!("making its mounts crashed"))??;
        built.parts.log.as_ref().map(LogSink::drain).transpose()?;

        let entry = Entry {
            root: path_of(&built.parts.root),
            user_namespace: user_namespace.map(path_of),
            root_uid: has_root.then_some(plan.ids().base),
            mount_namespace: path_of(&built.parts.namespace),
        };
        built.parts._user_namespace = own;
        let layout = plan.is_copy().then(|| Layout {
            layers: built.layers,
            ids: plan.ids(),
            write: plan.write.clone(),
            hidden: [plan.hidden.clone(), built.left_out].concat(),
            stand_ins: built.stand_ins,
            scratch: plan.scratch.clone(),
            began,
        });
        Ok(Self { layout, entry, parts: Some(built.parts) })
    }

    /// `None` unless this is a copy.
    pub fn layout(&self) -> Option<&Layout> {
        self.layout.as_ref()
    }

    pub(super) fn entry(&self) -> &Entry {
        &self.entry
    }

    fn parts(&self) -> &Parts {
        self.parts.as_ref().expect("a view has its parts until it is dropped")
    }

    /// Opens a path as the run sees it.
    pub(super) fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        confine::open_in_root(&self.parts().root, path)
    }

    pub(super) fn metadata(&self, path: &Path) -> io::Result<fs::Metadata> {
        fs::File::from(self.open(path)?).metadata()
    }

    /// Where all that the run writes is kept, but for direct writes to its grants.
    pub(super) fn dir(&self) -> Option<&Path> {
        match &self.parts().store {
            Store::Scratch(dir) => Some(dir.path()),
            Store::Memory | Store::Kept(_) => None,
        }
    }

    pub fn workspace(&self) -> Option<&Workspace> {
        match &self.parts().store {
            Store::Kept(workspace) => Some(workspace),
            Store::Memory | Store::Scratch(_) => None,
        }
    }

    /// Moves the config dir out, so that it outlasts the view.
    pub fn keep_config_dir(&self, at: &Path) -> io::Result<()> {
        self.dir().map_or(Ok(()), |dir| fs::rename(dir.join(own_dirs::CONFIG), at))
    }

    pub(super) fn service_listener(&self) -> Option<&UnixListener> {
        self.parts().services.as_ref()
    }

    /// Shows the machine's files as they are now, but for those that the run holds open or wrote.
    pub(super) fn refresh(&self) -> Result<()> {
        let remount =
            |(overlay, access): &(OwnedFd, Access)| mounts::remount(overlay.as_fd(), *access);
        self.parts().overlays.iter().try_for_each(remount).context("failed to refresh the copy")
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // Unmounting waits for the kernel, and Heat's answer should not wait for that.
        let parts = self.parts.take();
        let removal = thread::Builder::new().spawn(move || drop(parts));
        if let Ok(mut removals) = REMOVALS.lock() {
            removals.retain(|one| !one.is_finished());
            removals.extend(removal);
        }
    }
}

/// Returns when all dropped views are gone. A process calls this before it exits.
pub fn await_removals() {
    let removals = REMOVALS.lock().map(|mut all| mem::take(&mut *all)).unwrap_or_default();
    removals.into_iter().for_each(|removal| _ = removal.join());
}

/// Those of the scratch directories that root of a copy can be shown. A tmpfs cannot before Linux 6.3.
pub fn copyable_scratch() -> Vec<PathBuf> {
    let all = ["/run"].into_iter().chain(TEMPORARY).map(PathBuf::from);
    all.filter(|dir| can_be_mapped(dir)).collect()
}

fn can_be_mapped(dir: &Path) -> bool {
    let (tree, users) =
        (mounts::Tree::of(dir, mounts::Depth::OneFileSystem), new_user_namespace(COPY_IDS));
    users.is_ok_and(|users| tree.and_then(|tree| tree.idmapped(users.as_fd())).is_ok())
}

fn new_user_namespace(ids: IdMap) -> Result<OwnedFd> {
    namespaces::new_user_namespace(ids.base, ids.count).context("failed to make a user namespace")
}

impl Entry {
    /// Makes the view this process's root. It must be the first of its process namespace, and must
    /// hold no directory of the machine open, since its programs could start in one through /proc.
    pub(super) fn move_in(&self) -> Result<()> {
        let (root, namespace) =
            (fs::File::open(&self.root)?, fs::File::open(&self.mount_namespace)?);
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))
            .context("failed to enter its mount namespace, which takes CAP_SYS_CHROOT")?;
        rustix::process::fchdir(root)?;
        namespaces::unshare_host_name()?;
        // Root of a copy must see the processes of its other users.
        let processes = if self.user_namespace.is_some() { "" } else { "hidepid=2" };
        let flags = PLAIN_FILES | libc::MS_NOEXEC;
        mounts::mount(c"proc", Path::new("proc"), flags, processes)
            .context("failed to mount /proc")?;
        mounts::mount(c"sysfs", Path::new("sys"), flags | READ_ONLY, "")
            .context("failed to mount /sys")?;
        mounts::pivot_to_working_dir().context("failed to change the root")
    }
}
