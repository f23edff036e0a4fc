use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;

use wasmtime::{Config, Engine, Result, WasmFeatures};

pub fn new() -> Result<Engine> {
    let mut config = Config::new();
    // Naming the target turns off this CPU's extras, so code compiled at image build runs anywhere.
    config.target(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH))?;
    // No toolchain that we support needs these, and each is more compiler to trust.
    let unused = WasmFeatures::GC
        | WasmFeatures::EXCEPTIONS
        | WasmFeatures::THREADS
        | WasmFeatures::MEMORY64
        | WasmFeatures::RELAXED_SIMD
        | WasmFeatures::CM_ASYNC;
    config.wasm_features(unused, false);
    config.native_unwind_info(false);
    // These let a failure say where the hook was. A panic alone takes a dozen frames.
    config.epoch_interruption(true).wasm_backtrace_max_frames(NonZeroUsize::new(64));
    Engine::new(&config)
}

/// Differs whenever this binary cannot load another's compiled code.
pub fn engine_id() -> anyhow::Result<String> {
    let mut hasher = DefaultHasher::new();
    new().map_err(super::export)?.precompile_compatibility_hash().hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}
