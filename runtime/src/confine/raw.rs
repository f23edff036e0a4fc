//! Chores of our own processes for which no safe interface exists.

use std::io;

use rustix::process::Pid;

/// The standard library spawns cheaply only if it finds this function, and a static link leaves it
/// out unless something names it. A fork's cost would grow with the pass's memory.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[used]
static SPAWN_IN_DIRECTORY: unsafe extern "C" fn(
    *mut libc::posix_spawn_file_actions_t,
    *const libc::c_char,
) -> libc::c_int = libc::posix_spawn_file_actions_addchdir_np;

/// Closes every descriptor above stderr. Whoever started the agent may have leaked some into it.
pub fn close_inherited() -> io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<io::Result<Vec<_>>>()? {
        if let Ok(descriptor @ 3..) = name.to_string_lossy().parse() {
            // SAFETY: callers do this first of all, when no value owns such a descriptor. The
            // listing's own is closed already, which makes that call fail harmlessly.
            unsafe { libc::close(descriptor) };
        }
    }
    Ok(())
}

/// Makes each large buffer a mapping of its own, which goes back to the kernel when it is freed.
/// Otherwise glibc keeps one as large as the metadata for every thread that has ever polled.
pub fn map_large_buffers() {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes no pointer, and locks the allocator itself.
        unsafe { libc::mallopt(setting, 1 << 20) };
    }
}

/// Hands freed memory back to the kernel, which glibc does not do by itself after a large parse.
pub fn release_memory() {
    // SAFETY: it takes no pointer, and locks the allocator itself.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Forks a child of this process's parent, which can then wait for it. `None` in that child.
/// The caller must have a single thread.
pub fn fork_as_sibling() -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(libc::CLONE_PARENT | libc::SIGCHLD);
    // SAFETY: with no stack and no shared memory, this is `fork`. With one thread no lock is held,
    // so the child misses nothing by skipping libc's fork handlers.
    match unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid as i32)),
    }
}

pub(super) fn checked(returned: libc::c_long) -> io::Result<libc::c_long> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}
