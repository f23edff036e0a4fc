//! What a run changed in its private copy, and how that becomes real: all of it, or none.
//!
//! ```text
//! upper layers ─▶ scan ─▶ check ─▶ stage ─▶ store the batch ─▶ swap by rename ─▶ store the result
//!                 └───────────── at each checkpoint, and at the end ──────────┘      (the commit)
//! ```
//!
//! Until the result is stored, a failure or a crash swaps everything back. After that only `undo`
//! does. Start reading at [`Transaction`].

mod accumulated;
mod batch;
mod by_systemd;
mod check;
mod content;
mod diff;
mod difference;
mod dir;
mod displaced;
mod history;
mod kept;
mod layout;
mod ledger;
mod locks;
mod named;
mod node;
pub mod overlay;
mod places;
mod preview;
mod record;
mod scan;
mod stage;
mod transaction;
mod undo;
mod units;

pub use accumulated::Accumulated;
pub use by_systemd::BySystemd;
pub use check::{Objections, Reason, nameable};
pub use diff::diff;
pub use difference::Style;
pub use dir::{DEPTH_LIMIT, Dir, Stat, if_present};
pub use displaced::Displaced;
pub use kept::diff_kept;
pub use layout::{IdMap, Layer, Layout};
pub use ledger::{Recovered, is_unsettled, kept, recover};
pub use node::{Bytes, Shown};
pub use places::LOGS_AND_CACHES;
pub use preview::{ChangeKind, ChangedPath, Preview, Source};
pub use record::STORE_NAME;
pub use transaction::Transaction;
pub use undo::{LaterChanges, Undone, undo};
pub use units::systemctl;
