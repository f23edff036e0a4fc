//! Chores of this repository: `cargo xtask TASK`.

mod bench;
mod dist;
mod hooks;
mod workspace;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask TASK

  hooks [NAME...]   rebuild the prebuilt components whose sources changed, or those named
  dist [--arch ARCH] [BINARY]
                    write packages, a tarball, the SDKs, checksums and an SBOM to target/dist,
                    or for another architecture to target/dist-ARCH
  bench [NAME...]   measure heatshield beside the Python agent";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.split_first() {
        Some((task, names)) if task == "hooks" => hooks::rebuild(names),
        Some((task, args)) if task == "bench" => bench::measure(args),
        Some((task, args)) if task == "dist" => dist::run(args),
        _ => bail!("{USAGE}"),
    }
}
