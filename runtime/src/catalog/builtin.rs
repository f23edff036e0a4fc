//! The components inside this binary. `cargo xtask hooks` builds them from `hooks-wasm/`.

use anyhow::{Context, Result};

use super::Component;

/// Serves no group of its own.
pub const SHIM: &str = "shim";

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$((
            $name,
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
        )),*]
    };
}

static ALL: &[(&str, &[u8], &[u8; 32])] = embed![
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
    ALL.iter().map(|(name, ..)| *name).filter(|name| *name != SHIM)
}

pub fn component(name: &str) -> Result<Component> {
    let (_, bytes, digest) = ALL.iter().find(|(found, ..)| *found == name).with_context(|| {
        let known: Vec<&str> = groups().collect();
        format!("there is no built-in hook {name:?}; there are {}", known.join(", "))
    })?;
    Component::with_digest((*bytes).into(), (**digest).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Digest;

    #[test]
    fn each_has_the_digest_of_its_bytes() {
        for name in groups().chain([SHIM]) {
            let Component { bytes, digest, .. } = component(name).unwrap();
            assert_eq!(digest, Digest::of(&bytes), "{name}");
        }
    }
}
