//! Chores of our own processes for which no safe interface exists.

use std::ffi::{c_int, c_void};
use std::{io, ptr, slice};

use rustix::process::Pid;

/// The standard library spawns cheaply only if it finds this function, and a static link leaves it
/// out unless something names it. A fork's cost would grow with the pass's memory.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[used]
static SPAWN_IN_DIRECTORY: unsafe extern "C" fn(
    *mut libc::posix_spawn_file_actions_t,
    *const libc::c_char,
) -> c_int = libc::posix_spawn_file_actions_addchdir_np;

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

/// Unmaps the pages of this binary that have been used so far. They stay in the page cache, where the
/// kernel can now take them first, and those that are needed again come back by themselves.
pub fn release_code() {
    unsafe extern "C" fn release(
        binary: *mut libc::dl_phdr_info,
        _: usize,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: libc passes a valid description, whose headers are mapped for good.
        let (base, headers) = unsafe {
            let binary = &*binary;
            (binary.dlpi_addr, slice::from_raw_parts(binary.dlpi_phdr, binary.dlpi_phnum.into()))
        };
        let page = rustix::param::page_size() as u64;
        for header in headers {
            let start = (base + header.p_vaddr).next_multiple_of(page);
            let length =
                (base + header.p_vaddr + header.p_filesz).saturating_sub(start) / page * page;
            if header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0 {
                // SAFETY: these whole pages have never been writable, so the file has their content.
                unsafe {
                    libc::madvise(start as *mut c_void, length as usize, libc::MADV_DONTNEED)
                };
            }
        }
        // The first object is the program, and this ends the listing.
        1
    }
    // SAFETY: the callback does not use the pointer that is passed on to it.
    unsafe { libc::dl_iterate_phdr(Some(release), ptr::null_mut()) };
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
