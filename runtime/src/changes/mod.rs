//! What a run changed in its private copy, and how that becomes real: all of it, or none.

mod layout;

pub use layout::{IdMap, Layer, Layout};
