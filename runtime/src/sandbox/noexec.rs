//! Scripts on a file system that is mounted `noexec`, as /var is on many hardened images. The
//! kernel will not start one there, but its interpreter may read it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::{confine, files};

/// As much of a `#!` line as Linux reads.
const LINE_LIMIT: u64 = 256;
/// Where scripts and installers put programs that they then run.
const PLACES_FOR_PROGRAMS: [&str; 4] = ["/tmp", "/var/tmp", "/var/lib", "/var/lib/heat-config"];

pub fn is_noexec(path: &Path) -> bool {
    statvfs(path).is_ok_and(|found| found.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Those of the usual places for a script's own programs in which none can run.
pub fn noexec_places() -> Vec<&'static str> {
    let mut found = Vec::from_iter(PLACES_FOR_PROGRAMS);
    found.retain(|dir| is_noexec(Path::new(dir)));
    found.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
    found
}

/// The words that start a program: its path and, before that of a script that only `noexec` keeps
/// from starting, its interpreter. That takes reading it, which is not done outside `within`.
/// A bare name must have been looked up on PATH already.
pub fn words_to_start(program: &Path, within: &Path) -> Vec<OsString> {
    interpreter(program, within).into_iter().flatten().chain([program.into()]).collect()
}

/// Whether `noexec` leaves no way to start it.
pub fn is_stuck(program: &Path) -> bool {
    is_noexec(program) && interpreter(program, Path::new("/")).is_none()
}

fn interpreter(script: &Path, within: &Path) -> Option<Vec<OsString>> {
    if !is_noexec(script) {
        return None;
    }
    let opened;
    let path = if within == Path::new("/") {
        script.to_owned()
    } else {
        let relative = script.strip_prefix(within).ok()?;
        opened = confine::open_in_root(File::open(within).ok()?, relative).ok()?;
        format!("/proc/self/fd/{}", opened.as_raw_fd()).into()
    };
    let mut start = Vec::new();
    let file = files::is_executable(&path).then(|| File::open(&path))?;
    file.and_then(|file| file.take(LINE_LIMIT).read_to_end(&mut start)).ok()?;
    words_of(&start)
}

/// All that follows the interpreter on the line is one argument.
fn words_of(start: &[u8]) -> Option<Vec<OsString>> {
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let trimmed = |text: &[u8]| {
        let (first, last) =
            (text.iter().position(|it| !is_blank(it))?, text.iter().rposition(|it| !is_blank(it))?);
        Some(text[first..=last].to_owned())
    };
    let line = trimmed(start.strip_prefix(b"#!")?.split(|byte| b"\n\0".contains(byte)).next()?)?;
    let (program, rest) = line.split_at(line.iter().position(is_blank).unwrap_or(line.len()));
    // The kernel looks for an interpreter in the working directory, and never on PATH.
    let dir: &[u8] = if program.contains(&b'/') { b"" } else { b"./" };
    let words = [[dir, program].concat()].into_iter().chain(trimmed(rest));
    Some(words.map(|word| OsStr::from_bytes(&word).into()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_line_is_split_as_the_kernel_splits_it() {
        for (start, words) in [
            ("#!/bin/sh\nls", &["/bin/sh"][..]),
            ("#! \t/bin/bash  -e -u \nls", &["/bin/bash", "-e -u"]),
            ("#!/usr/bin/env python3", &["/usr/bin/env", "python3"]),
            ("#!bash\n", &["./bash"]),
            ("#!/bin/sh\r\n", &["/bin/sh\r"]),
            ("#! \n/bin/sh", &[]),
            ("\x7fELF", &[]),
        ] {
            assert_eq!(words_of(start.as_bytes()).unwrap_or_default(), words, "{start:?}");
        }
    }
}
