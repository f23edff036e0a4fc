//! Where a hook was in its author's code when it crashed or was stopped.
//!
//! A compiled language's WebAssembly stack says so. An interpreter's does not, so its SDK notes
//! places as it goes.

use std::sync::Mutex;

use wasmtime::{FrameInfo, WasmBacktrace};

use crate::text::clipped;

const NAME_LIMIT: usize = 256;
const FRAMES_SHOWN: usize = 10;

/// The modules of an interpreter or of the component model's glue.
const RUNTIME_MODULES: [&str; 4] =
    ["componentize_py", "starling", "wasi_preview1", "wit-component"];
/// How the functions of Rust's and Go's runtimes, and of our SDKs, begin.
#[rustfmt::skip]
const RUNTIME_FUNCTIONS: &[&str] = &[
    "__", "abort", "alloc::", "core::", "std::", "rust_", "runtime.", "wasm_", "heatshield:",
    "heatshield_hook",
];

/// It is shared with the thread that answers for a hook which is blocked in the kernel.
static NOTED: Mutex<String> = Mutex::new(String::new());

pub fn note(place: &str) {
    if let Ok(mut noted) = NOTED.lock() {
        *noted = clipped(place, NAME_LIMIT);
    }
}

/// A line for each place, the innermost first. It is empty if nothing is known.
pub fn describe(stack: Option<&WasmBacktrace>) -> String {
    let noted = NOTED.lock().map(|noted| noted.clone()).unwrap_or_default();
    let frames = stack.into_iter().flat_map(WasmBacktrace::frames);
    // Beside a noted place, a name with no package or module in it is only glue.
    let names =
        frames.filter_map(function).filter(|name| noted.is_empty() || name.contains(['.', ':']));
    let mut lines = Vec::from_iter(names.map(|name| format!("in {name}")));
    lines.dedup();
    lines.truncate(FRAMES_SHOWN);
    lines.extend((!noted.is_empty()).then(|| format!("last seen at {noted}")));
    lines.join("\n")
}

fn function(frame: &FrameInfo) -> Option<String> {
    let module = frame.module().name().unwrap_or_default();
    if module.ends_with(".so") || RUNTIME_MODULES.iter().any(|start| module.starts_with(start)) {
        return None;
    }
    let name = format!("{:#}", rustc_demangle::demangle(frame.func_name()?));
    let path = name.trim_start_matches('<');
    let is_runtimes = RUNTIME_FUNCTIONS.iter().any(|start| path.starts_with(start));
    (!is_runtimes).then(|| clipped(&name, NAME_LIMIT))
}
