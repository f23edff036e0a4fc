//! Tests that need a whole machine: real systemd, cgroup v2, an older kernel and a power switch.
//! `tests/run-vm` runs them.

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod arm;
mod cgroups;
mod guest;
mod nginx;
mod power_cuts;
mod puppet;
mod separate_var;
mod tenants;
mod units;
