//! The one release build, which every package holds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::workspace::{self, cargo, run};

pub fn target() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

/// Builds the binary for servers: static, so that it runs on any distribution, and without the
/// commands for hook authors.
pub fn build_binary() -> Result<PathBuf> {
    let mut flags = workspace::anonymous_paths()?;
    flags.insert(0, "-Ctarget-feature=+crt-static".into());
    // Packed relocations save almost a megabyte, but an older glibc cannot apply them.
    let version = glibc_version()?.split('.').flat_map(str::parse).collect::<Vec<u32>>();
    let packed = (version >= vec![2, 36]).then_some("-Clink-arg=-Wl,-z,pack-relative-relocs");
    // Generics leave many identical functions. Rust links with lld, which can fold them, only here.
    let folded = cfg!(target_arch = "x86_64").then_some("-Clink-arg=-Wl,--icf=all,-O2");
    // Naming the target keeps the flags from build scripts and macros, which cannot be static.
    run(cargo()
        .args(["rustc", "--locked", "--release", "--no-default-features", "--package=heatshield"])
        .args(["--bin=heatshield", "--target", &target(), "--"])
        .args(packed)
        .args(folded)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))?;
    Ok(workspace::target_dir().join(target()).join("release/heatshield"))
}

/// Of this machine, and so of the copy in the binary.
pub fn glibc_version() -> Result<String> {
    Ok(super::output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?.replace("glibc ", ""))
}
