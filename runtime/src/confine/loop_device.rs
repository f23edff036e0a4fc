//! Loop devices, which show a file as a disk.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use super::raw::checked;

const CONTROL: &str = "/dev/loop-control";
const GET_FREE: libc::c_ulong = 0x4C82;
const CONFIGURE: libc::c_ulong = 0x4C0A;
const AUTOCLEAR: u32 = 4;
/// Without this, the kernel would cache each block twice.
const DIRECT_IO: u32 = 16;
/// Another process may take a free device before we do.
const ATTEMPTS: usize = 1000;

/// `struct loop_config` of linux/loop.h, with the fields that stay zero run together.
#[repr(C)]
struct Config {
    file: u32,
    block_size: u32,
    before_flags: [u32; 13],
    flags: u32,
    after_flags: [u64; 30],
}

const _: () = assert!(size_of::<Config>() == 304);

/// The kernel frees the device when this is dropped and nothing is mounted from it.
pub struct LoopDevice {
    /// Such as `loop3`.
    pub name: String,
    device: File,
}

impl LoopDevice {
    /// Whether this machine has loop devices.
    pub fn check() -> io::Result<()> {
        Self::retrying(Self::free).map(drop)
    }

    /// Opens one that shows no file yet.
    fn free() -> io::Result<Self> {
        let control = File::open(CONTROL)?;
        // SAFETY: this command takes no argument.
        let number = checked(unsafe { libc::ioctl(control.as_raw_fd(), GET_FREE as _) }.into())?;
        let device = File::options().read(true).write(true).open(format!("/dev/loop{number}"))?;
        Ok(Self { name: format!("loop{number}"), device })
    }

    /// The device keeps `file` open, and so holds any `flock` on it for as long as it is in use.
    pub fn showing(file: &File, block_size: u32) -> io::Result<Self> {
        let config = Config {
            file: file.as_raw_fd() as u32,
            block_size,
            before_flags: [0; 13],
            flags: AUTOCLEAR | DIRECT_IO,
            after_flags: [0; 30],
        };
        Self::retrying(|| {
            let free = Self::free()?;
            let device = free.device.as_raw_fd();
            // SAFETY: `config` has the layout that this command reads, and outlives the call.
            let done = unsafe { libc::ioctl(device, CONFIGURE as _, &raw const config) };
            checked(done.into()).map(|_| free)
        })
    }

    fn retrying(attempt: impl Fn() -> io::Result<Self>) -> io::Result<Self> {
        for _ in 0..ATTEMPTS {
            match attempt() {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EBUSY | libc::ENXIO)) => {}
                attached => return attached,
            }
        }
        Err(io::Error::from_raw_os_error(libc::EBUSY))
    }

    pub fn path(&self) -> PathBuf {
        format!("/dev/{}", self.name).into()
    }
}
