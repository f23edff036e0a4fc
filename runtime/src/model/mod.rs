//! Plain types, and the parsing that makes them trustworthy.

pub mod declared;
mod deployment;
mod digest;
pub mod document;
mod entry;
// The hook SDK's file, linked, so that host and hooks spell JSON alike.
pub mod json;
mod manifest;
mod names;
mod outcome;
pub mod python;
pub mod raw;
mod salvage;
mod yaml;

pub use deployment::{Deployment, Kind, UNGROUPED};
pub use digest::Digest;
pub use entry::Entry;
pub use manifest::{Exec, Manifest};
pub use names::{DeploymentId, Group};
pub use outcome::Outcome;
pub use raw::Raw;
