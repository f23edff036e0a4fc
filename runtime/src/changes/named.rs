//! Paths in a message, which must stay short however many a run has changed.

use std::fmt::Display;

/// How many paths one list names.
pub const NAMED_LIMIT: usize = 20;

/// Indented lines to follow a message: the first paths, and then a count of the rest.
pub fn named(paths: impl ExactSizeIterator<Item = impl Display>) -> String {
    let more = paths.len().saturating_sub(NAMED_LIMIT);
    let lines = paths.take(NAMED_LIMIT).map(|path| format!("\n    {path}"));
    lines.chain((more > 0).then(|| format!("\n    and {more} more"))).collect()
}
