//! The system calls at which the programs of a plan stop for its tracer.

use libc::*;

/// How a call uses the file that it names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// It needs only the directories above the file.
    Look,
    /// It needs the content. In a copy, so does any change of the file.
    Content,
    /// Like `Content`, with open flags in this argument.
    Open(usize),
    /// It asks for the permissions in this argument.
    Access(usize),
    Execute,
}

/// Each with the argument that holds the path. Unless that is the first, a directory precedes it.
#[rustfmt::skip]
pub const FILE_CALLS: &[(c_long, usize, Usage)] = &[
    (SYS_openat, 1, Usage::Open(2)), (SYS_openat2, 1, Usage::Content),
    (SYS_execve, 0, Usage::Execute),
    (SYS_newfstatat, 1, Usage::Look), (SYS_statx, 1, Usage::Look), (SYS_chdir, 0, Usage::Look),
    (SYS_faccessat, 1, Usage::Access(2)), (SYS_faccessat2, 1, Usage::Access(2)),
    (SYS_readlinkat, 1, Usage::Look),
    (SYS_fchmodat, 1, Usage::Content), (SYS_fchownat, 1, Usage::Content),
    (SYS_utimensat, 1, Usage::Content), (SYS_linkat, 1, Usage::Content),
    (SYS_renameat2, 1, Usage::Content), (SYS_unlinkat, 1, Usage::Look),
    #[cfg(target_arch = "x86_64")] (SYS_open, 0, Usage::Open(1)),
    #[cfg(target_arch = "x86_64")] (SYS_stat, 0, Usage::Look),
    #[cfg(target_arch = "x86_64")] (SYS_lstat, 0, Usage::Look),
    #[cfg(target_arch = "x86_64")] (SYS_access, 0, Usage::Access(1)),
    #[cfg(target_arch = "x86_64")] (SYS_readlink, 0, Usage::Look),
    #[cfg(target_arch = "x86_64")] (SYS_unlink, 0, Usage::Look),
    #[cfg(target_arch = "x86_64")] (SYS_chmod, 0, Usage::Content),
    #[cfg(target_arch = "x86_64")] (SYS_chown, 0, Usage::Content),
    #[cfg(target_arch = "x86_64")] (SYS_link, 0, Usage::Content),
    #[cfg(target_arch = "x86_64")] (SYS_rename, 0, Usage::Content),
];

/// The kernel refuses each of these to a program, for want of a capability. A traced program's
/// filter leaves that to the kernel, since seccomp would otherwise refuse before the tracer hears.
#[rustfmt::skip]
pub(super) const PRIVILEGED_CALLS: &[c_long] = &[
    SYS_mount, SYS_umount2, SYS_fsopen, SYS_chroot, SYS_swapon, SYS_swapoff,
    SYS_init_module, SYS_finit_module, SYS_delete_module,
    SYS_sethostname, SYS_setdomainname, SYS_settimeofday, SYS_clock_settime,
];

#[rustfmt::skip]
pub(super) const OTHER_CALLS: &[c_long] = &[
    SYS_getdents64, SYS_connect, SYS_socket, SYS_mknodat, SYS_kill,
];
