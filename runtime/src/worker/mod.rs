//! The process that compiles or runs one component, and the only code that knows wasmtime.
//!
//! A worker reads its job from the socket on stdin, confines itself, and only then touches the
//! component. Whatever it may not do itself, it asks of the pass over the same socket.

mod engine;
mod filesystem;
mod fork_server;
mod http;
mod link;
mod memory;
mod modes;
mod preview1;
mod process;
mod program;
pub mod protocol;
mod run;
mod services;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use serde::de::DeserializeOwned;
use wasmtime::Result;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub use engine::engine_id;
pub use link::{INTERFACE_VERSION, wit};
pub use preview1::PREVIEW1;
pub use program::{COMMAND_EXPORT, NO_START, START};
use protocol::{Ending, Request};

use crate::capability;
use crate::confine::{self, Wall};

/// What the host's functions see while a hook runs.
struct State {
    wasi: WasiCtx,
    table: ResourceTable,
    /// For a core module, it takes the place of those two.
    preview1: Option<WasiP1Ctx>,
    memory: memory::Budget,
    mounts: filesystem::Mounts,
    modes: modes::Writable,
    http: http::Relay,
    document: String,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// The run worker.
pub fn run() -> anyhow::Result<()> {
    run::main(|| Ok(())).map_err(export)
}

/// Becomes a run worker for each request of the pass.
pub fn fork_server() -> anyhow::Result<()> {
    run::main(fork_server::serve).map_err(export)
}

/// The compile worker. It runs no guest code, and writes the machine code to stdout.
pub fn compile() -> anyhow::Result<()> {
    let wall: Wall = protocol::receive(&mut pass()?)?;
    let engine = engine::new().map_err(export)?;
    confine::worker(&wall)?;

    let component = protocol::receive_bytes(&mut pass()?)?;
    let ending = match link::compile(&engine, &component) {
        Ok(code) => match io::stdout().write_all(&code).and_then(|()| io::stdout().flush()) {
            Ok(()) => Ending::Returned(Ok(Vec::new())),
            Err(error) => Ending::Failed(format!("failed to store the compiled hook: {error}")),
        },
        Err(error) => Ending::Failed(format!("{error:#}")),
    };
    tell(&Request::Done(ending)).map_err(export)
}

/// The socket to the pass, unbuffered.
fn pass() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn tell(request: &Request) -> Result<()> {
    protocol::send(&mut pass()?, request).map_err(import)
}

fn ask<T: DeserializeOwned>(request: capability::Request) -> Result<T> {
    tell(&Request::Use(request))?;
    listen()
}

fn listen<T: DeserializeOwned>() -> Result<T> {
    protocol::receive(&mut pass()?).map_err(import)
}

/// Inside this module, errors are wasmtime's.
fn import(error: anyhow::Error) -> wasmtime::Error {
    wasmtime::format_err!("{error:#}")
}

fn export(error: wasmtime::Error) -> anyhow::Error {
    anyhow::anyhow!("{error:#}")
}
