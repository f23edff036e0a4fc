//! Calls on sockets. One that reaches a server of the run's own is of no interest.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use super::{Recorder, about, descriptor, is_login_tool, program};
use crate::confine::trace::Call;
use crate::paths::normalized;
use crate::sandbox::network::parse_address;

/// Logs, and caches of names that programs try in passing and can do without.
#[rustfmt::skip]
const HARMLESS_SOCKETS: &[&str] = &[
    "/dev/log", "/run/systemd/journal/", "/run/systemd/userdb/", "/run/nscd/", "/var/run/nscd/",
    "/var/lib/sss/", "/run/systemd/resolve/", "/run/uuidd/", "/run/heatshield/",
];
const SYSTEM_BUS: &str = "dbus/system_bus_socket";
/// These use the bus only to hold off a shutdown while they work.
const PACKAGE_TOOLS: [&str; 5] = ["apt", "apt-get", "dnf", "rpm", "yum"];
/// The messages of netlink's routing family. Of each four, the third only asks.
const ROUTING_MESSAGES: std::ops::Range<u16> = 16..128;
const DNS_PORT: u16 = 53;
/// The state of a listening socket in /proc/net/tcp.
const LISTENING: &str = "0A";

impl Recorder {
    pub(super) fn socket_call(&mut self, call: &Call) -> Option<()> {
        let [first, second, third, ..] = call.arguments;
        match call.number {
            libc::SYS_connect => {
                let address = call.bytes(second, (third as u32).min(128) as usize)?;
                let (family, rest) = address.split_first_chunk()?;
                match i32::from(u16::from_ne_bytes(*family)) {
                    libc::AF_UNIX => self.connect_by_name(call, rest),
                    _ => self.connect_to(call, parse_address(&address)?),
                }
            }
            libc::SYS_socket => match (first as i32, second as i32 & 0xf, third as i32) {
                (libc::AF_NETLINK, _, libc::NETLINK_NETFILTER)
                | (libc::AF_INET | libc::AF_INET6, libc::SOCK_RAW, libc::IPPROTO_RAW) => {
                    self.unseen("socket", "the firewall");
                }
                (libc::AF_INET | libc::AF_INET6, libc::SOCK_RAW, _) => {
                    self.unseen("socket", "raw packets");
                }
                _ => {}
            },
            libc::SYS_sendmsg if protocol(call) == "NETLINK" && changes_routing(call)? => {
                self.unseen("socket", "the network's interfaces and routes");
            }
            _ => {}
        }
        Some(())
    }

    fn connect_by_name(&mut self, call: &Call, name: &[u8]) {
        let name = String::from_utf8_lossy(name);
        let name = match name.strip_prefix('\0') {
            Some(rest) => format!("@{}", rest.trim_end_matches('\0')),
            None => name.split('\0').next().unwrap_or_default().into(),
        };
        let path = normalized(name.as_ref());
        // Client and server may spell the directory differently.
        let own = fs::read(about(call, "net/unix")).unwrap_or_default();
        let is_own = path.file_name().is_some_and(|file| {
            own.split(|byte| *byte == b'\n').any(|line| line.ends_with(file.as_encoded_bytes()))
        });
        // Where the machine has no bus, the copy's answer is the true one.
        let misses_nothing = || {
            !Path::new("/run").join(SYSTEM_BUS).exists()
                || PACKAGE_TOOLS.contains(&program(call).as_str())
        };
        let is_harmless = HARMLESS_SOCKETS.iter().any(|harmless| path.starts_with(harmless))
            || path.ends_with(SYSTEM_BUS) && misses_nothing();
        if !is_own && !is_harmless && !is_login_tool(call) {
            self.unseen("socket", &format!("{name}, by {}", program(call)));
        }
    }

    fn connect_to(&mut self, call: &Call, address: SocketAddr) {
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        if is_local && is_listened_on(call, address.port()) {
            return;
        }
        if protocol(call).starts_with("TCP") && address.port() != DNS_PORT {
            self.address(address);
        } else if address.port() == DNS_PORT {
            // `sudo` looks up the machine's own name, and goes on without it.
            if !is_login_tool(call) {
                self.unseen("socket", &format!("DNS, by {}", program(call)));
            }
        } else if !is_local && address.port() != 0 {
            self.unseen("socket", &format!("UDP to {address}"));
        }
    }
}

/// Such as `TCP`, `UDPv6` or `NETLINK`, for the socket in a call's first argument.
fn protocol(call: &Call) -> String {
    let mut name = [0; 32];
    let length = rustix::fs::getxattr(descriptor(call), "system.sockprotoname", &mut name);
    String::from_utf8_lossy(&name[..length.unwrap_or(0)]).trim_end_matches('\0').into()
}

fn is_listened_on(call: &Call, port: u16) -> bool {
    let ending = format!(":{port:04X}");
    let listens = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace().take(4));
        matches!(fields[..], [_, local, _, LISTENING] if local.ends_with(&ending))
    };
    let tables = ["net/tcp", "net/tcp6"].map(|table| fs::read_to_string(about(call, table)));
    tables.iter().flatten().any(|table| table.lines().any(listens))
}

fn changes_routing(call: &Call) -> Option<bool> {
    let pointer_at =
        |address: u64| Some(u64::from_ne_bytes(*call.bytes(address, 8)?.first_chunk()?));
    let buffers =
        call.arguments[1].checked_add(std::mem::offset_of!(libc::msghdr, msg_iov) as u64)?;
    // A message starts with its length and its type.
    let header = call.bytes(pointer_at(pointer_at(buffers)?)?, 6)?;
    let kind = u16::from_ne_bytes(*header.last_chunk()?);
    Some(ROUTING_MESSAGES.contains(&kind) && kind % 4 != 2)
}
