//! Each deployment's output, safe to `cat`, and bounded.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::Journal;
use crate::files;
use crate::model::DeploymentId;
use crate::run::Stream;
use crate::text::{self, Gutter};

/// At this size a log becomes `.log.1`, replacing the one before.
const ROTATE_AT: u64 = 8 << 20;
const KEPT_FILES: usize = 4000;
const KEPT_BYTES: u64 = 256 << 20;

/// What starts a line of stdout, of stderr, and of our own. A hook cannot forge the third.
pub const MARGINS: [&str; 2] = ["out| ", "err| "];
const NOTE: &str = "heatshield: ";

/// Never fails: a full disk must not stop a deployment.
pub struct Log {
    path: PathBuf,
    file: Option<File>,
    size: u64,
    gutter: Gutter,
}

impl Journal {
    /// The older part of a log, and the current one.
    pub fn log_paths(&self, id: &DeploymentId) -> [PathBuf; 2] {
        [".log.1", ".log"].map(|suffix| self.logs.join(format!("{id}{suffix}")))
    }

    /// Appends, so that a run after a reboot or a retry follows the earlier ones.
    pub fn log(&self, id: &DeploymentId) -> Log {
        let [_, path] = self.log_paths(id);
        let size = path.metadata().map_or(0, |found| found.len());
        Log { file: open(&path), path, size, gutter: Gutter::new(MARGINS) }
    }

    /// About the last `bytes` of a log, in whole lines.
    pub fn log_tail(&self, id: &DeploymentId, bytes: usize) -> String {
        let [_, path] = self.log_paths(id);
        let log = fs::read(path).unwrap_or_default();
        let tail = match log.len().checked_sub(bytes) {
            Some(start) => log[start..].splitn(2, |byte| *byte == b'\n').last().unwrap_or_default(),
            None => &log,
        };
        String::from_utf8_lossy(tail).into_owned()
    }

    pub fn prune_logs(&self) {
        let _ = files::keep_newest(&self.logs, KEPT_FILES, KEPT_BYTES);
    }
}

impl Log {
    pub fn output(&mut self, stream: Stream, bytes: &[u8]) {
        let text = self.gutter.push(stream as usize, bytes);
        self.append(&text);
    }

    pub fn note(&mut self, message: &str) {
        let text = format!("{}{NOTE}{}\n", self.gutter.end_line(), text::indented(message, "    "));
        self.append(&text);
    }

    fn append(&mut self, text: &str) {
        if self.size >= ROTATE_AT {
            let _ = fs::rename(&self.path, self.path.with_added_extension("1"));
            (self.file, self.size) = (open(&self.path), 0);
        }
        self.size += text.len() as u64;
        let _ = self.file.as_mut().map(|file| file.write_all(text.as_bytes()));
    }
}

fn open(path: &Path) -> Option<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).ok()
}
