//! Tests against real services and tools. `tests/run-live` installs and starts them.

#[path = "../support/mod.rs"]
mod support;

mod apply;
mod authors;
mod chain;
mod lab;
mod offline;
mod packages;
mod tools;
