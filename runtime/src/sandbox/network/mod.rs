//! The ways out of a copy's network, which has nothing but loopback.
//!
//! The pass listens inside it: once as a proxy for `http`, and at each address in `tcp`. It makes
//! the connections outside by itself, so no packet of the copy's ever reaches the machine.

mod proxy;

use std::io::{self, PipeReader, PipeWriter, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};

use crate::capability::http::Refusal;
use crate::confine::namespaces::{add_to_loopback, in_network};
use crate::policy::Grant;

/// A port that the kernel gives to no client, at an address that no service is likely to want.
const PROXY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 83, 0, 1), 61_080);
/// Each connection takes two of the pass's threads and descriptors. Others wait their turn.
const CONNECTION_LIMIT: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// One more than an audit record holds, so that it can tell that some are missing.
const RECORD_LIMIT: usize = 33;

/// Dropping it closes every connection.
pub struct Network {
    shared: Arc<Shared>,
    /// The listening thread ends when this closes.
    _running: PipeWriter,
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

        let (destinations, outside) = (Mutex::default(), Mutex::new(Some(Vec::new())));
        let shared = Arc::new(Shared { grant: grant.clone(), namespace, destinations, outside });
        let ((ended, running), for_thread) = (io::pipe()?, shared.clone());
        thread::spawn(move || accept_until(&ended, &listeners, &for_thread));
        Ok(Self { shared, _running: running })
    }

    pub fn destinations(&self) -> Destinations {
        locked(&self.shared.destinations).clone()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let outside = locked(&self.shared.outside).take().unwrap_or_default();
        outside
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}

fn accept_until(ended: &PipeReader, listeners: &[TcpListener], shared: &Arc<Shared>) {
    let mut connections: Vec<thread::JoinHandle<_>> = Vec::new();
    loop {
        let fds = listeners.iter().map(AsFd::as_fd).chain([ended.as_fd()]);
        let mut fds = Vec::from_iter(fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let polled = rustix::io::retry_on_intr(|| poll(&mut fds, None));
        if polled.is_err() || fds.last().is_some_and(|ended| !ended.revents().is_empty()) {
            return;
        }
        connections.retain(|connection| !connection.is_finished());
        let room = CONNECTION_LIMIT - connections.len();
        let before = connections.len();
        for (inside, _) in listeners.iter().flat_map(TcpListener::accept).take(room) {
            let shared = shared.clone();
            connections.extend(thread::Builder::new().spawn(move || shared.serve(&inside)));
        }
        if connections.len() == before {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Shared {
    fn serve(&self, inside: &TcpStream) -> io::Result<()> {
        let address = inside.local_addr()?;
        if address == PROXY.into() {
            return proxy::serve(self, inside);
        }
        self.reached(address.to_string());
        match self.connect(&[address]) {
            Ok(outside) => relay(inside, &outside, |to| copy_to_end(inside, to)),
            // The program's `connect` has succeeded already, and a reset is the nearest to a refusal.
            Err(_) => Ok(rustix::net::sockopt::set_socket_linger(inside, Some(Duration::ZERO))?),
        }
    }

    /// Connects from the machine's own network. The caller has checked these addresses.
    fn connect(&self, addresses: &[SocketAddr]) -> io::Result<Arc<TcpStream>> {
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            connected = connected.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIMEOUT));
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
    let close_both =
        |_: &io::Error| [inside, outside].iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || send(outside).inspect_err(close_both))?;
        copy_to_end(outside, inside).inspect_err(close_both)
    })
}

fn copy_to_end(mut from: impl Read, mut to: &TcpStream) -> io::Result<()> {
    io::copy(&mut from, &mut to)?;
    to.shutdown(Shutdown::Write)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
