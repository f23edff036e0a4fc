//! Has a program's system calls wait for the pass, as seccomp_unotify(2) describes.
//!
//! A program can change a call's arguments after they were read. So this serves to inform and to
//! prepare, and never to enforce.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter};

use super::raw::checked;

/// Where the held calls arrive. Once it is closed, they fail with ENOSYS.
pub struct Listener(pub OwnedFd);

/// A call that waits for [`Listener::release`].
pub struct HeldCall(seccomp_notif);

/// Holds these calls of this thread, and of all that it starts. A process has at most one listener.
pub fn hold(calls: &[c_long]) -> io::Result<Listener> {
    let step = |code: u32, jf: u8, k: u32| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in calls {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, *call as u32));
        steps.push(step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_USER_NOTIF));
    }
    steps.push(step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // Without the second flag, any signal would fail a held call with an EINTR that it never gives.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `program` and its steps outlive the call, which copies them.
    let fd = checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(Listener(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
}

impl Listener {
    /// Waits for the next call. It is an error if a signal has interrupted that one meanwhile.
    pub fn receive(&self) -> io::Result<HeldCall> {
        // SAFETY: it holds only integers, and the kernel wants them zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        // SAFETY: this request writes one `seccomp_notif`.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut call) }.into())?;
        Ok(HeldCall(call))
    }

    /// Lets the call go on, or fails it. It is an error if its process has been killed meanwhile.
    pub fn release(&self, call: &HeldCall, outcome: io::Result<()>) -> io::Result<()> {
        let (error, flags) = match outcome {
            Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (-error.raw_os_error().unwrap_or(libc::ETIMEDOUT), 0),
        };
        let mut answer = seccomp_notif_resp { id: call.0.id, val: 0, error, flags };
        let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
        // SAFETY: this request reads one `seccomp_notif_resp`.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut answer) }.into())?;
        Ok(())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl HeldCall {
    /// Fills `buffer` from where an argument points, as far as there is memory. Returns that part.
    pub fn read<'a>(&self, argument: usize, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let memory = File::open(format!("/proc/{}/mem", self.0.pid))?;
        let count = memory.read_at(buffer, self.0.data.args[argument])?;
        Ok(&buffer[..count])
    }

    /// A path to the caller's descriptor that an argument names.
    pub fn descriptor(&self, argument: usize) -> PathBuf {
        format!("/proc/{}/fd/{}", self.0.pid, self.0.data.args[argument] as i32).into()
    }
}
