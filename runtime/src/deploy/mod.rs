//! One deployment, from its place in Heat's list to the result that is handed to delivery.
//!
//! `step` decides what comes next, `advance` carries that out on the journal, and `pass` goes down
//! the list with the real hooks behind it. It hands those that can run side by side to `parallel`.

pub mod advance;
mod approval;
mod cancel;
mod changes;
mod handover;
mod observer;
mod outputs;
pub mod parallel;
mod pass;
mod planned;
mod runner;
mod server;
mod setup;
pub mod step;

pub use advance::Flow;
pub use approval::approve;
pub use cancel::{Cancelled, Cancelling};
pub use changes::recover;
pub use handover::{Attachment, Handover};
pub use observer::{Logged, Observer, Report, Status};
pub use pass::{Again, PYTHON_MARKERS, Pass};
pub use planned::PlannedRun;
pub use runner::{Execution, Runner, Supervisor};
pub use server::Server;
pub use setup::{PATIENCE_ALONE, Setup};
