//! The real binary, run against temporary roots and loopback listeners. Needs no root.

#[path = "../support/mod.rs"]
mod support;

mod authors;
mod chain;
mod doctor;
mod recorded;
mod tools;
