//! How much a workspace holds, and when that fails a run.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::Storage;
use super::room::Room;
use super::walk::walk;
use crate::confine::path_of;
use crate::policy::{Limit, Limits};

/// The kernel refuses a write whole, so a little may be left in a workspace that takes no more.
const MOST_LEFT_OVER: u64 = 2 << 20;
/// What a run needs for its config dir and its mounts.
const ROOM_FOR_A_RUN: Usage = Usage { bytes: 1 << 20, files: 64, free_files: 0 };

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Allocated, so holes do not count and directories do.
    pub bytes: u64,
    pub files: u64,
    /// An image has an inode for each 4 KiB.
    free_files: u64,
}

/// Watches a workspace during one run.
#[derive(Clone)]
pub struct Meter {
    volume: Arc<File>,
    storage: Storage,
    limits: Limits,
    room: Arc<Room>,
    at_start: Usage,
}

impl Usage {
    pub(super) fn of(volume: &File, storage: Storage) -> Self {
        let mut usage = Self { free_files: u64::MAX, ..Self::default() };
        match (storage, rustix::fs::fstatvfs(volume)) {
            (Storage::Image, Ok(found)) => {
                usage.bytes = (found.f_blocks - found.f_bfree) * found.f_frsize;
                (usage.files, usage.free_files) = (found.f_files - found.f_ffree, found.f_ffree);
            }
            // A running tenant can end a walk early, by moving a directory. The last one is whole.
            _ => _ = usage.add_tree(volume),
        }
        usage
    }

    fn add_tree(&mut self, top: &File) -> io::Result<()> {
        let mut linked = HashSet::new();
        walk(&path_of(top), |_, _, found| {
            if found.is_dir() || found.links == 1 || linked.insert(found.inode) {
                self.bytes += found.allocated;
                self.files += 1;
            }
            Ok(())
        })
    }

    fn breach(self, limits: &Limits) -> Option<Limit> {
        let is_full = |disk: u64| self.bytes > disk - MOST_LEFT_OVER.min(disk / 16);
        if limits.files.is_some_and(|files| self.files > files) {
            Some(Limit::Files)
        } else {
            (self.free_files == 0 || limits.disk.is_some_and(is_full)).then_some(Limit::Disk)
        }
    }

    fn with_a_run(self) -> Self {
        Self {
            bytes: self.bytes + ROOM_FOR_A_RUN.bytes,
            files: self.files + ROOM_FOR_A_RUN.files,
            free_files: self.free_files.saturating_sub(ROOM_FOR_A_RUN.files),
        }
    }

    pub fn has_room_for_a_run(self, limits: &Limits) -> bool {
        self.with_a_run().breach(limits).is_none()
    }
}

impl Meter {
    pub(super) fn start(
        volume: Arc<File>,
        storage: Storage,
        limits: &Limits,
        room: Arc<Room>,
    ) -> Self {
        let at_start = Usage::of(&volume, storage);
        Self { volume, storage, limits: limits.clone(), room, at_start }
    }

    /// A run that found its workspace full goes on unless it adds to it, so that it can delete.
    pub fn breach(&self) -> Option<Limit> {
        let (now, most) = (Usage::of(&self.volume, self.storage), self.at_start.with_a_run());
        let has_grown = now.bytes > most.bytes || now.files > most.files;
        // Others may have taken the room that there was when this run began.
        if has_grown && !self.room.is_left_after(now.bytes.saturating_sub(self.at_start.bytes)) {
            return Some(Limit::Disk);
        }
        now.breach(&self.limits)
            .filter(|_| has_grown || self.at_start.has_room_for_a_run(&self.limits))
    }

    /// In a full workspace writes fail, which a script may ignore. So a run that leaves it full has
    /// failed, unless it has made room.
    pub fn last_look(&self) -> (u64, Option<Limit>) {
        let (now, before) = (Usage::of(&self.volume, self.storage), self.at_start);
        let has_shrunk = now.bytes <= before.bytes
            && now.files <= before.files
            && (now.bytes, now.files) != (before.bytes, before.files);
        (now.bytes, now.breach(&self.limits).filter(|_| !has_shrunk))
    }
}
