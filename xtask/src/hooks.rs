//! Rebuilds the components that are committed prebuilt, so that stock Rust builds and tests all else.
//!
//! Different builds of Rust's wasm library give different bytes, so whether a component is current
//! is judged by a digest of its sources, kept beside it in `NAME.sources`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use ring::digest::{self, SHA256};

use crate::workspace::{self, cargo, run};

const TARGET: &str = "wasm32-wasip2";

struct Hook {
    name: String,
    source: PathBuf,
    prebuilt: PathBuf,
}

/// Rebuilds the named hooks or, given none, those that are out of date.
pub fn rebuild(names: &[String]) -> Result<()> {
    let mut wanted = Vec::new();
    for hook in all()? {
        if names.contains(&hook.name) || names.is_empty() && !hook.is_current()? {
            wanted.push(hook);
        }
    }
    ensure!(wanted.len() >= names.len(), "not all of {names:?} are hooks");
    build(&wanted)
}

fn all() -> Result<Vec<Hook>> {
    let root = workspace::root();
    let mut hooks = vec![Hook {
        name: "probe".into(),
        source: root.join("tests/hooks/probe"),
        prebuilt: root.join("tests/hooks/probe.wasm"),
    }];
    for entry in fs::read_dir(root.join("hooks-wasm"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        hooks.push(Hook {
            source: entry.path(),
            prebuilt: root.join(format!("runtime/builtin/{name}.wasm")),
            name,
        });
    }
    Ok(hooks)
}

fn build(hooks: &[Hook]) -> Result<()> {
    if hooks.is_empty() {
        return Ok(());
    }
    let root = workspace::root();
    run(&mut Command::new(root.join("xtask/add-wasm-target")))?;

    run(cargo()
        .args(["build", "--locked", "--profile", "hook", "--target", TARGET])
        .args(hooks.iter().map(|hook| format!("--package=hook-{}", hook.name)))
        .env("CARGO_ENCODED_RUSTFLAGS", workspace::anonymous_paths()?.join("\x1f")))?;

    let built = workspace::target_dir()?.join(TARGET).join("hook");
    for hook in hooks {
        let component = built.join(format!("hook_{}.wasm", hook.name.replace('-', "_")));
        fs::write(&hook.prebuilt, fs::read(component)?)?;
        fs::write(hook.prebuilt.with_extension("sources"), hook.sources_digest()?)?;
    }
    Ok(())
}

impl Hook {
    fn is_current(&self) -> Result<bool> {
        let recorded = fs::read_to_string(self.prebuilt.with_extension("sources")).ok();
        Ok(self.prebuilt.exists() && recorded == Some(self.sources_digest()?))
    }

    fn sources_digest(&self) -> Result<String> {
        let root = workspace::root();
        let mut digest = digest::Context::new(&SHA256);
        for source in [&root.join("wit"), &root.join("hook-sdk/rust/src"), &self.source] {
            add_tree(&mut digest, source)?;
        }
        Ok(hex::encode(digest.finish()) + "\n")
    }
}

fn add_tree(digest: &mut digest::Context, path: &Path) -> Result<()> {
    digest.update(path.file_name().unwrap_or_default().as_encoded_bytes());
    if path.is_file() {
        digest.update(&fs::read(path)?);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<Result<Vec<PathBuf>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add_tree(digest, entry))
}

#[test]
fn prebuilt_components_match_their_sources() {
    let mut stale = all().unwrap();
    stale.retain(|hook| !hook.is_current().unwrap());
    let names: Vec<_> = stale.iter().map(|hook| &hook.name).collect();
    assert!(names.is_empty(), "out of date: {names:?}; run `cargo xtask hooks`");
}
