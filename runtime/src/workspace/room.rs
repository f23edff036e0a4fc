//! The room on the machine's disk, which workspaces share with each other and with the journal.
//!
//! Images are sparse, so their bounds may add up to more than there is. An image whose writes the
//! machine refuses can lose what earlier runs have kept, so workspaces stop growing before that.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::IMAGE;

/// Workspaces leave a tenth of the file system free, or this much if that is less.
const LARGEST_RESERVE: u64 = 1 << 30;
/// An empty image takes less than this, once its journal has filled.
pub const FOR_A_NEW_WORKSPACE: u64 = 16 << 20;

/// What this process's runs have written that is still in memory, on its way to their images.
static UNWRITTEN: AtomicU64 = AtomicU64::new(0);

/// One run's use of that room.
pub struct Room {
    dir: PathBuf,
    image_at_start: Option<u64>,
    /// Its part of [`UNWRITTEN`].
    unwritten: AtomicU64,
    is_short: AtomicBool,
}

/// How many more bytes workspaces may take of the file system that holds `dir`.
pub fn spare(dir: &Path) -> u64 {
    match rustix::fs::statvfs(dir) {
        Ok(found) if found.f_blocks > 0 => {
            let reserve = LARGEST_RESERVE.min(found.f_blocks / 10 * found.f_frsize);
            (found.f_bavail * found.f_frsize).saturating_sub(reserve + UNWRITTEN.load(Relaxed))
        }
        // Some file systems have no size.
        _ => u64::MAX,
    }
}

/// What the image in a tenant's directory takes of the machine's disk.
pub fn taken_by_image(dir: &Path) -> Option<u64> {
    dir.join(IMAGE).metadata().ok().map(|image| image.blocks() * 512)
}

impl Room {
    /// `is_short` says that the run has less than its `disk` from the start.
    pub fn new(dir: &Path, is_short: bool) -> Self {
        let (image_at_start, unwritten) = (taken_by_image(dir), AtomicU64::new(0));
        Self { dir: dir.into(), image_at_start, unwritten, is_short: is_short.into() }
    }

    /// Whether any is left, now that the run has added `growth` bytes to its workspace.
    pub fn is_left_after(&self, growth: u64) -> bool {
        if let Some((before, now)) = self.image_at_start.zip(taken_by_image(&self.dir)) {
            self.set_unwritten(growth.saturating_sub(now.saturating_sub(before)));
        }
        let is_left = spare(&self.dir) > 0;
        self.is_short.fetch_or(!is_left, Relaxed);
        is_left
    }

    /// What to tell a run that has met its bound, if the machine set that and not policy.
    pub fn shortage(&self) -> Option<String> {
        self.is_short.load(Relaxed).then(|| shortage(&self.dir))
    }

    fn set_unwritten(&self, bytes: u64) {
        UNWRITTEN.fetch_add(bytes, Relaxed);
        UNWRITTEN.fetch_sub(self.unwritten.swap(bytes, Relaxed), Relaxed);
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.set_unwritten(0);
    }
}

pub fn shortage(dir: &Path) -> String {
    format!(
        "the machine's disk is nearly full, so its workspace cannot grow; make room in {}, for \
         example with `heatshield workspace reset GROUP`",
        dir.parent().unwrap_or(dir).display()
    )
}
