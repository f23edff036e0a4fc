//! Seccomp: closes what Landlock leaves open.
//!
//! A worker runs only our code, so it gets a short list of what it may call. A program may be
//! anything, so it gets a list of what it may not.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::traced::{FILE_CALLS, OTHER_CALLS, PRIVILEGED_CALLS};
use super::{Role, Wall};

/// Calls by number. One with no rules always matches.
type Calls = BTreeMap<c_long, Vec<SeccompRule>>;

#[rustfmt::skip]
const WORKER_ALLOWED: &[c_long] = &[
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev,
    SYS_openat, SYS_openat2, SYS_close, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx,
    SYS_getdents64, SYS_readlinkat, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_linkat,
    SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_faccessat, SYS_faccessat2,
    SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk, SYS_membarrier,
    SYS_futex, SYS_ppoll, SYS_sched_yield, SYS_sched_getaffinity, SYS_set_robust_list, SYS_rseq,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_getrandom,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_getpid, SYS_gettid, SYS_exit, SYS_exit_group,
    #[cfg(target_arch = "x86_64")] SYS_renameat,
    #[cfg(target_arch = "aarch64")] 38, // renameat, which libc does not name there
];

#[rustfmt::skip]
const PROGRAM_DENIED: &[c_long] = &[
    // Other processes.
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd, SYS_kcmp,
    // Ways to new privileges, and kernel code that scripts do not need.
    SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree,
    SYS_fsopen, SYS_fsmount, SYS_move_mount, SYS_mount_setattr, SYS_open_by_handle_at, SYS_bpf,
    SYS_perf_event_open, SYS_userfaultfd, SYS_keyctl, SYS_add_key, SYS_request_key, SYS_syslog,
    SYS_fanotify_init,
];

/// Memory and queues that outlive the run, or that polling does not count. Packages' scripts start
/// databases that need them, so root of a copy has them, in an IPC namespace of its own.
#[rustfmt::skip]
const SHARED_MEMORY: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_semget,
    SYS_semop, SYS_semtimedop, SYS_semctl, SYS_mq_open, SYS_mq_unlink,
];

/// Reported as missing, which makes libraries fall back on calls that a filter can inspect.
#[rustfmt::skip]
const PROGRAM_HIDDEN: &[c_long] = &[
    SYS_clone3, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register,
    SYS_memfd_secret,
];

/// The calls that change extended attributes. The last two are `setxattrat` and `removexattrat`.
#[rustfmt::skip]
const ATTRIBUTE_CALLS: &[c_long] = &[
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    463, 466,
];

pub fn filters(wall: &Wall, role: Role) -> Result<Vec<BpfProgram>> {
    let mut filters = Vec::new();
    // Before ABI 3, Landlock lets whoever can name a file truncate it.
    let is_root_of_copy = role == Role::Program && wall.root_of.is_some();
    if (1..3).contains(&wall.landlock) && !is_root_of_copy {
        filters.push(deny(truncation()?, EACCES)?);
        filters.push(deny(always(&[SYS_openat2]), ENOSYS)?);
    }
    match role {
        // This filter comes last, because it forbids adding others.
        Role::Worker => {
            let missing = SeccompAction::Errno(ENOSYS as u32);
            filters.push(compile(worker_calls()?, missing, SeccompAction::Allow)?);
        }
        Role::Program if is_root_of_copy => {
            filters.push(deny(program_calls(wall)?, EPERM)?);
            filters.push(deny(always(PROGRAM_HIDDEN), ENOSYS)?);
            // Other families reach drivers, and vsock reaches the hypervisor from any namespace.
            let others = none_of(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK])?;
            let calls = [SYS_socket, SYS_socketpair].map(|call| (call, vec![others.clone()]));
            filters.push(deny(calls.into(), EAFNOSUPPORT)?);
        }
        Role::Program => {
            filters.push(deny(confined_calls(wall)?, EPERM)?);
            filters.push(deny(always(&[PROGRAM_HIDDEN, &[SYS_memfd_create]].concat()), ENOSYS)?);
            // Whoever may write a file may set its attributes, and Landlock does not guard them.
            // With this error, tools such as `cp -a` go on as on a file system that has none.
            if wall.view.is_none() {
                filters.push(deny(always(ATTRIBUTE_CALLS), EOPNOTSUPP)?);
            }
        }
    }
    // Reserving space is quicker than the polling of `disk`, which a planned host script does not
    // have. Only with this error do glibc and databases fall back on writing.
    if role == Role::Program && !(is_root_of_copy && wall.is_traced && wall.file_size.is_none()) {
        filters.push(deny(always(&[SYS_fallocate]), EOPNOTSUPP)?);
    }
    if role == Role::Program && wall.is_traced {
        filters.push(compile(traced_calls()?, SeccompAction::Allow, SeccompAction::Trace(0))?);
    }
    #[cfg(target_arch = "x86_64")]
    filters.extend((role == Role::Program).then(deny_x32));
    Ok(filters)
}

fn worker_calls() -> Result<Calls> {
    let mut calls = always(WORKER_ALLOWED);
    // Threads, but no processes.
    calls.insert(SYS_clone, vec![masked(0, CLONE_THREAD, CLONE_THREAD)?]);
    // `abort` signals this process, and no other.
    calls.insert(SYS_tgkill, vec![equal(0, std::process::id() as c_int)?]);
    // Not F_SETOWN, which signals any process.
    let commands = [F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC];
    calls.insert(SYS_fcntl, commands.map(|one| equal(1, one)).into_iter().collect::<Result<_>>()?);
    // Times of open files only, since Landlock does not guard them.
    let no_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, 0)?;
    calls.insert(SYS_utimensat, vec![SeccompRule::new(vec![no_path])?]);
    Ok(calls)
}

fn traced_calls() -> Result<Calls> {
    let mut calls = always(&[PRIVILEGED_CALLS, OTHER_CALLS].concat());
    calls.extend(FILE_CALLS.iter().map(|(number, ..)| (*number, Vec::new())));
    // Netlink's clients pass no flags, and most other callers do.
    calls.insert(SYS_sendmsg, vec![equal(2, 0)?]);
    Ok(calls)
}

fn program_calls(wall: &Wall) -> Result<Calls> {
    let mut calls = always(PROGRAM_DENIED);
    calls.retain(|number, _| !(wall.is_traced && PRIVILEGED_CALLS.contains(number)));
    // Every other new namespace needs this one first.
    calls.insert(SYS_clone, vec![masked(0, CLONE_NEWUSER, CLONE_NEWUSER)?]);
    // A lease on a file in a grant would stall root's programs.
    calls.insert(SYS_fcntl, vec![equal(1, F_SETLEASE)?]);
    Ok(calls)
}

fn confined_calls(wall: &Wall) -> Result<Calls> {
    let mut calls = program_calls(wall)?;
    calls.extend(always(SHARED_MEMORY));
    if wall.view.is_some() {
        calls.insert(SYS_socket, sockets_beyond_loopback(wall)?);
    } else {
        // Landlock leaves UDP and Unix sockets open on most kernels.
        calls.extend(always(&[SYS_socket, SYS_bind, SYS_connect]));
    }
    // A datagram pair can send to any named socket. Raw means datagram here.
    calls.insert(SYS_socketpair, vec![masked(1, 0xf, SOCK_DGRAM)?, masked(1, 0xf, SOCK_RAW)?]);
    // The limits of another process with this uid.
    let nonzero =
        |argument| SeccompCondition::new(argument, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0);
    calls.insert(SYS_prlimit64, vec![SeccompRule::new(vec![nonzero(0)?, nonzero(2)?])?]);
    Ok(calls)
}

/// All but streams, and the netlink socket by which a program lists its interfaces.
fn sockets_beyond_loopback(wall: &Wall) -> Result<Vec<SeccompRule>> {
    let mut families = vec![AF_INET, AF_INET6, AF_NETLINK];
    // A grant may hold a service's socket, which Landlock guards only from ABI 9.
    if wall.landlock >= 9 || wall.read.is_empty() && wall.write.is_empty() {
        families.push(AF_UNIX);
    }
    let is_not = |argument, value| condition(argument, SeccompCmpOp::Ne, value);
    let of_type = |kind| condition(1, SeccompCmpOp::MaskedEq(0xf), kind);
    let mut rules = vec![none_of(0, &families)?];
    for kind in [SOCK_DGRAM, SOCK_RAW] {
        rules.push(SeccompRule::new(vec![is_not(0, AF_NETLINK)?, of_type(kind)?])?);
    }
    let is_netlink = condition(0, SeccompCmpOp::Eq, AF_NETLINK)?;
    rules.push(SeccompRule::new(vec![is_netlink, is_not(2, NETLINK_ROUTE)?])?);
    Ok(rules)
}

fn truncation() -> Result<Calls> {
    let without_writing = |flags: u8| -> Result<Vec<SeccompRule>> {
        let mask = O_TRUNC | 3;
        Ok(vec![masked(flags, mask, O_TRUNC | O_RDONLY)?, masked(flags, mask, mask)?])
    };
    let mut calls = always(&[SYS_truncate]);
    calls.insert(SYS_openat, without_writing(2)?);
    #[cfg(target_arch = "x86_64")]
    calls.insert(SYS_open, without_writing(1)?);
    Ok(calls)
}

/// The x32 ABI has every call again under a higher number, which would slip past a deny list.
#[cfg(target_arch = "x86_64")]
fn deny_x32() -> BpfProgram {
    let step =
        |code: u32, jf: u8, k: u32| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JGE | BPF_K, 1, 0x4000_0000),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ]
}

fn always(numbers: &[c_long]) -> Calls {
    numbers.iter().map(|number| (*number, Vec::new())).collect()
}

fn equal(argument: u8, value: c_int) -> Result<SeccompRule> {
    masked(argument, -1, value)
}

fn masked(argument: u8, mask: c_int, value: c_int) -> Result<SeccompRule> {
    let test = SeccompCmpOp::MaskedEq((mask as u32).into());
    Ok(SeccompRule::new(vec![condition(argument, test, value)?])?)
}

fn none_of(argument: u8, values: &[c_int]) -> Result<SeccompRule> {
    let differs = |value: &c_int| condition(argument, SeccompCmpOp::Ne, *value);
    Ok(SeccompRule::new(values.iter().map(differs).collect::<Result<_>>()?)?)
}

fn condition(argument: u8, test: SeccompCmpOp, value: c_int) -> Result<SeccompCondition> {
    Ok(SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64)?)
}

fn deny(calls: Calls, errno: c_int) -> Result<BpfProgram> {
    compile(calls, SeccompAction::Allow, SeccompAction::Errno(errno as u32))
}

fn compile(calls: Calls, others: SeccompAction, listed: SeccompAction) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(calls, others, listed, architecture)?.try_into()?)
}
