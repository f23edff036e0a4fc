//! jco bundles the hook, loads it into a SpiderMonkey built for WASI, and keeps a snapshot.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};

use super::toolchain::run;
use super::{Job, Language, SDK_DIR, embedded};
use crate::files;

pub const JS: Language = Language {
    name: "js",
    sdk: "js",
    marker: "hook.js",
    sdk_dir: SDK_DIR,
    ignored: "/node_modules/\n",
    test_command: "npm test",
    link_sdk,
    build,
};

/// WASI's own WIT, at the version that the SDK imports.
const WASI_WIT: &str = "@bytecodealliance/jco/lib/wit/builtin/0.2.12";
const INSTALL: &str = "install Node.js 20 or later from https://nodejs.org, or run: conda install -c conda-forge nodejs";

/// The link that npm would make, so that tests run before anything is installed.
fn link_sdk(dir: &Path) -> Result<()> {
    let link = dir.join("node_modules/heatshield-hook");
    if link.is_symlink() || link.exists() {
        return Ok(());
    }
    files::create_dir(&dir.join("node_modules"), 0o755)?;
    symlink(Path::new("..").join(SDK_DIR), &link)
        .with_context(|| format!("failed to create {}", link.display()))
}

fn build(job: &Job<'_>) -> Result<Vec<u8>> {
    install(job)?;
    componentize(job)
}

pub(super) fn install(job: &Job<'_>) -> Result<()> {
    let modules = job.dir.join("node_modules");
    job.require("node", INSTALL)?;
    job.install_once("package.json", modules.join(".heatshield-installed"), || {
        job.require("npm", INSTALL)?;
        run(job.tool("npm").args(["install", "--include=dev", "--no-audit", "--no-fund"])).map(drop)
    })
}

pub(super) fn componentize(job: &Job<'_>) -> Result<Vec<u8>> {
    let modules = job.dir.join("node_modules");
    let sdk = job.dir.join(SDK_DIR);
    let deps = sdk.join("wit/deps");
    embedded::write(&deps.join("hook/hook.wit"), embedded::WIT)?;
    for package in files::list(&modules.join(WASI_WIT))? {
        let copy = deps.join(package.file_name().unwrap_or_default()).join("package.wit");
        embedded::write(&copy, &files::read_text(&package.join("package.wit"))?)?;
    }
    (job.step)("building with jco");
    job.produce(
        job.tool(modules.join(".bin/jco"))
            .arg("componentize")
            .arg(sdk.join("src/component.js"))
            .args(["--disable", "fetch-event", "--world-name", job.world, "--wit"])
            .arg(sdk.join("wit"))
            .args(["--bundle", "--bundle-config"])
            .arg(sdk.join("bundle.config.js")),
    )
}
