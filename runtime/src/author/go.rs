//! Go makes a core module for WASI preview 1, which an adapter turns into a component.

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::{Job, Language, SDK_DIR, embedded, go_overlay};

pub const GO: Language = Language {
    name: "go",
    sdk: "go",
    marker: "go.mod",
    sdk_dir: SDK_DIR,
    ignored: "",
    test_command: "go test",
    link_sdk: |_| Ok(()),
    build,
};

fn build(job: &Job<'_>) -> Result<Vec<u8>> {
    job.require(
        "go",
        "install Go 1.25 or later from https://go.dev/dl, or run: conda install -c conda-forge go-nocgo",
    )?;
    (job.step)("building with go");
    let module = job.produce(
        go_overlay::build_command(job)?
            .args([
                "-buildmode=c-shared",
                "-buildvcs=false",
                // A server may have no time zones of its own. The SDK fills in the overlay's calls.
                "-tags=timetzdata,heatshield_overlay",
                "-trimpath",
                // Without -s the functions keep their names, by which a failure says where it was.
                "-ldflags=-w",
            ])
            .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]),
    )?;
    componentize(module, job.world)
        .context("failed to make a component; the program must import \"heatshield/hook\"")
}

pub fn componentize(mut module: Vec<u8>, world: &str) -> Result<Vec<u8>> {
    let mut resolve = Resolve::new();
    let package = resolve.push_str("hook.wit", embedded::WIT)?;
    let world = resolve.select_world(&[package], Some(world))?;
    let canonical_names = false;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, canonical_names)?;
    ComponentEncoder::default()
        .module(&module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}
