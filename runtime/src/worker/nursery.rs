//! Forks workers that are ready for a job. `supervise::workers` says why.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use crate::confine;

const SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// Asks for a worker with this stdin, stdout and stderr. Its pid arrives on that stdin's socket.
pub fn order(nursery: impl AsFd, streams: [BorrowedFd<'_>; 3]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&streams));
    sendmsg(nursery, &[IoSlice::new(b"+")], &mut attached, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Returns in each new worker. In the nursery it only fails, when the pass has gone.
pub(super) fn multiply() -> io::Result<()> {
    loop {
        let [stdin, stdout, stderr] = next_order()?;
        match confine::fork_as_sibling()? {
            Some(pid) => _ = rustix::io::write(stdin, &pid.as_raw_nonzero().get().to_le_bytes()),
            None => {
                // This also closes the copy's way back to the nursery.
                rustix::stdio::dup2_stdin(stdin)?;
                rustix::stdio::dup2_stdout(stdout)?;
                return Ok(rustix::stdio::dup2_stderr(stderr)?);
            }
        }
    }
}

fn next_order() -> io::Result<[OwnedFd; 3]> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::empty())?;
    let streams: Vec<OwnedFd> = match attached.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
        _ => Vec::new(),
    };
    streams.try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
}
