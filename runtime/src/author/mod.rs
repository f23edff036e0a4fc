//! `hook new` and `hook build`.
