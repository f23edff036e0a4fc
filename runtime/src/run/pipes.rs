//! The pipes that carry a hook's output.
//!
//! They are pipes and not files because `echo x > /dev/stdout` truncates a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Stdio;

use crate::sandbox::own_command;

/// How much of the end of each stream is kept.
const TAIL_LIMIT: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The end of a stream.
pub struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    /// How many bytes came before it.
    pub dropped: u64,
}

impl Default for Tail {
    fn default() -> Self {
        Self::new(TAIL_LIMIT)
    }
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { bytes: VecDeque::new(), limit, dropped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(self.limit);
        self.bytes.drain(..excess.min(self.bytes.len()));
        self.bytes.extend(bytes);
        self.dropped += excess as u64;
    }

    /// Whether what comes next starts a line.
    pub fn ends_line(&self) -> bool {
        self.bytes.back().is_none_or(|last| *last == b'\n')
    }

    pub fn contains(&mut self, text: &str) -> bool {
        String::from_utf8_lossy(self.bytes.make_contiguous()).contains(text)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into()
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(&self.into_bytes()).into_owned()
    }
}

/// The reading end of a pipe. It never blocks, and closes when the last writer does.
pub struct Pipe {
    pub stream: Stream,
    file: Option<File>,
}

impl Pipe {
    pub fn new(stream: Stream, end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        rustix::io::ioctl_fionbio(&end, true)?;
        Ok(Self { stream, file: Some(end.into()) })
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(File::as_fd)
    }

    /// Hands over what is there now: at most a full pipe, so a flood cannot starve the caller.
    pub fn read_available(&mut self, mut take: impl FnMut(Stream, &[u8])) {
        let mut chunk = [0; 1 << 14];
        for _ in 0..64 {
            let Some(file) = &mut self.file else { return };
            match file.read(&mut chunk) {
                Ok(count @ 1..) => take(self.stream, &chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => self.file = None,
            }
        }
    }

    /// Leaves a reader behind for a daemon that still holds the pipe, which SIGPIPE would kill.
    pub fn abandon(self) -> io::Result<()> {
        let Some(file) = self.file else { return Ok(()) };
        rustix::io::ioctl_fionbio(&file, false)?;
        let mut reader = own_command("__drain");
        reader.stdout(Stdio::null()).stderr(Stdio::null());
        reader.stdin(file).spawn().map(drop)
    }
}

/// The process that [`Pipe::abandon`] leaves. It ends when the daemon closes the pipe.
pub fn drain() -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
