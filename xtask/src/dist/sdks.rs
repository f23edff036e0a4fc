//! Packs each SDK in its ecosystem's format. They have the hook interface's version.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::formats::{archive, packer, settle_modes};
use super::output;
use crate::workspace;

/// Go fetches no module whose path lacks a domain, so `heatshield/hook` is replaced by this one.
/// Nobody can register the domain.
const GO_MODULE: &str = "heatshield.invalid/hook";
const TYPESCRIPT: &str = "typescript@5.9.3";

/// Stores the files below a directory with no times, so that they pack to the same bytes.
const ZIP: &str = "\
import pathlib, sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w') as out:
    for file in filter(pathlib.Path.is_file, sorted(pathlib.Path().rglob('*'))):
        out.writestr(zipfile.ZipInfo(str(file)), file.read_bytes(), zipfile.ZIP_DEFLATED)
";

pub fn pack(work: &Path, dist: &Path) -> Result<()> {
    let wit = fs::read_to_string(workspace::root().join("wit/hook.wit"))?;
    let version = wit.lines().find_map(|line| line.strip_prefix("package heatshield:hook@"));
    let version = version.context("wit/hook.wit names no version")?.trim_end_matches(';');
    rust(version, work, dist)?;
    go(version, work, dist)?;
    python(work, dist)?;
    js(work, dist)?;
    settle_modes(dist)
}

/// Makes `copy` a copy of an SDK, with its licence, and without what git ignores.
fn stage(sdk: &str, copy: PathBuf) -> Result<PathBuf> {
    let root = workspace::root();
    fs::create_dir_all(&copy)?;
    let source = root.join("hook-sdk").join(sdk).join(".");
    output(Command::new("cp").arg("-rL").arg(source).arg(&copy))?;
    fs::copy(root.join("LICENSE"), copy.join("LICENSE"))?;
    let ignored = ["-name", "__pycache__", "-o", "-name", "node_modules", "-o", "-name", "target"];
    let remove = ["-prune", "-exec", "rm", "-r", "{}", "+"];
    let mut find = Command::new("find");
    output(find.current_dir(&copy).args([".", "("]).args(ignored).arg(")").args(remove))?;
    settle_modes(&copy)?;
    Ok(copy)
}

/// A test builds the crate, for both its targets, so cargo need not.
fn rust(version: &str, work: &Path, dist: &Path) -> Result<()> {
    let mut cargo = workspace::cargo();
    cargo.args(["package", "--locked", "--no-verify", "--allow-dirty", "-p", "heatshield-hook"]);
    output(cargo.arg("--target-dir").arg(work.join("rust")))?;
    let file = format!("heatshield-hook-{version}.crate");
    fs::copy(work.join("rust/package").join(&file), dist.join(&file))
        .with_context(|| format!("cargo made no {file}; give the SDK the interface's version"))?;
    Ok(())
}

/// A directory that `GOPROXY` can name.
fn go(version: &str, work: &Path, dist: &Path) -> Result<()> {
    let (top, version) = (format!("heatshield-hook-go-{version}"), format!("v{version}"));
    let module = stage("go", work.join(format!("go/{GO_MODULE}@{version}")))?;
    let served = work.join(&top).join(GO_MODULE).join("@v");
    let file = |extension: &str| served.join(format!("{version}.{extension}"));
    fs::create_dir_all(&served)?;
    fs::write(served.join("list"), format!("{version}\n"))?;
    fs::write(file("info"), serde_json::json!({"Version": version}).to_string())?;
    fs::copy(module.join("go.mod"), file("mod"))?;
    let mut python = Command::new("python3");
    output(python.args(["-I", "-c", ZIP]).arg(file("zip")).current_dir(work.join("go")))?;
    archive(work, &top, dist)
}

fn python(work: &Path, dist: &Path) -> Result<()> {
    let project = stage("python", work.join("python"))?;
    output(packer("pip3")?.args(["wheel", "--no-deps", "--wheel-dir"]).arg(dist).arg(project))
        .map(drop)
}

/// The declarations are made from the sources' comments, with the sandbox as the host, so that
/// they need none of Node.js's.
fn js(work: &Path, dist: &Path) -> Result<()> {
    let package = stage("js", work.join("js"))?;
    let npm = || {
        let mut npm = Command::new("npm");
        npm.current_dir(&package);
        npm
    };
    output(
        npm()
            .args(["exec", "--yes", "--package", TYPESCRIPT, "--", "tsc", "--allowJs", "--strict"])
            .args([
                "--declaration",
                "--emitDeclarationOnly",
                "--rootDir",
                "src",
                "--outDir",
                "types",
            ])
            .args(["--module", "nodenext", "--target", "es2022"])
            .args(["--customConditions", "heatshield", "src/index.js", "src/modules.d.ts"]),
    )?;
    // The first condition that holds is taken, so `types` leads.
    let exports = r#"exports={"types": "./types/index.d.ts", "default": "./src/index.js"}"#;
    let imports = r##"imports={"#host": {"types": "./types/host-wasm.d.ts",
        "heatshield": "./src/host-wasm.js", "default": "./src/host-native.js"}}"##;
    output(npm().args(["pkg", "set", "--json", exports, imports, r#"files=["src", "types"]"#]))?;
    output(npm().args(["pack", "--pack-destination"]).arg(dist)).map(drop)
}
