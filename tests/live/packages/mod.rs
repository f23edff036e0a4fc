//! What `cargo xtask dist` writes, installed in a Debian root that has no Python.

mod boot;
mod element;
mod files;
mod guest;
mod labs;
mod migration;
mod sdks;
mod source;
mod stock_image;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The files in the directory `HEATSHIELD_DIST`. Otherwise the binary under test is packed, since
/// the release build takes longer than all other tests together.
static DIST: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("HEATSHIELD_DIST").map(PathBuf::from).unwrap_or_else(|| {
        let node = Node::new();
        let mut strip = node.program("strip");
        Ran::of(strip.args(["-o", "heatshield", env!("CARGO_BIN_EXE_heatshield")])).ok();
        let pack = ["xtask", "dist", &node.at("heatshield")];
        Ran::of(cargo().args(pack).env("CARGO_TARGET_DIR", target_dir())).ok();
        target_dir().join("dist")
    })
});

/// The file whose name has this start and end, with the version after the start.
fn released(start: &str, end: &str) -> String {
    let files = heatshield::files::list(&DIST).unwrap();
    let found = files.iter().find(|file| {
        let name = file.file_name().unwrap().to_str().unwrap();
        name.starts_with(&format!("{start}{VERSION}")) && name.ends_with(end)
    });
    found.unwrap_or_else(|| panic!("no {start}*{end} in {files:?}")).to_str().unwrap().into()
}

fn target_dir() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

/// Where `tests/setup/packages` installs.
fn tool(path: &str) -> PathBuf {
    let tools = env::var_os("HEATSHIELD_TOOLS").expect("source tests/setup/common.sh");
    Path::new(&tools).join(path)
}

fn in_checkout(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(repository(""));
    command
}

/// Cargo as a person would start it. Seeing this package's variables, it would rebuild `ring`.
fn cargo() -> Command {
    let mut cargo = in_checkout(env!("CARGO"));
    for (name, _) in env::vars() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|start| name.starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}
