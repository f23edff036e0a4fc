//! The real binary, run against temporary roots and loopback listeners. Needs no root.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod apply;
mod authors;
mod chain;
mod doctor;
mod layers;
mod migration;
mod operator;
mod parsers;
mod patterns;
mod policy;
mod publishing;
mod recorded;
mod sandbox;
mod scripts;
mod signing;
mod simulation;
mod stored;
mod templates;
mod tools;
