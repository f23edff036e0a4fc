//! Runs `tests/bench` on the binary that the packages hold.

use std::process::Command;

use anyhow::Result;

use crate::dist::{Arch, build_binary};
use crate::workspace::{self, run};

pub fn measure(names: &[String]) -> Result<()> {
    let (binary, root) = (build_binary(Arch::of_this_machine()?)?, workspace::root());
    run(Command::new(root.join("tests/lab/heat-lab")).arg("peer"))?;
    // State goes below the target directory, which is on a real disk, as /tmp may not be.
    let scratch = workspace::target_dir()?.join("bench");
    run(Command::new("python3")
        .arg("-B")
        .arg(root.join("tests/bench"))
        .args([binary, scratch])
        .args(names))
}
