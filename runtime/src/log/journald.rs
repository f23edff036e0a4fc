//! journald's native protocol, so that `journalctl HEAT_DEPLOYMENT=ID` finds a deployment's lines.

use std::io;
use std::os::unix::net::UnixDatagram;

use tracing::Level;

use super::Message;

pub struct Journal(UnixDatagram);

impl Journal {
    /// `None` unless systemd has connected stderr to the journal.
    pub fn behind_stderr() -> Option<Self> {
        let stderr = rustix::fs::fstat(io::stderr()).ok()?;
        let is_journal =
            std::env::var("JOURNAL_STREAM").ok()? == format!("{}:{}", stderr.st_dev, stderr.st_ino);
        UnixDatagram::unbound().ok().filter(|_| is_journal).map(Self)
    }

    pub fn send(&self, level: Level, message: &Message) -> io::Result<usize> {
        let priority = match level {
            Level::ERROR => "3",
            Level::WARN => "4",
            Level::INFO => "6",
            _ => "7",
        };
        let mut datagram = Vec::new();
        // The form with a length, in which a value cannot add a field.
        let mut field = |name: &str, value: &str| {
            let length = (value.len() as u64).to_le_bytes();
            datagram.extend([name.as_bytes(), b"\n", &length, value.as_bytes(), b"\n"].concat());
        };
        field("MESSAGE", &message.to_string());
        field("PRIORITY", priority);
        field("SYSLOG_IDENTIFIER", "heatshield");
        for (name, value) in &message.fields {
            field(&format!("HEAT_{}", name.to_uppercase()), value);
        }
        self.0.send_to(&datagram, "/run/systemd/journal/socket")
    }
}
