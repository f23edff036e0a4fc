//! Calls that name a file. Some of those files are the kernel's settings, or devices.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::{FileUse, Recorder, about, descriptor, is_login_tool, program, text_at};
use crate::capability::services::AS_SYSTEMD;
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
/// These look for processes by name, and find none of the machine's.
const SIGNAL_TOOLS: [&str; 2] = ["pkill", "killall"];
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
            Usage::Access(mode) if call.arguments[*mode] as i32 == libc::F_OK => FileUse::Looked,
            Usage::Access(_) | Usage::Content | Usage::Execute => FileUse::Read,
            Usage::Open(flags) => use_of(call.arguments[*flags] as i32),
        };
        if *usage == Usage::Execute && MODULE_TOOLS.iter().any(|tool| path.ends_with(tool)) {
            self.unseen("module", &command_line(call));
        }
        if *usage == Usage::Execute && SIGNAL_TOOLS.iter().any(|tool| path.ends_with(tool)) {
            self.unseen("process", &command_line(call));
        }
        let plain = normalized(&path);
        if plain.starts_with("/proc") || plain.starts_with("/sys") {
            let writes = matches!(usage, Usage::Open(flags)
                if call.arguments[*flags] as i32 & libc::O_ACCMODE != libc::O_RDONLY);
            self.setting(call, &plain, if writes { FileUse::Written } else { FileUse::Looked });
        } else if plain.starts_with("/dev") && !plain.starts_with("/dev/shm") {
            self.device(&plain, used);
        } else {
            self.ordinary_file(call, path, used);
        }
        Some(())
    }

    fn ordinary_file(&mut self, call: &Call, path: PathBuf, used: FileUse) {
        let is_known = self.found.files.get(path.as_os_str()).is_some_and(|known| *known >= used);
        let is_of_system = ["/etc", "/run", "/var"].iter().any(|dir| path.starts_with(dir));
        let is_systemd = || program(call).as_bytes() == AS_SYSTEMD.to_bytes();
        if !(is_known || is_of_system && is_login_tool(call) || is_systemd()) {
            self.file(path, used);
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

fn command_line(call: &Call) -> String {
    let argument = |index: u64| {
        let pointer = call.bytes(call.arguments[1].checked_add(8 * index)?, 8)?;
        let pointer = u64::from_ne_bytes(pointer.try_into().ok()?);
        // What follows `=` may be a password.
        (pointer != 0).then(|| text_at(call, pointer).split('=').next().map(String::from))?
    };
    Vec::from_iter((0..ARGUMENTS_SHOWN).map_while(argument)).join(" ")
}
