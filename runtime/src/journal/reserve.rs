//! Where the journal notes a deployment's end when it cannot make any file, as with no free inodes.
//!
//! Heat may be told that a deployment did not run only if something keeps it from running later.
//! So we keep a file that is made in advance and overwritten in place. A disk that was full from
//! the very start has none, and then one under `/var/run` has to do, until the next reboot.
//!
//! Each slot is a line of fixed length, which lies within one sector and so is never torn: `U ID`
//! for a result that is still to be sent, `S ID` for one that has been, or else blank.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::Journal;
use super::disk::Wait;
use crate::model::DeploymentId;

const SLOT_SIZE: usize = 256;
/// When these are taken, further deployments wait unanswered for room.
const SLOTS: usize = 64;
const NO_FILE: [ErrorKind; 3] =
    [ErrorKind::NotFound, ErrorKind::NotADirectory, ErrorKind::IsADirectory];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Unsent,
    Sent,
}

impl Journal {
    /// Makes the reserve while there is room, and moves what it holds into the journal's files.
    pub fn restock_reserve(&self) {
        let [durable, _] = &self.reserves;
        let found = self.disk.read(durable);
        if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::IsADirectory) {
            let _ = self.disk.remove(durable);
        }
        if found.map_or(true, |bytes| bytes.len() < SLOT_SIZE * SLOTS) {
            let _ = self.change_reserve(durable, |_| Ok(()));
        }
        for claim in self.reserved().iter().filter_map(|id| self.try_claim(id)) {
            let _ = claim.leave_reserve();
        }
    }

    pub(super) fn reserved(&self) -> Vec<DeploymentId> {
        let all = self.reserves.iter().flat_map(|file| self.slots_in(file).unwrap_or_default());
        all.map(|(id, _)| id).collect()
    }

    pub(super) fn slot(&self, id: &DeploymentId) -> io::Result<Option<Slot>> {
        Ok(self.find_slot(id)?.map(|(_, slot)| slot))
    }

    /// Durably sets a deployment's slot, or with `None` frees it.
    pub(super) fn reserve(&self, id: &DeploymentId, slot: Option<Slot>) -> io::Result<()> {
        let line = match slot {
            Some(Slot::Unsent) => format!("U {id}"),
            Some(Slot::Sent) => format!("S {id}"),
            None => String::new(),
        };
        let set = |bytes: &mut [u8]| {
            let holder = |holder: Option<&DeploymentId>| {
                let mut slots = bytes.chunks(SLOT_SIZE).map(parse);
                slots.position(|found| found.as_ref().map(|(id, _)| id) == holder)
            };
            let index = holder(Some(id)).or(holder(None)).ok_or(ErrorKind::StorageFull)?;
            let padded = format!("{line:width$}\n", width = SLOT_SIZE - 1);
            bytes[index * SLOT_SIZE..][..SLOT_SIZE].copy_from_slice(padded.as_bytes());
            Ok(())
        };
        let [durable, volatile] = &self.reserves;
        match self.find_slot(id)? {
            Some((file, _)) => self.change_reserve(file, set),
            None if self.disk.exists(durable)? && !self.disk.read(durable)?.is_empty() => {
                self.change_reserve(durable, set)
            }
            None => self.change_reserve(volatile, set),
        }
    }

    fn find_slot(&self, id: &DeploymentId) -> io::Result<Option<(&Path, Slot)>> {
        for file in &self.reserves {
            if let Some((_, slot)) = self.slots_in(file)?.into_iter().find(|(one, _)| one == id) {
                return Ok(Some((file, slot)));
            }
        }
        Ok(None)
    }

    fn slots_in(&self, file: &Path) -> io::Result<Vec<(DeploymentId, Slot)>> {
        match self.disk.read(file) {
            Err(error) if NO_FILE.contains(&error.kind()) => Ok(Vec::new()),
            bytes => Ok(bytes?.chunks(SLOT_SIZE).filter_map(parse).collect()),
        }
    }

    fn change_reserve(
        &self,
        file: &Path,
        change: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let dir = file.parent().unwrap_or(file);
        self.disk.create_dir(dir)?;
        self.disk.create(file)?;
        let _alone = self.disk.lock(file, Wait::Yes)?;
        let mut bytes = self.disk.read(file)?;
        bytes.resize(SLOT_SIZE * SLOTS, b'\n');
        change(&mut bytes)?;
        self.disk.write(file, &bytes)?;
        self.disk.sync(file).and_then(|()| self.disk.sync(dir))
    }
}

fn parse(line: &[u8]) -> Option<(DeploymentId, Slot)> {
    let (slot, id) = match line {
        // A slot that a full disk cut short could hold the start of another deployment's id.
        _ if line.len() < SLOT_SIZE => return None,
        [b'U', b' ', id @ ..] => (Slot::Unsent, id),
        [b'S', b' ', id @ ..] => (Slot::Sent, id),
        _ => return None,
    };
    Some((std::str::from_utf8(id).ok()?.trim_end().parse().ok()?, slot))
}
