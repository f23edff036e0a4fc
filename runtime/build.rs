//! Prepares the files that the binary embeds.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ring::digest::{SHA256, digest};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    hash_builtins(&out).and(list_sdks(&out))
}

/// For `src/catalog/builtin.rs`, since hashing them would cost each pass a tenth of its time.
/// A component is copied beside its digest, so that the two cannot be of different versions.
fn hash_builtins(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=builtin");
    for entry in fs::read_dir("builtin")? {
        let entry = entry?;
        let copy = out.join(entry.file_name());
        if copy.extension().is_some_and(|extension| extension == "wasm") {
            let bytes = fs::read(entry.path())?;
            fs::write(copy.with_extension("sha256"), digest(&SHA256, &bytes))?;
            fs::write(copy, bytes)?;
        }
    }
    Ok(())
}

/// Lists the SDKs and starters for `src/author/embedded.rs`.
///
/// `sdk/` holds links into `hook-sdk/`, which `cargo package` follows. It would leave out any
/// directory that holds a `Cargo.toml`, so those are named `Cargo.toml.in` here.
fn list_sdks(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=sdk");
    let mut files = Vec::new();
    walk(Path::new("sdk"), &mut files)?;
    files.sort();

    let mut list = String::new();
    for file in files {
        let file = file.to_string_lossy();
        let name = file.trim_start_matches("sdk/").trim_end_matches(".in");
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?})");
        let _ = writeln!(list, "({name:?}, include_str!({path})),");
    }
    fs::write(out.join("embedded.rs"), format!("&[\n{list}]"))
}

fn walk(dir: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || ["__pycache__", "node_modules"].contains(&name.as_str()) {
            continue;
        }
        match entry.path() {
            path if path.is_dir() => walk(&path, files)?,
            path => files.push(path),
        }
    }
    Ok(())
}
