//! User, process and network namespaces.
//!
//! All but the user namespace belong to the machine's root. So root of a private copy has no
//! authority over its mounts, its network or its host name, whatever capabilities it may gain.

use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::{mem, thread};

use libc::{c_int, c_void};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, Pid, WaitOptions};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::raw::checked;

/// Loopback is the first interface of every network namespace.
const LOOPBACK_INDEX: c_int = 1;

pub(super) fn unshare(namespaces: c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer, and callers unshare no descriptors that others rely on.
    checked(unsafe { libc::unshare(namespaces) }.into()).map(drop)
}

/// A user namespace whose ids from 0 are the machine's `count` ids from `base`.
pub fn new_user_namespace(base: u32, count: u32) -> io::Result<OwnedFd> {
    extern "C" fn exit(_: *mut c_void) -> c_int {
        0
    }
    // A namespace is made with a process. This one exits at once, and is not reaped until we have
    // opened its namespace. Sharing our memory and descriptors makes it cheap.
    let shared = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES;
    let mut stack = vec![0_u128; 4096];
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_NEWUSER | shared | libc::SIGCHLD;
    // SAFETY: the child touches nothing but `stack`, and this thread is held until it has exited.
    let pid = checked(unsafe { libc::clone(exit, top, flags, std::ptr::null_mut()) }.into())?;
    let map = |name: &str| fs::write(format!("/proc/{pid}/{name}"), format!("0 {base} {count}"));
    let opened = map("uid_map")
        .and(map("gid_map"))
        .and_then(|()| File::open(format!("/proc/{pid}/ns/user")));
    let child = Pid::from_raw(pid as i32);
    rustix::io::retry_on_intr(|| process::waitpid(child, WaitOptions::empty()))?;
    Ok(opened?.into())
}

/// Gives the calling thread a network of only loopback, and its own IPC. The next
/// process that it starts is the first of a new process namespace. It can start no more threads.
pub fn unshare_network_and_processes() -> io::Result<OwnedFd> {
    unshare(libc::CLONE_NEWNET | libc::CLONE_NEWIPC | libc::CLONE_NEWPID)?;
    let mut request = interface_request("lo");
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as i16;
    configure(AddressFamily::INET, libc::SIOCSIFFLAGS, &request)?;
    // This file shows the opener's own network. A container may have made it read-only, and then
    // programs only lack the ports below 1024.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    Ok(File::open("/proc/thread-self/ns/net")?.into())
}

/// Gives the calling thread a host name of its own, which starts as the machine's is now.
pub fn unshare_host_name() -> io::Result<()> {
    unshare(libc::CLONE_NEWUTS)
}

/// Does `work` in another network namespace. The sockets that it opens stay in that network.
pub fn in_network<T: Send>(
    network: BorrowedFd<'_>,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let inside = || {
        move_into_link_name_space(network, Some(LinkNameSpaceType::Network))?;
        work()
    };
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, inside)?
            .join()
            .ok()
            .ok_or(io::ErrorKind::Other)?
    })
}

/// Gives loopback another address. Each call needs a `number` of its own.
pub fn add_to_loopback(address: IpAddr, number: usize) -> io::Result<()> {
    match address {
        _ if UdpSocket::bind((address, 0)).is_ok() => Ok(()),
        IpAddr::V4(address) => {
            let mut request = interface_request(&format!("lo:{number}"));
            request.ifr_ifru.ifru_addr = socket_address(address);
            configure(AddressFamily::INET, libc::SIOCSIFADDR, &request)?;
            request.ifr_ifru.ifru_netmask = socket_address(Ipv4Addr::BROADCAST);
            configure(AddressFamily::INET, libc::SIOCSIFNETMASK, &request)
        }
        IpAddr::V6(address) => {
            let request = libc::in6_ifreq {
                ifr6_addr: libc::in6_addr { s6_addr: address.octets() },
                ifr6_prefixlen: 128,
                ifr6_ifindex: LOOPBACK_INDEX,
            };
            // The kernel makes the address usable a moment later, and we bind to it at once.
            let _ = fs::write("/proc/sys/net/ipv6/ip_nonlocal_bind", "1");
            configure(AddressFamily::INET6, libc::SIOCSIFADDR, &request)
        }
    }
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr {
    let mut sa_data = [0; 14];
    // The port comes first.
    sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as libc::c_char));
    libc::sockaddr { sa_family: libc::AF_INET as u16, sa_data }
}

fn interface_request(name: &str) -> libc::ifreq {
    // SAFETY: all zeroes are a valid value of this C structure.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as libc::c_char);
    request
}

fn configure<T>(family: AddressFamily, command: libc::c_ulong, request: &T) -> io::Result<()> {
    let socket = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let request = std::ptr::from_ref(request);
    // SAFETY: each caller passes the structure that its command reads, and none is written to.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), command as _, request) }.into()).map(drop)
}
