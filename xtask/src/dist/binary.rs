//! The one release build, which every package holds.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::Arch;
use crate::workspace::{self, cargo, run};

/// Builds the binary for servers: static, so that it runs on any distribution, and without the
/// commands for hook authors.
pub fn build_binary(arch: Arch) -> Result<PathBuf> {
    let mut flags = workspace::anonymous_paths()?;
    flags.insert(0, "-Ctarget-feature=+crt-static".into());
    let mut linking = Vec::new();
    if arch.is_foreign() {
        run(Command::new("rustup").args(["target", "add", &arch.target()]))?;
        flags.push(format!("-Clinker={}", arch.c_compiler()));
    } else if arch == Arch::X86_64 {
        // Generics leave many identical functions. Rust links with lld, which can fold them, only here.
        linking.push("-Clink-arg=-Wl,--icf=all,-O2");
        // Packed relocations save almost a megabyte, but an older glibc cannot apply them.
        if arch.glibc_version()? >= (2, 36) {
            linking.push("-Clink-arg=-Wl,-z,pack-relative-relocs");
        }
    }
    // Naming the target keeps the flags from build scripts and macros, which cannot be static.
    run(cargo()
        .args(["rustc", "--locked", "--release", "--no-default-features", "--package=heatshield"])
        .args(["--bin=heatshield", "--target", &arch.target(), "--"])
        .args(linking)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))?;
    Ok(workspace::target_dir()?.join(arch.target()).join("release/heatshield"))
}
