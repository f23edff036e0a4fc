//! Where things are, and how to run the tools that work on them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The top of the checkout. Cargo says so at run time, as checkouts may share a target directory.
pub fn root() -> PathBuf {
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).ancestors().nth(1).unwrap_or(Path::new(".")).into()
}

pub fn target_dir() -> Result<PathBuf> {
    target_dir_of(&mut cargo())
}

/// Cargo is asked, since a variable or any of its config files may move the directory.
fn target_dir_of(cargo: &mut Command) -> Result<PathBuf> {
    cargo.args(["metadata", "--format-version=1", "--no-deps"]).stderr(Stdio::inherit());
    let ran = cargo.output().with_context(|| format!("failed to start {cargo:?}"))?;
    ensure!(ran.status.success(), "{cargo:?} ended with {}", ran.status);
    let metadata: serde_json::Value = serde_json::from_slice(&ran.stdout)?;
    Ok(metadata["target_directory"].as_str().context("cargo named no target directory")?.into())
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    cargo
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("failed to start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Where cargo keeps the sources of crates.
pub fn registries() -> Result<Vec<PathBuf>> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or(env::home_dir().map(|home| home.join(".cargo")));
    let entries = cargo_home.context("no cargo home")?.join("registry/src").read_dir()?;
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// Flags for rustc. Panic messages hold source paths, which must not be the builder's.
pub fn anonymous_paths() -> Result<Vec<String>> {
    let flag = |registry: &PathBuf| format!("--remap-path-prefix={}=/crates", registry.display());
    Ok(registries()?.iter().map(flag).collect())
}

#[test]
fn the_target_directory_is_the_one_in_cargos_config() {
    let mut cargo = cargo();
    cargo.env_remove("CARGO_TARGET_DIR").args(["--config", "build.target-dir='/elsewhere'"]);
    assert_eq!(target_dir_of(&mut cargo).unwrap(), Path::new("/elsewhere"));
}
