//! Forks workers that are ready for a job. `sandbox::workers` says why.

use std::io;

use super::protocol;
use crate::confine;

/// For each request, which is a new worker's stdin, stdout and stderr, forks that worker and writes
/// its pid to that stdin's socket.
///
/// This returns in each new worker. In the fork server it only fails, when the pass has gone.
pub(super) fn serve() -> io::Result<()> {
    loop {
        let [stdin, stdout, stderr] = protocol::receive_fds(io::stdin())?;
        match confine::fork_as_sibling()? {
            Some(pid) => _ = rustix::io::write(stdin, &pid.as_raw_nonzero().get().to_le_bytes()),
            None => {
                // Replacing stdin also closes the new worker's way to ask for more workers.
                rustix::stdio::dup2_stdin(stdin)?;
                rustix::stdio::dup2_stdout(stdout)?;
                return Ok(rustix::stdio::dup2_stderr(stderr)?);
            }
        }
    }
}
