//! Calls that name a file. Some of those files are the kernel's settings, or devices.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Attempts, FileUse, Recorder, about, descriptor, text_at};
use crate::confine::mounts::{self, Depth, Tree};
use crate::confine::trace::Call;
use crate::confine::traced::{FILE_CALLS, Usage};
use crate::paths::normalized;

/// What a copy has in /dev, and the machine's log, which nothing depends on.
#[rustfmt::skip]
const HARMLESS_DEVICES: &[&str] = &[
    "null", "zero", "full", "random", "urandom", "tty", "fd", "stdin", "stdout", "stderr", "ptmx",
    "pts", "shm", "log",
];
/// These make no call if the module is loaded already, but would on another machine.
const MODULE_TOOLS: [&str; 3] = ["modprobe", "insmod", "rmmod"];
/// A copy has stand-ins for the secrets that these read, so they need no grant.
const LOGIN_TOOLS: [&str; 4] = ["su", "sudo", "runuser", "unix_chkpwd"];
const ARGUMENTS_SHOWN: u64 = 8;

impl Recorder {
    pub(super) fn file_call(&mut self, call: &Call) -> Option<()> {
        if call.number == libc::SYS_getdents64 {
            let dir = fs::read_link(descriptor(call)).ok()?;
            self.ordinary_file(call, dir, FileUse::Listed);
            return Some(());
        }
        let (_, index, usage) = FILE_CALLS.iter().find(|(number, ..)| *number == call.number)?;
        let path = path_in(call, *index)?;
        let used = match usage {
            Usage::Look => FileUse::Looked,
            Usage::Content | Usage::Execute => FileUse::Read,
            Usage::Open(flags) => use_of(call.arguments[*flags] as i32),
        };
        if *usage == Usage::Execute && MODULE_TOOLS.iter().any(|tool| path.ends_with(tool)) {
            self.unseen("module", &command_line(call));
        }
        let plain = normalized(&path);
        if plain.starts_with("/proc") || plain.starts_with("/sys") {
            let writes = matches!(usage, Usage::Open(flags)
                if call.arguments[*flags] as i32 & libc::O_ACCMODE != libc::O_RDONLY);
            self.kernel_file(call, &plain, if writes { FileUse::Written } else { used });
        } else if plain.starts_with("/dev") && !plain.starts_with("/dev/shm") {
            self.device(&plain, used);
        } else {
            self.ordinary_file(call, path, used);
        }
        Some(())
    }

    fn ordinary_file(&mut self, call: &Call, path: PathBuf, used: FileUse) {
        let is_login_tool = || {
            let name = fs::read_to_string(about(call, "comm")).unwrap_or_default();
            LOGIN_TOOLS.contains(&name.trim_end())
        };
        let is_known = self.found.files.get(path.as_os_str()).is_some_and(|known| *known >= used);
        let is_of_system = ["/etc", "/run", "/var"].iter().any(|dir| path.starts_with(dir));
        if !(is_known || is_of_system && is_login_tool()) {
            self.file(path, used);
        }
    }

    fn kernel_file(&mut self, call: &Call, path: &Path, used: FileUse) {
        let sysctl = path.strip_prefix("/proc/sys").ok();
        if sysctl.is_none() && !path.starts_with("/sys") {
            return;
        }
        let name = match sysctl {
            Some(name) => name.to_string_lossy().replace('/', "."),
            None => path.to_string_lossy().into(),
        };
        if used == FileUse::Written {
            self.unseen("sysctl", &name);
            if self.attempts == Attempts::Succeed {
                let _ = discard_writes(call, path);
            }
        } else if sysctl.is_some() && path.is_file() && !inside(call, path).exists() {
            // The copy's network lacks the settings that only the machine's own has.
            self.unseen("sysctl", &name);
        }
    }

    fn device(&mut self, path: &Path, used: FileUse) {
        let Some(name) = path.iter().nth(2) else { return };
        let is_harmless = HARMLESS_DEVICES.iter().any(|harmless| name == *harmless);
        // A look for a device that the machine lacks too has had the true answer.
        if !is_harmless && (used > FileUse::Looked || path.exists()) {
            self.unseen("device", &path.to_string_lossy());
        }
    }
}

fn use_of(flags: i32) -> FileUse {
    if flags & libc::O_PATH != 0 {
        FileUse::Looked
    } else if flags & libc::O_ACCMODE == libc::O_WRONLY || flags & libc::O_APPEND != 0 {
        FileUse::Written
    } else {
        FileUse::Read
    }
}

/// The path in an argument, made absolute. `None` if the call is about an open file.
pub(super) fn path_in(call: &Call, index: usize) -> Option<PathBuf> {
    let path = call.string(call.arguments[index]).filter(|path| !path.is_empty())?;
    let path = PathBuf::from(OsString::from_vec(path));
    if path.is_absolute() {
        return Some(path);
    }
    let has_dir = index > 0 && call.arguments[0] as i32 != libc::AT_FDCWD;
    let dir = fs::read_link(if has_dir { descriptor(call) } else { about(call, "cwd") }).ok()?;
    dir.is_absolute().then(|| dir.join(path))
}

fn inside(call: &Call, path: &Path) -> PathBuf {
    about(call, &format!("root{}", path.display()))
}

fn command_line(call: &Call) -> String {
    let argument = |index: u64| {
        let pointer = call.bytes(call.arguments[1].checked_add(8 * index)?, 8)?;
        let pointer = u64::from_ne_bytes(pointer.try_into().ok()?);
        (pointer != 0).then(|| text_at(call, pointer))
    };
    Vec::from_iter((0..ARGUMENTS_SHOWN).map_while(argument)).join(" ")
}

/// Mounts the copy's /dev/null on one of the kernel's files, in the run's own mount namespace.
fn discard_writes(call: &Call, path: &Path) -> io::Result<()> {
    let namespace = File::open(about(call, "ns/mnt"))?;
    let mount = || {
        mounts::unshare_mounts()?;
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))?;
        // One that is covered already is a device now, so mounts do not pile up.
        if path.symlink_metadata()?.is_file() {
            Tree::of(Path::new("/dev/null"), Depth::OneFileSystem)?.attach(path)?;
        }
        Ok(())
    };
    thread::scope(|scope| scope.spawn(mount).join()).map_err(|_| io::ErrorKind::Other)?
}
