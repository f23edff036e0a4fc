use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use wasmparser::{Chunk, Parser, Payload};

use crate::model::{Digest, Manifest};

/// The bytes of a component, or of a core module for WASI preview 1. They are read once, so those that were verified are those that run.
pub struct Component {
    pub bytes: Cow<'static, [u8]>,
    pub digest: Digest,
    /// Empty if it has none.
    pub manifest: Manifest,
    /// Whether it is a hook that was built for version 1.0.0 of the interface.
    pub is_for_1_0: bool,
}

impl Component {
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        let digest = Digest::of(&bytes);
        Self::with_digest(bytes, digest)
    }

    pub(super) fn with_digest(bytes: Cow<'static, [u8]>, digest: Digest) -> Result<Self> {
        ensure!(
            !bytes.starts_with(b"\x7fELF"),
            "it is native or precompiled code, not a WebAssembly component; give the .wasm file"
        );
        ensure!(
            Parser::is_component(&bytes) || Parser::is_core_wasm(&bytes),
            "it is not a WebAssembly component or module"
        );
        let Headers { manifest, is_for_1_0 } =
            Headers::read(&bytes).context("it is not a valid WebAssembly component or module")?;
        let manifest = manifest.map(Manifest::parse).transpose()?.unwrap_or_default();
        Ok(Self { digest, manifest, bytes, is_for_1_0 })
    }

    pub fn is_module(&self) -> bool {
        Parser::is_core_wasm(&self.bytes)
    }
}

#[derive(Default)]
struct Headers<'a> {
    manifest: Option<&'a [u8]>,
    is_for_1_0: bool,
}

impl<'a> Headers<'a> {
    /// Walks the section headers and the names of exports, and nothing more. Rust puts the manifest
    /// in the inner module; one that a tool appends to the component comes later, and wins.
    fn read(bytes: &'a [u8]) -> wasmparser::Result<Self> {
        let mut found = Self::default();
        let (mut parsers, mut rest) = (vec![Parser::new(0)], bytes);
        while let Some(parser) = parsers.last_mut() {
            let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? else { break };
            rest = &rest[consumed..];
            match payload {
                Payload::ModuleSection { parser, .. }
                | Payload::ComponentSection { parser, .. } => {
                    parsers.push(parser);
                }
                Payload::End(_) => _ = parsers.pop(),
                // A section that is cut short is left to the parser, which says so.
                Payload::CodeSectionStart { size, .. }
                    if let Some(after) = rest.get(size as usize..) =>
                {
                    parser.skip_section();
                    rest = after;
                }
                Payload::CustomSection(section) if section.name() == Manifest::SECTION => {
                    found.manifest = Some(section.data());
                }
                Payload::ComponentExportSection(exports) => {
                    for export in exports {
                        found.is_for_1_0 |= export?.name.name == "heatshield:hook/handler@1.0.0";
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }
}
