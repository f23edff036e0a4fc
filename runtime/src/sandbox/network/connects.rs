//! Gives a program's `connect` to a `tcp` address the outcome that it would have on the machine.
//!
//! The listener inside the copy takes every connection, so a script that waits for a port, or checks
//! it, would always succeed. Instead the call is held while the pass connects outside.

use std::collections::VecDeque;
use std::io::PipeReader;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};

use super::{CONNECTION_LIMIT, Shared, TCP_TIMEOUT};
use crate::confine::notify::{HeldCall, Listener};
use crate::mutex::locked;

/// The sockets whose `connect` has been let through. Programs call it again to ask how it went.
pub(super) type Connecting = VecDeque<u64>;

pub(super) fn serve_until(ended: &PipeReader, calls: Listener, shared: &Arc<Shared>) {
    let (calls, mut attempts) = (Arc::new(calls), Vec::<JoinHandle<()>>::new());
    loop {
        let mut fds =
            [calls.as_fd(), ended.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let polled = rustix::io::retry_on_intr(|| poll(&mut fds, None));
        if polled.is_err() || fds[0].revents() != PollFlags::IN || !fds[1].revents().is_empty() {
            return;
        }
        let Ok(call) = calls.receive() else { continue };
        let Some((address, socket)) = granted_destination(&call, shared) else {
            let _ = calls.release(&call, Ok(()));
            continue;
        };
        attempts.retain(|attempt| !attempt.is_finished());
        let (shared, calls) = (shared.clone(), calls.clone());
        let attempt = move || connect_first(&shared, &calls, &call, address, socket);
        if attempts.len() < CONNECTION_LIMIT {
            attempts.push(thread::spawn(attempt));
        } else {
            attempt();
        }
    }
}

/// The address and the socket's inode, if the call opens a TCP connection to a granted address.
fn granted_destination(call: &HeldCall, shared: &Shared) -> Option<(SocketAddr, u64)> {
    let address = parse_address(call.read(1, &mut [0; 24]).ok()?)?;
    let (socket, mut protocol) = (call.descriptor(0), [0; 32]);
    rustix::fs::getxattr(&socket, "system.sockprotoname", &mut protocol).ok()?;
    let inode = socket.metadata().ok()?.ino();
    let is_new = protocol.starts_with(b"TCP") && !locked(&shared.connecting).contains(&inode);
    (is_new && shared.grant.tcp.allows(address)).then_some((address, inode))
}

fn connect_first(
    shared: &Shared,
    calls: &Listener,
    call: &HeldCall,
    address: SocketAddr,
    socket: u64,
) {
    shared.reached(address.to_string());
    // Past the limit a connection waits its turn inside, and is made outside when that comes.
    if locked(&shared.ready).len() >= CONNECTION_LIMIT {
        return drop(calls.release(call, Ok(())));
    }
    let outside = match shared.connect(&[address], TCP_TIMEOUT) {
        Ok(outside) => outside,
        Err(error) => return drop(calls.release(call, Err(error))),
    };
    // These are held, so that what the program does next finds both entries.
    let (mut ready, mut connecting) = (locked(&shared.ready), locked(&shared.connecting));
    if calls.release(call, Ok(())).is_ok() {
        ready.push((address, outside));
        connecting.push_front(socket);
        connecting.truncate(CONNECTION_LIMIT);
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
pub fn parse_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*port)))
}
