//! The calls that make mounts. They act on the calling thread's mount namespace, which
//! [`unshare_mounts`] separates from the machine's. `sandbox::view` decides what is mounted.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;
use std::sync::Mutex;

use libc::{AT_EMPTY_PATH, AT_RECURSIVE, c_long, c_ulong, syscall};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::namespaces::unshare;
use super::raw::checked;

pub const READ_ONLY: c_ulong = libc::MS_RDONLY;
/// No devices and no setuid programs.
pub const PLAIN_FILES: c_ulong = libc::MS_NODEV | libc::MS_NOSUID;

const CONTEXT_CLOEXEC: u32 = 1;
/// The commands of fsconfig(2).
const SET_FLAG: u32 = 0;
const SET_STRING: u32 = 1;
const CREATE: u32 = 6;
const RECONFIGURE: u32 = 7;

const NO_CHANGE: libc::mount_attr =
    libc::mount_attr { attr_set: 0, attr_clr: 0, propagation: 0, userns_fd: 0 };

/// A mount that is not attached anywhere yet.
pub struct Tree(OwnedFd);

/// A file system that is being set up, and is not mounted yet.
pub struct FileSystem(OwnedFd);

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    OneFileSystem,
    WithSubmounts,
}

/// Whether an overlay has an upper layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    Writable,
}

/// Gives the calling thread its own mounts, working directory and umask.
pub fn unshare_mounts() -> io::Result<()> {
    unshare(libc::CLONE_NEWNS)?;
    // Without this, our mounts would also appear on the machine.
    let private = libc::mount_attr { propagation: libc::MS_PRIVATE, ..NO_CHANGE };
    change(open_exactly(Path::new("/"))?.as_fd(), private)
}

/// Opens a path that leads through no link, so that nobody can redirect it after it was checked.
pub fn open_exactly(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

impl Tree {
    pub fn of(path: &Path, depth: Depth) -> io::Result<Self> {
        let below = if depth == Depth::WithSubmounts { AT_RECURSIVE } else { 0 };
        let flags =
            libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | (AT_EMPTY_PATH | below) as u32;
        let source = open_exactly(path)?;
        // SAFETY: the path is a C string that outlives the call.
        owned(unsafe { syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags) })
            .map(Self)
    }

    pub fn read_only(self) -> io::Result<Self> {
        change(
            self.0.as_fd(),
            libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, ..NO_CHANGE },
        )?;
        Ok(self)
    }

    /// Lifts `noexec`, if this process may. In a container it may not.
    pub fn executable(self) -> Self {
        let lifted = libc::mount_attr { attr_clr: libc::MOUNT_ATTR_NOEXEC, ..NO_CHANGE };
        let _ = change(self.0.as_fd(), lifted);
        self
    }

    /// Makes each file belong, inside that user namespace, to the id that owns it on the machine.
    pub fn idmapped(self, user_namespace: BorrowedFd<'_>) -> io::Result<Self> {
        let (attr_set, userns_fd) = (libc::MOUNT_ATTR_IDMAP, user_namespace.as_raw_fd() as u64);
        change(self.0.as_fd(), libc::mount_attr { attr_set, userns_fd, ..NO_CHANGE })?;
        Ok(self)
    }

    pub fn attach(&self, target: &Path) -> io::Result<()> {
        let (target, empty) = (open_exactly(target)?, c"".as_ptr());
        let (from, to) = (self.0.as_raw_fd(), target.as_raw_fd());
        let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
        // SAFETY: both paths are C strings that outlive the call.
        checked(unsafe { syscall(libc::SYS_move_mount, from, empty, to, empty, flags) }).map(drop)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl FileSystem {
    pub fn new(kind: &CStr) -> io::Result<Self> {
        // SAFETY: `kind` is a C string that outlives the call.
        owned(unsafe { syscall(libc::SYS_fsopen, kind.as_ptr(), CONTEXT_CLOEXEC) }).map(Self)
    }

    /// Without a value, `key` is a flag.
    pub fn set(&self, key: &CStr, value: Option<&CStr>) -> io::Result<()> {
        self.configure(if value.is_some() { SET_STRING } else { SET_FLAG }, Some(key), value)
    }

    /// The mount has no devices and no setuid programs.
    pub fn mount(self) -> io::Result<Tree> {
        self.configure(CREATE, None, None)?;
        let (context, plain) =
            (self.0.as_raw_fd(), libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_NOSUID);
        // SAFETY: the call takes no pointer.
        owned(unsafe { syscall(libc::SYS_fsmount, context, CONTEXT_CLOEXEC, plain) }).map(Tree)
    }

    fn configure(&self, command: u32, key: Option<&CStr>, value: Option<&CStr>) -> io::Result<()> {
        let (context, [key, value]) =
            (self.0.as_raw_fd(), [key, value].map(|text| text.map_or(null(), CStr::as_ptr)));
        // SAFETY: `key` and `value` are null, or C strings that outlive the call.
        checked(unsafe { syscall(libc::SYS_fsconfig, context, command, key, value, 0) }).map(drop)
    }
}

fn change(tree: BorrowedFd<'_>, change: libc::mount_attr) -> io::Result<()> {
    let (tree, flags, size) =
        (tree.as_raw_fd(), AT_EMPTY_PATH | AT_RECURSIVE, size_of_val(&change));
    // SAFETY: the path is a C string, and `change` has the size that is given. Both outlive the call.
    let changed = unsafe {
        syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &raw const change, size)
    };
    checked(changed).map(drop)
}

/// Mounts a new file system of this `kind`.
pub fn mount(kind: &CStr, target: &Path, flags: c_ulong, options: &str) -> io::Result<()> {
    let (target, options) = (CString::new(target.as_os_str().as_bytes())?, CString::new(options)?);
    let (kind, data) = (kind.as_ptr(), options.as_ptr().cast());
    // SAFETY: all four pointers are C strings that outlive the call.
    checked(unsafe { libc::mount(kind, target.as_ptr(), kind, flags, data) }.into()).map(drop)
}

/// Calls `mount` with the file permissions of the user and group `id`. An overlay reads its layers
/// with the permissions of whoever mounted it, so nobody can read more through it than `id` can.
///
/// The calling thread loses its supplementary groups for good.
pub fn with_file_permissions_of(id: u32, mount: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let switch = |uid: u32, gid: u32| {
        // SAFETY: these calls take no pointer, and change only this thread. They report no error
        // but return the previous id, so a second call tells whether the first one worked.
        let now = unsafe {
            libc::setfsgid(gid);
            libc::setfsuid(uid);
            (libc::setfsuid(uid) as u32, libc::setfsgid(gid) as u32)
        };
        if now == (uid, gid) { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EPERM)) }
    };
    // Otherwise one thread could find the process as another has left it for the moment, and keep it so.
    static SWITCHING: Mutex<()> = Mutex::new(());
    let _alone = SWITCHING.lock();
    let (capabilities, dumpable) = (thread::capabilities(None)?, process::dumpable_behavior()?);
    thread::set_thread_groups(&[])?;
    switch(id, id)?;
    let only_mounting = CapabilitySets { effective: CapabilitySet::SYS_ADMIN, ..capabilities };
    let mounted = thread::set_capabilities(None, only_mounting).map_err(Into::into);
    let mounted = mounted.and_then(|()| mount());
    switch(process::geteuid().as_raw(), process::getegid().as_raw())?;
    thread::set_capabilities(None, capabilities)?;
    // A change of ids in one thread closes the whole process's /proc to its own helpers.
    if dumpable == DumpableBehavior::Dumpable {
        process::set_dumpable_behavior(dumpable)?;
    }
    mounted
}

/// Makes an overlay forget the names that it has looked up and that no process is using.
pub fn remount(overlay: BorrowedFd<'_>, access: Access) -> io::Result<()> {
    const PICK_CLOEXEC_EMPTY_PATH: u32 = 1 | 8;
    let (overlay, flags) = (overlay.as_raw_fd(), PICK_CLOEXEC_EMPTY_PATH);
    // SAFETY: the path is a C string that outlives the call.
    let context = owned(unsafe { syscall(libc::SYS_fspick, overlay, c"".as_ptr(), flags) })?;
    let context = FileSystem(context);
    if access == Access::ReadOnly {
        context.set(c"ro", None)?;
    }
    context.configure(RECONFIGURE, None, None)
}

/// Makes the working directory the root of this mount namespace, and removes all other mounts.
pub fn pivot_to_working_dir() -> io::Result<()> {
    // This leaves the old root mounted on top of the new one.
    process::pivot_root(".", ".")?;
    // SAFETY: the path is a C string that outlives the call.
    checked(unsafe { libc::umount2(c".".as_ptr(), libc::MNT_DETACH) }.into())?;
    std::env::set_current_dir("/")
}

fn owned(returned: c_long) -> io::Result<OwnedFd> {
    // SAFETY: the caller's system call has just made this descriptor, so nothing else owns it.
    checked(returned).map(|new| unsafe { OwnedFd::from_raw_fd(new as i32) })
}
