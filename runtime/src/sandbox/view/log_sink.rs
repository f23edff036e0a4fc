//! A copy's /dev/log, which takes messages and drops them. Where systemd runs, `logger` fails without
//! that socket, and takes with it the programs whose output is piped into it.

use std::fs::{self, Permissions};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::Arc;
use std::{io, thread};

/// Dropping it closes the socket.
pub struct LogSink(Arc<UnixDatagram>);

impl LogSink {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let socket = Arc::new(UnixDatagram::bind(path)?);
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        Ok(Self(socket))
    }

    /// A thread shares the mounts of the one that starts it, so this is called outside the view's.
    pub fn drain(&self) -> io::Result<()> {
        let socket = self.0.clone();
        // An empty message reads like the end, so the owner's absence is what ends this.
        let drain = move || {
            while Arc::strong_count(&socket) > 1 {
                let _ = socket.recv(&mut [0]);
            }
        };
        thread::Builder::new().spawn(drain).map(drop)
    }
}

impl Drop for LogSink {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
