//! The refresh phases.
