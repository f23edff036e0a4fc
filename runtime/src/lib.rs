//! The agent that carries out OpenStack Heat's software deployments through sandboxed hooks.
//!
//! This library serves the binary and its tests, and is not a stable interface. Each group of
//! modules below imports only from the groups after it; `docs/architecture.md` has the map.

pub mod cli;
pub mod legacy;

pub mod agent;
pub mod instance;

#[cfg(feature = "author")]
pub mod author;

pub mod plan;

pub mod refresh;
pub mod render;

pub mod deploy;
pub mod template;

pub mod delivery;

pub mod collect;
pub mod journal;
pub mod merge;
pub mod signal;

pub mod signing;

pub mod catalog;

pub mod run;

pub mod sandbox;

pub mod workspace;

pub mod changes;

pub mod worker;

pub mod confine;
pub mod openstack;

pub mod settings;

pub mod policy;

pub mod capability;

pub mod http;

pub mod model;
pub mod paths;

pub mod files;
pub mod log;
pub mod trust;

pub mod mutex;
pub mod text;
