//! What a component imports and exports, read without compiling it.

use anyhow::{Context, Result, bail, ensure};
use wasmparser::{Parser, Payload};

use crate::worker::INTERFACE_VERSION;

const HANDLER: &str = "heatshield:hook/handler@";

#[derive(Default)]
pub struct Interface {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

impl Interface {
    pub fn of(component: &[u8]) -> Result<Self> {
        Self::read(component).context("it is not a valid WebAssembly component")
    }

    fn read(component: &[u8]) -> wasmparser::Result<Self> {
        let (mut found, mut depth) = (Self::default(), 0);
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::ComponentImportSection(imports) if depth == 1 => {
                    for import in imports {
                        found.imports.push(import?.name.name.into());
                    }
                }
                Payload::ComponentExportSection(exports) if depth == 1 => {
                    for export in exports {
                        found.exports.push(export?.name.name.into());
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// The version of `heatshield:hook` that it was built for.
    pub fn version(&self) -> Option<&str> {
        self.exports.iter().find_map(|name| name.strip_prefix(HANDLER))
    }

    pub fn prunes(&self) -> bool {
        self.exports.iter().any(|name| name.starts_with("heatshield:hook/pruner@"))
    }

    /// Says why this host cannot run it, as far as names tell.
    pub fn check(&self) -> Result<()> {
        let Some(version) = self.version() else {
            bail!(
                "the component is for another world: it exports {:?}, and a hook exports \
                 {HANDLER}{INTERFACE_VERSION}",
                self.exports
            );
        };
        let numbers = |version: &str| -> Vec<u64> {
            version.split('.').map_while(|number| number.parse().ok()).collect()
        };
        ensure!(
            numbers(version) <= numbers(INTERFACE_VERSION),
            "the hook was built for heatshield:hook@{version}, which is newer than this \
             heatshield's {INTERFACE_VERSION}; upgrade heatshield, or rebuild the hook with this one"
        );
        Ok(())
    }
}
