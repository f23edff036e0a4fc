//! Write heatshield hooks in Rust.
//!
//! A hook is one function in a `cdylib` crate that is built for `wasm32-wasip2`:
//!
//! ```
//! use heatshield_hook::{Deployment, Outputs, Result};
//!
//! heatshield_hook::hook!(apply);
//!
//! fn apply(deployment: &Deployment) -> Result<Outputs> {
//!     let name: String = deployment.input("name")?;
//!     Ok(Outputs::new().with("greeting", format!("Hello, {name}!")))
//! }
//!
//! // Tests run natively.
//! let outputs = apply(&Deployment::for_test().with_input("name", "world")).unwrap();
//! assert_eq!(outputs["greeting"], "Hello, world!");
//! ```
//!
//! The manifest is the file `hook.toml` beside `Cargo.toml`. [`hook!`] embeds it.

#![warn(missing_docs)]

mod deployment;
mod error;
pub mod files;
pub mod http;
pub mod json;
mod lenient;
mod outputs;
pub mod process;
pub mod services;
pub mod tool;

#[cfg(not(target_family = "wasm"))]
#[path = "host/native.rs"]
mod host;
#[cfg(target_family = "wasm")]
#[path = "host/wasm.rs"]
#[doc(hidden)]
pub mod host;

pub use deployment::{DeclaredOutput, Deployment};
pub use error::{Context, Error, Result};
pub use outputs::Outputs;
pub use serde_json::{self, Value};

/// The machine's host name. Policy must grant `exec`, or `read = ["/etc/hostname"]`.
pub fn host_name() -> Result<String> {
    host::host_name().context("failed to get the host name")
}

/// Makes a function the component's hook, and embeds `hook.toml` as its manifest.
///
/// `hook!(apply)` takes a `fn(&Deployment) -> Result<Outputs>`. `hook!(apply, prune)` also takes
/// a `fn(&Path, &[Deployment]) -> Result<()>`, which gets the config dir and the group's current
/// deployments before every refresh.
#[macro_export]
macro_rules! hook {
    ($apply:path) => {
        const _: fn(&$crate::Deployment) -> $crate::Result<$crate::Outputs> = $apply;

        #[cfg(target_family = "wasm")]
        const _: () = {
            use $crate::host::bindings::exports::heatshield::hook::handler as wit;

            const TEXT: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/hook.toml"));
            #[unsafe(link_section = "heatshield-manifest")]
            #[used]
            static MANIFEST: [u8; TEXT.len()] = *TEXT.first_chunk().unwrap();

            struct Handler;
            impl wit::Guest for Handler {
                fn apply(
                    deployment: wit::Deployment,
                ) -> ::core::result::Result<Vec<wit::Entry>, wit::Failure> {
                    $crate::host::apply(deployment, $apply)
                }
            }
    $crate::host::bindings::export_handler!(Handler with_types_in $crate::host::bindings);
        };
    };
    ($apply:path, $prune:path) => {
        $crate::hook!($apply);
        const _: fn(&::std::path::Path, &[$crate::Deployment]) -> $crate::Result<()> = $prune;

        #[cfg(target_family = "wasm")]
        const _: () = {
            use $crate::host::pruning::exports::heatshield::hook::pruner as wit;

            struct Pruner;
            impl wit::Guest for Pruner {
                fn prune(
                    config_dir: String,
                    current: Vec<wit::Deployment>,
                ) -> ::core::result::Result<(), String> {
                    $crate::host::prune(&config_dir, current, $prune)
                }
            }
    $crate::host::pruning::export_pruner!(Pruner with_types_in $crate::host::pruning);
        };
    };
}
