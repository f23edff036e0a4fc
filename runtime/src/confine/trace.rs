//! Follows a tree of processes with ptrace. They stop only at the calls that their seccomp filter
//! hands to a tracer. That filter and their lack of capabilities are the wall; this only looks on.
//!
//! Seccomp's own notifications would be simpler, but a signal interrupts them, and shells do not
//! expect `stat` to fail with EINTR.

use std::collections::HashMap;
use std::io;

use libc::{c_int, c_long, c_void};
use rustix::process::Pid;

use super::raw::checked;

const GET_SYSCALL_INFO: c_long = 0x420e;
/// Where a call's result is among the general registers.
const RESULT_REGISTER: usize = if cfg!(target_arch = "x86_64") { 10 } else { 0 };
/// No read crosses such a boundary, since the next page may not be mapped.
const PAGE: u64 = 4096;

/// A system call that a stopped thread is about to make.
pub struct Call {
    pub thread: Pid,
    pub number: c_long,
    pub arguments: [u64; 6],
}

/// Starts to follow `process` and all that it starts. They are killed if the caller ends.
pub fn seize(process: Pid) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_EXITKILL;
    request(libc::PTRACE_SEIZE as c_long, process, options)
}

/// Returns when no process is left. If `on_call` gives a number and the kernel then refuses the
/// call with EPERM, the caller gets that number as the result instead.
pub fn follow(mut on_call: impl FnMut(&Call) -> Option<i64>) {
    let mut results: HashMap<Pid, i64> = HashMap::new();
    while let Some((thread, status)) = next_event() {
        let result = results.remove(&thread);
        if !libc::WIFSTOPPED(status) {
            continue;
        }
        let (how, signal) = match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                match call_of(thread).and_then(|one| on_call(&one)) {
                    Some(result) => {
                        results.insert(thread, result);
                        (libc::PTRACE_SYSCALL, 0)
                    }
                    None => (libc::PTRACE_CONT, 0),
                }
            }
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
                (libc::PTRACE_LISTEN, 0)
            }
            (0, signal) if signal == libc::SIGTRAP | 0x80 => {
                let _ = result.map(|result| replace_refusal(thread, result));
                (libc::PTRACE_CONT, 0)
            }
            (0, signal) => (libc::PTRACE_CONT, signal),
            _ => (libc::PTRACE_CONT, 0),
        };
        // The thread may have been killed meanwhile.
        let _ = request(how as c_long, thread, signal);
    }
}

fn next_event() -> Option<(Pid, c_int)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        match checked(unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL) }.into()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            waited => return Some((Pid::from_raw(waited.ok()? as i32)?, status)),
        }
    }
}

/// For the requests that take no pointer.
fn request(what: c_long, thread: Pid, value: c_int) -> io::Result<()> {
    let (thread, value) = (c_long::from(thread.as_raw_pid()), c_long::from(value));
    // SAFETY: the kernel takes `value` as a number, and touches none of our memory.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, what, thread, 0_usize, value) }).map(drop)
}

fn call_of(thread: Pid) -> Option<Call> {
    // A header, two pointers, the call's number and its arguments.
    let mut info = [0_u64; 10];
    let (pid, size) = (c_long::from(thread.as_raw_pid()), size_of_val(&info));
    // SAFETY: the kernel writes at most `size` bytes.
    let asked =
        unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, pid, size, info.as_mut_ptr()) };
    checked(asked).ok()?;
    Some(Call { thread, number: info[3] as c_long, arguments: *info.last_chunk()? })
}

fn replace_refusal(thread: Pid, result: i64) -> io::Result<()> {
    let mut registers = [0_i64; 34];
    let mut span =
        libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
    let (pid, set) = (c_long::from(thread.as_raw_pid()), c_long::from(libc::NT_PRSTATUS));
    let transfer = |what: c_long, span: &mut libc::iovec| {
        // SAFETY: `span` describes `registers`, and the kernel only ever shortens it.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, what, pid, set, &raw mut *span) })
    };
    transfer(libc::PTRACE_GETREGSET as c_long, &mut span)?;
    if registers[RESULT_REGISTER] == -i64::from(libc::EPERM) {
        registers[RESULT_REGISTER] = result;
        span.iov_base = registers.as_mut_ptr().cast();
        transfer(libc::PTRACE_SETREGSET as c_long, &mut span)?;
    }
    Ok(())
}

impl Call {
    /// Bytes of the caller's memory. Its other threads may change them at any time.
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0_u8; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: length };
        let thread = self.thread.as_raw_pid();
        // SAFETY: `ours` describes `bytes`. The other address is not in this process.
        let count =
            unsafe { libc::process_vm_readv(thread, &raw const ours, 1, &raw const theirs, 1, 0) };
        (usize::try_from(count) == Ok(length)).then_some(bytes)
    }

    /// A C string in the caller's memory, if it is no longer than a path can be.
    pub fn string(&self, mut address: u64) -> Option<Vec<u8>> {
        let mut string = Vec::new();
        while string.len() < libc::PATH_MAX as usize {
            let piece = self.bytes(address, (PAGE - address % PAGE).min(256) as usize)?;
            if let Some(end) = piece.iter().position(|byte| *byte == 0) {
                string.extend(&piece[..end]);
                return Some(string);
            }
            address = address.checked_add(piece.len() as u64)?;
            string.extend(piece);
        }
        None
    }
}
