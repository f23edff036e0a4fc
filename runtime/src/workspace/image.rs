//! A workspace as a sparse ext4 image, which the kernel holds to `disk`.
//!
//! The image is somewhat larger than `disk`, and at each mount the rest is set aside as reserved. So
//! a lower bound takes no change to the image, and a higher one only ever grows it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::StatVfsMountFlags;
use rustix::io::Errno;

use super::{Wait, lock};
use crate::confine::loop_device::LoopDevice;
use crate::confine::mounts::{FileSystem, Tree};
use crate::confine::selinux::output_in_our_domain;
use crate::files;
use crate::text::clipped;

const BLOCK: u32 = 4096;
const TOOLS: [&str; 3] = ["mke2fs", "e2fsck", "resize2fs"];
const TOOL_DIRS: [&str; 4] = ["/usr/sbin", "/sbin", "/usr/bin", "/bin"];
/// The machine's mke2fs.conf is not read, since a feature that it adds may be new to the kernel.
const FORMAT: &str = "-q -F -b 4096 -I 256 -i 4096 -m 0 -J size=8 \
    -E lazy_itable_init=1,lazy_journal_init=1,nodiscard \
    -O none,has_journal,extent,huge_file,large_file,flex_bg,metadata_csum,64bit,dir_nlink,dir_index,\
    extra_isize,sparse_super,filetype,ext_attr";
/// `discard` gives deleted files' room back to the machine. The inode tables are holes, so they need
/// no zeroing.
const MOUNT_FLAGS: [&std::ffi::CStr; 2] = [c"discard", c"noinit_itable"];
/// Where the superblock says that the kernel has met an error, as ext4(5) and e2fsck know it.
const STATE_OFFSET: u64 = 1024 + 58;
const HAS_ERRORS: u8 = 2;
/// With blocks of 4 KiB, no file on ext4 can reach 16 TiB.
const LARGEST: u64 = 8 << 40;
const OVERHEAD: u64 = 24 << 20;

/// A mounted image.
pub struct Image {
    /// Its directory in /sys.
    settings: PathBuf,
}

/// Why this machine cannot keep a workspace in an image, if it cannot.
pub fn check_machine() -> Result<(), String> {
    TOOLS.iter().try_for_each(|name| tool(name).map(drop)).map_err(|error| error.to_string())?;
    LoopDevice::check().map_err(|error| format!("no loop device can be had: {error}"))?;
    FileSystem::new(c"ext4").map_err(|error| format!("ext4 cannot be mounted: {error}"))?;
    match rustix::fs::statvfs("/sys/fs/ext4") {
        Ok(found) if !found.f_flag.contains(StatVfsMountFlags::RDONLY) => Ok(()),
        _ => Err("/sys/fs/ext4 cannot be written".into()),
    }
}

/// Leaves room for the inode tables, the journal and what ext4 keeps back for itself.
fn size_for(disk: u64) -> u64 {
    let disk = disk.min(LARGEST);
    (disk + disk / 8 + OVERHEAD).next_multiple_of(1 << 20)
}

pub fn create(path: &Path, disk: u64) -> Result<()> {
    replace(path, |draft, file| {
        file.set_len(size_for(disk))?;
        run("mke2fs", FORMAT, (draft, file), 0)
    })
    .with_context(|| format!("failed to make {}", path.display()))
}

/// Repairs the image if the kernel has met an error in it, as it does when the machine's disk is
/// full. Returns whether it had to.
pub fn repair(path: &Path) -> Result<bool> {
    let (image, mut state) = (lock(path, Wait::Patiently)?, [0]);
    if image.read_exact_at(&mut state, STATE_OFFSET).is_err() || state[0] & HAS_ERRORS == 0 {
        return Ok(false);
    }
    tracing::warn!("{} has errors, and its repair may lose files", path.display());
    run("e2fsck", "-f -y", (path, &image), 1).with_context(|| {
        format!("failed to repair {}; restore it, or reset the workspace", path.display())
    })?;
    Ok(true)
}

/// Grows the image if `disk` has been raised, unless that would take more than `spare` bytes of the
/// machine's disk. Returns how much of `disk` it can then hold.
pub fn grow(path: &Path, disk: u64, spare: u64) -> Result<u64> {
    let image = lock(path, Wait::Patiently)?;
    files::remove(&draft_of(path))?;
    let found = image.metadata()?;
    if found.len() >= size_for(disk) {
        return Ok(disk);
    } else if found.blocks() * 512 >= spare {
        return Ok(found.len().saturating_sub(OVERHEAD) / 9 * 8);
    }
    // A power cut during resize2fs can ruin an image, so it gets a copy.
    replace(path, |draft, file| {
        copy_data(&image, file)?;
        file.set_len(size_for(disk))?;
        run("e2fsck", "-f -y", (draft, file), 1)?;
        run("resize2fs", "-f", (draft, file), 0)
    })
    .with_context(|| format!("failed to grow {}; lower `disk` again", path.display()))?;
    Ok(disk)
}

/// It has a fixed name, so that one which a crash has left is found.
fn draft_of(path: &Path) -> PathBuf {
    path.with_extension("new")
}

fn replace(path: &Path, fill: impl FnOnce(&Path, &File) -> Result<()>) -> Result<()> {
    let draft = draft_of(path);
    files::remove(&draft)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let filled = fill(&draft, &file).and_then(|()| Ok(file.sync_all()?));
    filled.inspect_err(|_| _ = files::remove(&draft))?;
    fs::rename(&draft, path)?;
    Ok(files::sync_parent(path)?)
}

/// The tenant's directory must be locked.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let image = lock(from, Wait::Patiently)?;
    let copy = File::options().write(true).create_new(true).mode(0o600).open(to)?;
    copy_data(&image, &copy)?;
    Ok(copy.set_len(image.metadata()?.len())?)
}

fn copy_data(mut from: &File, mut to: &File) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match rustix::fs::seek(from, rustix::fs::SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Ok(()),
            start => start?,
        };
        end = rustix::fs::seek(from, rustix::fs::SeekFrom::Hole(start))?;
        from.seek(SeekFrom::Start(start)).and(to.seek(SeekFrom::Start(start)))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}

fn tool(name: &str) -> Result<PathBuf> {
    let mut places = TOOL_DIRS.iter().map(|dir| Path::new(dir).join(name));
    let found = places.find(|path| files::is_executable(path));
    found.with_context(|| format!("{name}, of the package e2fsprogs, is not installed"))
}

/// A status up to `worst` is a success. The tool gets the open image too, so that it holds the lock
/// even if this process is killed.
fn run(name: &str, arguments: &str, (image, open): (&Path, &File), worst: i32) -> Result<()> {
    let mut command = Command::new(tool(name)?);
    command.args(arguments.split_whitespace()).arg(image).stdin(open.try_clone()?);
    let ran = output_in_our_domain(command.env_clear().env("MKE2FS_CONFIG", "/dev/null"))?;
    ensure!(
        ran.status.code().is_some_and(|code| code <= worst),
        "{name} failed ({}): {}",
        ran.status,
        clipped(String::from_utf8_lossy(&ran.stderr).trim(), 500)
    );
    Ok(())
}

impl Image {
    /// The loop device holds the lock on the image until the kernel has unmounted it. So even the
    /// mounts of a killed pass keep the next run waiting.
    pub fn mount(path: &Path) -> Result<(Tree, Self)> {
        let image = lock(path, Wait::Patiently)?;
        let device = LoopDevice::showing(&image, BLOCK).with_context(|| {
            format!("failed to get a loop device for {}; try `modprobe loop`", path.display())
        })?;
        let mount = || {
            let file_system = FileSystem::new(c"ext4")?;
            file_system
                .set(c"source", Some(&CString::new(device.path().display().to_string())?))?;
            file_system.set(c"errors", Some(c"remount-ro"))?;
            MOUNT_FLAGS.iter().try_for_each(|flag| file_system.set(flag, None))?;
            file_system.mount()
        };
        let tree = mount().with_context(|| {
            format!(
                "failed to mount {}; check that its disk has room, and repair it with e2fsck or \
                 reset the workspace",
                path.display()
            )
        })?;
        Ok((tree, Self { settings: Path::new("/sys/fs/ext4").join(&device.name) }))
    }

    pub fn bound(&self, volume: &File, disk: u64) -> io::Result<()> {
        let blocks = rustix::fs::fstatvfs(volume)?.f_blocks;
        let spare = blocks.saturating_sub(disk.min(LARGEST) / u64::from(BLOCK));
        fs::write(self.settings.join("reserved_clusters"), spare.to_string())
    }
}
