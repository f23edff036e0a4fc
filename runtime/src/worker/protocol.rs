//! What the pass and its helper processes say to each other.
//!
//! A message is a 32-bit length and that many bytes of postcard. Both ends are the same binary,
//! so the format is not versioned. The pass treats all that a worker says as untrusted.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::wit;
use crate::capability::{self, files};
use crate::confine::Wall;
use crate::policy::Limit;

/// Room for a process's three standard streams.
const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// The largest message from a worker: outputs, a program's stdin or a request's body.
pub const REQUEST_LIMIT: usize = 64 << 20;

#[derive(Debug, Deserialize, Serialize)]
pub struct Job {
    pub wall: Wall,
    /// The compile worker's output.
    pub artifact: PathBuf,
    /// The config dir comes first.
    pub mounts: Vec<Mount>,
    pub env: Vec<(String, String)>,
    pub memory: Option<u64>,
    pub handles: u64,
    /// The limit on output, for what the pass does not see as it is printed.
    pub output: Option<u64>,
    pub call: Call,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mount {
    pub host: PathBuf,
    /// The same as `host`, except for the copies that stand in for single files.
    pub guest: PathBuf,
    pub writable: bool,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Call {
    Apply { deployment: Box<wit::Deployment>, document: String },
    Prune { config_dir: String, current: Vec<wit::Deployment> },
}

/// From a worker to the pass.
#[derive(Debug, Deserialize, Serialize)]
pub enum Request {
    /// The only kind that is answered.
    Use(capability::Request),
    /// Wasmtime refused this, and the audit record should say so.
    Refused(files::Refusal),
    /// The kernel enforced less of Landlock than the job asked for.
    PartlyConfined,
    Done(Ending),
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Ending {
    Returned(Result<Vec<wit::Entry>, wit::Failure>),
    Breach(Limit),
    /// The compiled code is damaged, and compiling again may help.
    Unloadable(String),
    Failed(String),
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4])?;
    let length = u32::try_from(frame.len() - 4)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> Result<()> {
    Ok(to.write_all(&encode(message)?)?)
}

/// Waits for a message from a process that is trusted.
pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> Result<T> {
    Ok(postcard::from_bytes(&receive_bytes(from)?)?)
}

pub fn encode_bytes(bytes: &[u8]) -> Result<Vec<u8>> {
    Ok([&u32::try_from(bytes.len())?.to_le_bytes(), bytes].concat())
}

pub fn receive_bytes(from: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Takes the first message off what has arrived from a worker, if all of it is there.
pub fn take_request(arrived: &mut Vec<u8>) -> Result<Option<Request>> {
    let Some((length, rest)) = arrived.split_first_chunk() else {
        return Ok(None);
    };
    let length = u32::from_le_bytes(*length) as usize;
    ensure!(length <= REQUEST_LIMIT, "the hook passed the host more than 64 MiB at once");
    let Some(message) = rest.get(..length) else {
        return Ok(None);
    };
    let request = postcard::from_bytes(message).context("the worker sent a malformed message")?;
    arrived.drain(..4 + length);
    Ok(Some(request))
}

/// Passes up to three descriptors over a socket, as a message of one byte.
pub fn send_fds(socket: impl AsFd, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(fds));
    sendmsg(socket, &[IoSlice::new(b"+")], &mut attached, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_fds<const N: usize>(socket: impl AsFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
    let fds: Vec<OwnedFd> = match attached.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    fds.try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
}
