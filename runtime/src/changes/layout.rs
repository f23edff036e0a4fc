//! The description of a private copy, which its sandbox gives.

use std::path::PathBuf;
use std::time::SystemTime;

/// Where a run's changes are, and what it was shown. The paths of the machine are absolute and
/// lead through no symbolic link, since that is how an upper layer spells them.
#[derive(Clone, Debug)]
pub struct Layout {
    pub layers: Vec<Layer>,
    pub ids: IdMap,
    /// The `write` grants. They may name files, and places that do not exist yet.
    pub write: Vec<PathBuf>,
    /// Files and trees that were kept from the run. Only a grant at or below one opens it.
    pub hidden: Vec<PathBuf>,
    /// Files that the run saw with made-up content.
    pub stand_ins: Vec<PathBuf>,
    /// Trees whose changes are dropped unless a grant is at or below them, such as `/tmp`.
    pub scratch: Vec<PathBuf>,
    /// When the copy was made, by the precise clock. By the coarse one, the files of the commit
    /// before this one could seem newer.
    pub began: SystemTime,
}

/// One overlay. It is mounted with `redirect_dir` and `metacopy` off.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The directory of the machine that it covers.
    pub covers: PathBuf,
    /// The upper directory. It starts with the owner and mode of `covers`, as the run sees them.
    pub upper: PathBuf,
    /// The lower layer that holds masks, stand-ins and copies of granted files, laid out like
    /// `upper`. What the run leaves as it is there is no change.
    pub seed: Option<PathBuf>,
}

/// How the run's user and group ids are stored in an upper layer: its root is `base`.
#[derive(Clone, Copy, Debug)]
pub struct IdMap {
    pub base: u32,
    pub count: u32,
}

impl IdMap {
    /// The machine's id for a stored one. An id outside the range was never shifted.
    pub fn on_machine(self, stored: u32) -> u32 {
        stored.checked_sub(self.base).filter(|id| *id < self.count).unwrap_or(stored)
    }
}
