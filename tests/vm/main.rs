//! Tests that need a whole machine: real systemd, cgroup v2, an older kernel and a power switch.
//! `tests/run-vm` runs them.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the live tests use the rest")]
#[path = "../live/lab.rs"]
mod lab;

mod accounts;
mod arm;
mod cgroups;
mod containers;
mod guest;
mod life;
mod nginx;
mod power_cuts;
mod puppet;
mod separate_var;
mod tenants;
mod units;
