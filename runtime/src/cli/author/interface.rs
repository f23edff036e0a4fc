//! What a component or module imports and exports, read without compiling it.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use wasmparser::{Parser, Payload};

use crate::worker::{COMMAND_EXPORT, INTERFACE_VERSION, NO_START, PREVIEW1, START};

const HANDLER: &str = "heatshield:hook/handler@";

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Hook,
    /// A program that is a component for `wasi:cli`.
    Command,
    /// A program that is a core module for WASI preview 1.
    Module,
}

#[derive(Default)]
pub struct Interface {
    is_module: bool,
    /// For a module, the modules that it imports from.
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

impl Interface {
    pub fn of(component: &[u8]) -> Result<Self> {
        Self::read(component).context("it is not a valid WebAssembly component")
    }

    fn read(component: &[u8]) -> wasmparser::Result<Self> {
        let mut found = Self { is_module: Parser::is_core_wasm(component), ..Self::default() };
        let mut depth = 0;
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
                Payload::ImportSection(imports) if depth == 1 => {
                    for import in imports.into_imports() {
                        found.imports.push(import?.module.into());
                    }
                    found.imports.sort();
                    found.imports.dedup();
                }
                Payload::ExportSection(exports) if depth == 1 => {
                    for export in exports {
                        found.exports.push(export?.name.into());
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

    pub fn kind(&self) -> Option<Kind> {
        if self.is_module {
            Some(Kind::Module)
        } else if self.version().is_some() {
            Some(Kind::Hook)
        } else {
            self.command().map(|_| Kind::Command)
        }
    }

    fn command(&self) -> Option<&String> {
        self.exports.iter().find(|name| name.starts_with(COMMAND_EXPORT))
    }

    /// The interface that the host calls it by.
    pub fn describe(&self) -> Option<String> {
        let world = if self.prunes() { "pruning-hook" } else { "hook" };
        Some(match self.kind()? {
            Kind::Hook => format!("heatshield:hook@{} ({world})", self.version()?),
            Kind::Command => format!("{} (a program)", self.command()?),
            Kind::Module => format!("{PREVIEW1} (a program)"),
        })
    }

    pub fn prunes(&self) -> bool {
        self.exports.iter().any(|name| name.starts_with("heatshield:hook/pruner@"))
    }

    /// Says why this host cannot run it, as far as names tell.
    pub fn check(&self) -> Result<()> {
        if self.is_module {
            ensure!(self.exports.iter().any(|name| name == START), NO_START);
            return match self.imports.iter().find(|name| *name != PREVIEW1) {
                Some(other) => {
                    bail!("the program imports from {other:?}, and gets only {PREVIEW1}")
                }
                None => Ok(()),
            };
        }
        let Some(version) = self.version() else {
            if self.command().is_some_and(|name| name[COMMAND_EXPORT.len()..].starts_with("0.2.")) {
                return Ok(());
            }
            bail!(
                "the component is for another world: it exports {:?}, and a hook exports \
                 {HANDLER}{INTERFACE_VERSION} or {COMMAND_EXPORT}0.2",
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
