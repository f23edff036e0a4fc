//! The one release build, which every package holds.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::workspace::{self, cargo, run};

pub fn target() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

/// Builds the binary for servers: static, so that it runs on any distribution, and without the
/// commands for hook authors.
pub fn build_binary() -> Result<PathBuf> {
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    // Panic messages hold source paths, which must not be the builder's.
    for registry in registries()? {
        flags.push(format!("--remap-path-prefix={}=/crates", registry.display()));
    }
    // Naming the target keeps the flags from build scripts and macros, which cannot be static.
    run(cargo()
        .args(["build", "--locked", "--release", "--no-default-features", "--package=heatshield"])
        .args(["--target", &target()])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))?;
    Ok(workspace::target_dir().join(target()).join("release/heatshield"))
}

/// Where cargo keeps the sources of crates.
pub fn registries() -> Result<Vec<PathBuf>> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or(env::home_dir().map(|home| home.join(".cargo")));
    super::list(&cargo_home.context("no cargo home")?.join("registry/src"))
}
