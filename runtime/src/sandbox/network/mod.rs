//! The ways out of a copy's network, which has nothing but loopback.
//!
//! The pass listens inside it: once as a proxy for `http`, and at each address in `tcp`. It makes
//! the connections outside by itself, so no packet of the copy's ever reaches the machine.

mod connects;
mod proxy;

use std::io::{self, PipeReader, PipeWriter, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};

pub(super) use self::connects::parse_address;
use crate::capability::http::Refusal;
use crate::confine::namespaces::{add_to_loopback, in_network};
use crate::confine::notify::Listener;
use crate::mutex::locked;
use crate::policy::Grant;

/// A port that the kernel gives to no client, at an address that no service is likely to want.
const PROXY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 83, 0, 1), 61_080);
/// Each connection takes two of the pass's threads and descriptors. Others wait their turn.
const CONNECTION_LIMIT: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// A program's own limit cannot end this wait, since even a non-blocking `connect` is held.
const TCP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the end of a run waits for a `tcp` address to take what the run has sent it.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// One more than an audit record holds, so that it can tell that some are missing.
const RECORD_LIMIT: usize = 33;

/// Dropping it closes every connection.
pub struct Network {
    shared: Arc<Shared>,
    /// The listening threads end when this closes.
    running: Option<PipeWriter>,
    ended: Arc<PipeReader>,
    /// It is disconnected once nothing more is on its way to a `tcp` address.
    drained: Receiver<()>,
}

/// Where a run's programs went, and where they were not let go.
#[derive(Clone, Default)]
pub struct Destinations {
    pub reached: Vec<String>,
    pub refused: Vec<Refusal>,
}

struct Shared {
    grant: Grant,
    namespace: OwnedFd,
    destinations: Mutex<Destinations>,
    /// `None` once the run is over.
    outside: Mutex<Option<Vec<Weak<TcpStream>>>>,
    /// Connections to `tcp` addresses whose inner halves are about to arrive.
    ready: Mutex<Vec<(SocketAddr, Arc<TcpStream>)>>,
    connecting: Mutex<connects::Connecting>,
}

/// The variables that lead programs to the proxy.
pub fn proxy_variables() -> [(String, String); 4] {
    ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        .map(|name| (name.into(), format!("http://{PROXY}")))
}

impl Network {
    pub fn open(namespace: OwnedFd, grant: &Grant) -> Result<Self> {
        let mut addresses = Vec::from_iter(grant.tcp.0.iter().map(|address| address.0));
        addresses.push(PROXY.into());
        addresses.sort();
        addresses.dedup();
        let listen = |(number, address): (usize, &SocketAddr)| {
            let listener =
                add_to_loopback(address.ip(), number).and_then(|()| TcpListener::bind(address));
            let listener =
                listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
            listener.with_context(|| format!("failed to listen at {address} in the copy"))
        };
        let listen_at_all =
            || Ok(addresses.iter().enumerate().map(listen).collect::<Result<Vec<_>>>());
        let listeners = in_network(namespace.as_fd(), listen_at_all)??;

        let shared = Arc::new(Shared {
            grant: grant.clone(),
            namespace,
            destinations: Mutex::default(),
            outside: Mutex::new(Some(Vec::new())),
            ready: Mutex::default(),
            connecting: Mutex::default(),
        });
        let ((ended, running), (sending, drained)) = (io::pipe()?, mpsc::channel());
        let network = Self { shared, running: Some(running), ended: ended.into(), drained };
        let (shared, ended) = (network.shared.clone(), network.ended.clone());
        thread::spawn(move || accept_until(&ended, &listeners, &shared, &sending));
        Ok(network)
    }

    /// Answers the programs' held calls of `connect`.
    pub fn serve_connects(&self, calls: Listener) {
        let (shared, ended) = (self.shared.clone(), self.ended.clone());
        thread::spawn(move || connects::serve_until(&ended, calls, &shared));
    }

    pub fn destinations(&self) -> Destinations {
        locked(&self.shared.destinations).clone()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.running = None;
        // A program may write and exit, and on the machine the kernel would deliver the rest.
        let is_cut_short = !self.shared.grant.tcp.0.is_empty()
            && self.drained.recv_timeout(DRAIN_TIMEOUT) == Err(RecvTimeoutError::Timeout);
        let outside = locked(&self.shared.outside).take().unwrap_or_default();
        for stream in outside.iter().filter_map(Weak::upgrade) {
            if is_cut_short {
                reset(&stream);
            }
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

fn accept_until(
    ended: &PipeReader,
    listeners: &[TcpListener],
    shared: &Arc<Shared>,
    sending: &Sender<()>,
) {
    let mut connections: Vec<thread::JoinHandle<_>> = Vec::new();
    loop {
        let fds = listeners.iter().map(AsFd::as_fd).chain([ended.as_fd()]);
        let mut fds = Vec::from_iter(fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let polled = rustix::io::retry_on_intr(|| poll(&mut fds, None));
        connections.retain(|connection| !connection.is_finished());
        let room = CONNECTION_LIMIT - connections.len();
        let before = connections.len();
        for (inside, _) in listeners.iter().flat_map(TcpListener::accept).take(room) {
            let (shared, sending) = (shared.clone(), sending.clone());
            connections
                .extend(thread::Builder::new().spawn(move || shared.serve(&inside, sending)));
        }
        if connections.len() == before {
            if polled.is_err() || fds.last().is_some_and(|ended| !ended.revents().is_empty()) {
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Shared {
    /// `sending` is dropped when the run's end need not wait for this connection any more.
    fn serve(&self, inside: &TcpStream, sending: Sender<()>) -> io::Result<()> {
        let address = inside.local_addr()?;
        if address == PROXY.into() {
            drop(sending);
            return proxy::serve(self, inside);
        }
        self.reached(address.to_string());
        let ready = locked(&self.ready).extract_if(.., |(to, _)| *to == address).next();
        let connect = || self.connect(&[address], TCP_TIMEOUT).inspect_err(|_| reset(inside));
        let outside = ready.map_or_else(connect, |(_, outside)| Ok(outside))?;
        relay(inside, &outside, |to| {
            let _sending = sending;
            copy_to_end(inside, to)
        })
    }

    /// Connects from the machine's own network. The caller has checked these addresses.
    fn connect(&self, addresses: &[SocketAddr], timeout: Duration) -> io::Result<Arc<TcpStream>> {
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            connected = connected.or_else(|_| TcpStream::connect_timeout(address, timeout));
        }
        self.track(connected?)
    }

    fn track(&self, stream: TcpStream) -> io::Result<Arc<TcpStream>> {
        let (stream, mut outside) = (Arc::new(stream), locked(&self.outside));
        let open = outside.as_mut().ok_or(io::ErrorKind::ConnectionAborted)?;
        open.retain(|earlier| earlier.strong_count() > 0);
        open.push(Arc::downgrade(&stream));
        Ok(stream)
    }

    fn reached(&self, destination: String) {
        record(&mut locked(&self.destinations).reached, destination);
    }

    fn refused(&self, refusal: Refusal) {
        record(&mut locked(&self.destinations).refused, refusal);
    }
}

fn record<T: PartialEq>(list: &mut Vec<T>, new: T) {
    if list.len() < RECORD_LIMIT && !list.contains(&new) {
        list.push(new);
    }
}

/// Carries all that arrives from outside, while `send` carries the other way.
fn relay(
    inside: &TcpStream,
    outside: &TcpStream,
    send: impl FnOnce(&TcpStream) -> io::Result<()> + Send,
) -> io::Result<()> {
    // The programs at both ends have chosen how to batch their writes.
    inside.set_nodelay(true).and(outside.set_nodelay(true))?;
    let reset_both = |_: &io::Error| [inside, outside].into_iter().for_each(reset);
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || send(outside).inspect_err(reset_both))?;
        copy_to_end(outside, inside).inspect_err(reset_both)
    })
}

/// Ends our reading, and makes the peer see an error when the stream is closed. An ordinary end
/// would pass a broken transfer off as a whole one.
fn reset(stream: &TcpStream) {
    let _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
    let _ = stream.shutdown(Shutdown::Read);
}

fn copy_to_end(mut from: impl Read, mut to: &TcpStream) -> io::Result<()> {
    io::copy(&mut from, &mut to)?;
    to.shutdown(Shutdown::Write)
}
