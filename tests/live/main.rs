//! Tests against real services and tools. `tests/run-live` installs and starts them.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod apply;
mod approving;
mod authors;
mod cancelling;
mod chain;
mod changes;
mod copy;
mod distribution;
mod full_disk;
mod hardened;
mod lab;
mod monitoring;
mod offline;
mod packages;
mod parallel;
mod plan;
mod publishing;
mod signing;
mod templates;
mod tls;
mod tools;
mod users;
mod workspaces;
