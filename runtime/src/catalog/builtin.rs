//! The components inside this binary. `cargo xtask hooks` builds them from `hooks-wasm/`.

use anyhow::{Context, Result};

use super::Component;

/// Serves no group of its own.
pub const SHIM: &str = "shim";

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../builtin/", $name, ".wasm")))),*]
    };
}

static ALL: &[(&str, &[u8])] = embed![
    "ansible",
    "apply-config",
    "cfn-init",
    "chef",
    "docker-cmd",
    "docker-compose",
    "hiera",
    "json-file",
    "puppet",
    "salt",
    "script",
    "shim"
];

pub fn groups() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|(name, _)| *name).filter(|name| *name != SHIM)
}

pub fn component(name: &str) -> Result<Component> {
    let (_, bytes) = ALL.iter().find(|(found, _)| *found == name).with_context(|| {
        let known: Vec<&str> = groups().collect();
        format!("there is no built-in hook {name:?}; there are {}", known.join(", "))
    })?;
    Component::new(*bytes)
}
