//! `hook new` and `hook build`: starters, and each language's way to a component.

mod c;
mod embedded;
mod go;
mod go_overlay;
mod js;
mod python;
mod rust;
mod toolchain;
mod ts;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use wasm_encoder::{ComponentSection, CustomSection};

use crate::files;
use crate::model::Manifest;

/// In a project, the directory for what `hook build` makes and can make again.
const WORK_DIR: &str = ".heatshield";
const SDK_DIR: &str = ".heatshield/sdk";
/// What the starters say where the hook's name belongs.
const NAME_MARK: &str = "starter-name";

const LANGUAGES: [&Language; 6] = [&rust::RUST, &go::GO, &python::PYTHON, &js::JS, &ts::TS, &c::C];

pub struct Language {
    /// As `--lang` and the directories of `hook-sdk/starters` spell it.
    name: &'static str,
    /// Its directory in `hook-sdk`.
    sdk: &'static str,
    /// The file by which a project is known to be in this language.
    marker: &'static str,
    /// Where a project holds its copy of the SDK.
    sdk_dir: &'static str,
    /// The starter's `.gitignore`, beyond what every language has.
    ignored: &'static str,
    pub test_command: &'static str,
    /// What else it takes for the language's own tools to find the SDK.
    link_sdk: fn(&Path) -> Result<()>,
    build: fn(&Job<'_>) -> Result<Vec<u8>>,
}

/// One build.
struct Job<'a> {
    /// Absolute.
    dir: &'a Path,
    world: &'a str,
    /// Told of each step as it begins.
    step: &'a dyn Fn(&str),
}

impl Language {
    pub fn named(name: &str) -> Result<&'static Self> {
        let found = LANGUAGES.into_iter().find(|language| language.name == name);
        found.with_context(|| format!("there is no SDK for {name}"))
    }

    fn of_project(dir: &Path) -> Result<&'static Self> {
        let found = LANGUAGES.into_iter().find(|language| dir.join(language.marker).exists());
        found.with_context(|| {
            let markers = LANGUAGES.map(|language| language.marker).join(", ");
            format!("cannot tell the hook's language: {} holds none of {markers}", dir.display())
        })
    }

    /// The SDKs are in no registry, so each project gets a copy from this binary.
    fn provide_sdk(&self, dir: &Path) -> Result<()> {
        embedded::mirror(self.sdk, &dir.join(self.sdk_dir))?;
        (self.link_sdk)(dir)
    }
}

/// Makes `dir` a starter project for a hook of the same name.
pub fn create(dir: &Path, language: &Language) -> Result<()> {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name)?;
    ensure!(
        !dir.is_file() && files::list(dir)?.is_empty(),
        "{} exists already; choose another name",
        dir.display()
    );
    for starter in ["all", language.name] {
        for (file, text) in embedded::under(&format!("starters/{starter}")) {
            embedded::write(&dir.join(file), &text.replace(NAME_MARK, &name))?;
        }
    }
    let ignored = format!("/{WORK_DIR}/\n/{name}.wasm\n{}", language.ignored);
    embedded::write(&dir.join(".gitignore"), &ignored)?;
    language.provide_sdk(dir)
}

/// The name must also suit every language's package manager.
fn check_name(name: &str) -> Result<()> {
    if ["wasm", "component", "os-apply-config"].contains(&name) {
        bail!("the group {name} has a meaning of its own; choose another name");
    }
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(plain)
            && name.len() <= 64,
        "{name:?} cannot name a hook: use up to 64 of a-z, 0-9, `-` and `_`, starting with a letter"
    );
    Ok(())
}

/// The component of the project in `dir`, with the text `manifest` embedded.
pub fn build(dir: &Path, manifest: &str, step: &dyn Fn(&str)) -> Result<Vec<u8>> {
    let dir = &std::path::absolute(dir)?;
    let language = Language::of_project(dir)?;
    language.provide_sdk(dir)?;
    let world = if Manifest::parse(manifest.as_bytes())?.prune { "pruning-hook" } else { "hook" };
    let mut component = (language.build)(&Job { dir, world, step })?;
    CustomSection { name: Manifest::SECTION.into(), data: manifest.as_bytes().into() }
        .append_to_component(&mut component);
    Ok(component)
}
