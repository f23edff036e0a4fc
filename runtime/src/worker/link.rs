//! Joins a component to the host's functions, and explains one that does not fit.

use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::error::Context;
use wasmtime::{Engine, Module, Result, bail, format_err};

use super::State;
use super::program::{COMMAND_EXPORT, Program};

pub const INTERFACE_VERSION: &str = "1.0.0";

pub(super) mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "everything",
        imports: { default: trappable },
        exports: { default: async },
        additional_derives: [serde::Deserialize, serde::Serialize],
    });
}

/// The types of `wit/hook.wit`.
pub mod wit {
    pub use super::bindings::heatshield::hook::process::{Command, Finished, RunError};
    pub use super::bindings::heatshield::hook::types::{
        DeclaredOutput, Deployment, Entry, Failure,
    };
}

impl bindings::heatshield::hook::types::Host for State {}

impl bindings::heatshield::hook::host::Host for State {
    fn document(&mut self) -> Result<String> {
        Ok(self.document.clone())
    }
}

/// All of WASI is linked, since language runtimes import what they never use.
pub(super) fn linker(engine: &Engine) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    bindings::Everything::add_to_linker::<State, HasSelf<State>>(&mut linker, |state| state)?;
    super::filesystem::watch(&mut linker)?;
    Ok(linker)
}

/// Compiled WebAssembly.
pub(super) enum Code {
    Component(Component),
    Module(Module),
}

pub(super) enum Linked {
    Hook(InstancePre<State>),
    Program(Program),
}

/// Machine code for a hook or a WASI program.
pub(super) fn compile(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>> {
    let code = if wasmparser::Parser::is_core_wasm(bytes) {
        let module = Module::from_binary(engine, bytes);
        Code::Module(module.context("the hook is not a valid WebAssembly module")?)
    } else {
        let component = Component::from_binary(engine, bytes);
        Code::Component(component.context("the hook is not a valid WebAssembly component")?)
    };
    link(&linker(engine)?, &code)?;
    match code {
        Code::Component(component) => component.serialize(),
        Code::Module(module) => module.serialize(),
    }
}

pub(super) fn link(linker: &Linker<State>, code: &Code) -> Result<Linked> {
    let component = match code {
        Code::Component(component) => component,
        Code::Module(module) => return Program::module(module).map(Linked::Program),
    };
    let kind = component.component_type();
    let exports: Vec<&str> = kind.exports(linker.engine()).map(|(name, _)| name).collect();
    let handler = exports.iter().find_map(|name| name.strip_prefix("heatshield:hook/handler@"));
    let Some(version) = handler else {
        if exports.iter().any(|name| name.starts_with(COMMAND_EXPORT)) {
            return Program::command(linker, component).map(Linked::Program);
        }
        bail!(
            "the component is for another world: it exports {exports:?}, and a hook exports \
             heatshield:hook/handler@{INTERFACE_VERSION} or {COMMAND_EXPORT}0.2"
        );
    };
    let linked = linker.instantiate_pre(component).and_then(|linked| {
        bindings::exports::heatshield::hook::handler::GuestIndices::new(&linked)?;
        Ok(Linked::Hook(linked))
    });
    linked.map_err(|error| match version {
        INTERFACE_VERSION => format_err!("the component does not fit the world `hook`: {error:#}"),
        _ => format_err!(
            "the hook was built for heatshield:hook@{version}, and this heatshield has \
             {INTERFACE_VERSION}; upgrade heatshield, or rebuild the hook: {error:#}"
        ),
    })
}
