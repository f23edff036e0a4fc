//! Rust's wasm32-wasip2 target links a component by itself.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::toolchain::run;
use super::{Job, Language, SDK_DIR};
use crate::files;

const TARGET: &str = "wasm32-wasip2";

pub const RUST: Language = Language {
    name: "rust",
    sdk: "rust",
    marker: "Cargo.toml",
    sdk_dir: SDK_DIR,
    ignored: "/target/\n",
    test_command: "cargo test",
    link_sdk: |_| Ok(()),
    build,
};

fn build(job: &Job<'_>) -> Result<Vec<u8>> {
    let add_target = format!("rustup target add {TARGET}");
    job.require("cargo", &format!("install Rust from https://rustup.rs, then run: {add_target}"))?;
    let ask = ["--print", "target-libdir", "--target", TARGET];
    let library = run(job.tool("rustc").args(ask).stdout(Stdio::piped()))?;
    ensure!(
        Path::new(library.trim()).is_dir(),
        "Rust lacks the target {TARGET}; run: {add_target}"
    );

    (job.step)("building with cargo");
    let messages = run(job
        .tool("cargo")
        .args(["build", "--release", "--lib", "--target", TARGET])
        // The functions keep their names, by which a failure says where it was.
        .env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo")
        .arg("--message-format=json-render-diagnostics")
        .stdout(Stdio::piped()))?;
    // The project's own crate is built last.
    let component = messages.lines().rev().find_map(component_in);
    let component = component.context(
        "cargo made no component; put crate-type = [\"cdylib\"] under [lib] in Cargo.toml",
    )?;
    files::read(Path::new(&component), u64::MAX)
}

fn component_in(message: &str) -> Option<String> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
    files.find(|file| file.ends_with(".wasm")).map(String::from)
}
