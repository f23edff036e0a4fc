//! The whole chain: against the Python agent, and against the real Heat.

mod compliance;
mod stacks;
