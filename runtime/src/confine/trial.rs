//! Which Landlock ABI the kernel really has. Distributions port features to older kernels one by
//! one, and some report a version of which they lack a part.
//!
//! A thread confines itself, tries what each version should refuse, and ends. No attempt changes
//! anything if it is allowed.

use std::error::Error;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::sync::OnceLock;
use std::thread;

use landlock::{ABI, AccessFs, RulesetCreatedAttr, RulesetError, path_beneath_rules};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{getppid, test_kill_process};

use super::filesystem::{Network, denying_all};

/// The first version whose refusals go to the kernel's audit log.
const AUDITS: i32 = 7;
const DEVICE: &str = "/dev/null";

/// The version that brought a refusal, what it refuses, and an attempt that is true if it got through.
type Attempt = (i32, &'static str, fn() -> bool);

const ATTEMPTS: [Attempt; 7] = [
    (1, "reading", || File::open("/").is_ok()),
    (1, "writing", || File::options().write(true).open(DEVICE).is_ok()),
    (3, "truncating", truncates),
    (4, "TCP", binds),
    (5, "controlling devices", controls_a_device),
    (6, "signals", || getppid().is_some_and(|parent| test_kill_process(parent).is_ok())),
    (9, "named sockets", reaches_a_named_socket),
];

#[derive(Clone, Debug)]
pub struct Landlock {
    /// The newest version that holds, or 0.
    pub abi: i32,
    /// How the next version failed, if the kernel reports that it has it.
    pub shortfall: Option<String>,
}

/// The newest Landlock ABI that both the kernel and this binary have, or 0.
pub fn landlock_abi() -> i32 {
    landlock().abi
}

/// A process tries only once. `HEATSHIELD_LANDLOCK_ABI` caps the answer, to test older kernels.
pub fn landlock() -> Landlock {
    static FOUND: OnceLock<Landlock> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return found.clone();
    }
    let reported = reported();
    let mut found = Landlock { abi: reported, shortfall: None };
    while found.abi > 0 {
        let abi = found.abi;
        let trial = thread::Builder::new().spawn(move || shortfall(abi));
        match trial.map(|trial| trial.join()) {
            Ok(Ok(Ok(None))) => break,
            Ok(Ok(Ok(Some(how)))) => {
                let shortfall = format!("the kernel reports ABI {reported}, but {how}");
                found = Landlock { abi: abi - 1, shortfall: Some(shortfall) };
            }
            // A lack of threads or descriptors says nothing of the kernel, and must cost no wall.
            _ => return found,
        }
    }
    FOUND.get_or_init(|| found).clone()
}

fn reported() -> i32 {
    const ASK_VERSION: u32 = 1;
    let (call, nothing) = (libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>());
    // SAFETY: with this flag the call reads no memory and only returns a number.
    let kernel = unsafe { libc::syscall(call, nothing, 0_usize, ASK_VERSION) };
    let cap = std::env::var("HEATSHIELD_LANDLOCK_ABI").ok().and_then(|cap| cap.parse().ok());
    ABI::from((kernel as i32).min(cap.unwrap_or(i32::MAX))) as i32
}

/// Confines the calling thread for good.
fn shortfall(abi: i32) -> Result<Option<String>, RulesetError> {
    if let Err(error) = confine_thread(abi) {
        let is_lacking = match (&error, os_error(&error)) {
            // This is the answer to a field that the kernel does not know.
            (RulesetError::CreateRuleset(_), Some(libc::E2BIG)) => true,
            (_, Some(libc::EINVAL | libc::ENOSYS | libc::EOPNOTSUPP | libc::EPERM)) => true,
            _ => false,
        };
        return if is_lacking {
            Ok(Some(format!("rejects ABI {abi}'s rules")))
        } else {
            Err(error)
        };
    }
    let allowed = ATTEMPTS.iter().find(|(since, _, attempt)| *since <= abi && attempt());
    Ok(allowed.map(|(_, what, _)| format!("does not restrict {what}")))
}

fn confine_thread(abi: i32) -> Result<(), RulesetError> {
    let ruleset = denying_all(abi, Network::Denied)?
        .add_rules(path_beneath_rules([DEVICE], AccessFs::ReadFile))?;
    let ruleset = if abi >= AUDITS { ruleset.log_same_exec(false)? } else { ruleset };
    ruleset.restrict_self().map(drop)
}

fn os_error(error: &RulesetError) -> Option<i32> {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error())
}

/// A file of /proc takes the call and stays as it is.
fn truncates() -> bool {
    // SAFETY: the path is a C string that outlives the call.
    unsafe { libc::truncate(c"/proc/thread-self/comm".as_ptr(), 0) == 0 }
}

fn binds() -> bool {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    let any_port = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0);
    socket.and_then(|socket| net::bind(&socket, &any_port)).is_ok()
}

/// Only the driver itself answers that it is no terminal.
fn controls_a_device() -> bool {
    File::open(DEVICE).is_ok_and(|device| {
        // SAFETY: this request takes no argument.
        let refused = unsafe { libc::ioctl(device.as_raw_fd(), libc::TIOCEXCL) } < 0;
        refused && io::Error::last_os_error().raw_os_error() == Some(libc::ENOTTY)
    })
}

/// Connecting a datagram socket sends nothing, and its peer never hears of it.
fn reaches_a_named_socket() -> bool {
    let reaches = |path| UnixDatagram::unbound().and_then(|socket| socket.connect(path)).is_ok();
    ["/dev/log", "/run/systemd/notify"].into_iter().any(reaches)
}
