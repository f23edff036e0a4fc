//! The kernel's settings in /proc/sys and /sys. So that a host script's writes seem to work, a
//! setting is covered by a mount just before it is used. Those mounts are in the run's namespace.

use std::fs::{self, File, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{io, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Attempts, FileUse, Recorder, about};
use crate::confine::mounts::{self, Depth, PLAIN_FILES, Tree};
use crate::confine::trace::Call;

/// Many of the settings here can be written only in the machine's own network, or exist only there.
const OF_WHOLE_NETWORK: &str = "/proc/sys/net/core";

impl Recorder {
    pub(super) fn setting(&mut self, call: &Call, path: &Path, used: FileUse) {
        let name = match path.strip_prefix("/proc/sys") {
            Ok(name) => name.to_string_lossy().replace('/', "."),
            Err(_) if path.starts_with("/sys") => path.to_string_lossy().into(),
            Err(_) => return,
        };
        if used == FileUse::Written {
            self.unseen("sysctl", &name);
        }
        if self.attempts == Attempts::Fail {
            return;
        }
        // If a mount fails, so does the write, and the attempt is listed either way.
        if path.parent() == Some(Path::new(OF_WHOLE_NETWORK)) {
            if !std::mem::replace(&mut self.has_copied_settings, true) {
                let _ = copy_settings(call, Path::new(OF_WHOLE_NETWORK));
            }
        } else if used == FileUse::Written {
            let _ = in_namespaces_of(call, || discard_writes(path));
        }
    }
}

fn discard_writes(path: &Path) -> io::Result<()> {
    // One that is covered already is a device now, so mounts do not pile up.
    if path.symlink_metadata()?.is_file() {
        Tree::of(Path::new("/dev/null"), Depth::OneFileSystem)?.attach(path)?;
    }
    Ok(())
}

/// Covers a directory with plain files that hold the machine's values, where anyone may read those.
fn copy_settings(call: &Call, dir: &Path) -> io::Result<()> {
    let read = |entry: fs::DirEntry| {
        let is_public = entry.metadata().ok()?.mode() & 0o004 != 0;
        Some((entry.path(), if is_public { fs::read(entry.path()).ok()? } else { Vec::new() }))
    };
    let settings = Vec::from_iter(fs::read_dir(dir)?.flatten().filter_map(read));
    in_namespaces_of(call, || {
        mounts::open_exactly(dir)?;
        mounts::mount(c"tmpfs", dir, PLAIN_FILES, "mode=555,size=1m")?;
        settings.iter().try_for_each(|(path, value)| {
            fs::write(path, value)?;
            fs::set_permissions(path, Permissions::from_mode(0o666))
        })
    })
}

/// Which of the network's settings a path names depends on the network of whoever looks.
fn in_namespaces_of(call: &Call, work: impl FnOnce() -> io::Result<()> + Send) -> io::Result<()> {
    let (files, network) = (File::open(about(call, "ns/mnt"))?, File::open(about(call, "ns/net"))?);
    let inside = || {
        mounts::unshare_mounts()?;
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        move_into_link_name_space(files.as_fd(), Some(LinkNameSpaceType::Mount))?;
        work()
    };
    thread::scope(|scope| scope.spawn(inside).join()).map_err(|_| io::ErrorKind::Other)?
}
