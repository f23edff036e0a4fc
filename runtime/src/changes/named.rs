//! Paths in a message, which must stay short however many a run has changed.

use std::fmt::Display;

use crate::text::first_of;

/// How many paths one list names.
pub const NAMED_LIMIT: usize = 20;

/// Indented lines to follow a message: the first paths, and then a count of the rest.
pub fn named(paths: impl ExactSizeIterator<Item = impl Display>) -> String {
    first_of(paths, NAMED_LIMIT).iter().map(|line| format!("\n    {line}")).collect()
}
