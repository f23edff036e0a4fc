//! What is inside the binary: a CycloneDX bill of materials, and the licences' texts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{Arch, VERSION, components, list, name, output, sha256};
use crate::workspace::cargo;

/// By `NAME@VERSION`.
pub struct Crates(BTreeMap<String, Crate>);

#[derive(Default)]
struct Crate {
    licence: String,
    dependencies: BTreeSet<String>,
}

impl Crates {
    /// Those of the binary and of the hooks that it embeds.
    pub fn linked(arch: Arch) -> Result<Self> {
        let mut crates = Self(BTreeMap::new());
        crates.add_tree("heatshield", &arch.target())?;
        for hook in components::names()? {
            let hook = crates.add_tree(&format!("hook-{hook}"), "wasm32-wasip2")?;
            crates.0.entry(runtime()).or_default().dependencies.insert(hook);
        }
        Ok(crates)
    }

    /// Unlike `cargo metadata`, `cargo tree` resolves features as the build does. Returns the root.
    fn add_tree(&mut self, package: &str, target: &str) -> Result<String> {
        let tree = output(
            cargo()
                .args(["tree", "--locked", "--no-default-features", "--edges=normal,no-proc-macro"])
                .args(["--package", package, "--target", target])
                .args(["--prefix=depth", "--format=|{l}|{p}"]),
        )?;
        let mut ancestors: Vec<String> = Vec::new();
        for line in tree.lines() {
            let [depth, licence, package] = line.splitn(3, '|').collect::<Vec<&str>>()[..] else {
                bail!("cargo tree printed {line:?}");
            };
            let id =
                package.replacen(" v", "@", 1).split(' ').next().unwrap_or_default().to_owned();
            ancestors.truncate(depth.parse()?);
            if let Some(parent) = ancestors.last() {
                self.0.entry(parent.clone()).or_default().dependencies.insert(id.clone());
            }
            // A slash is how older crates spell it.
            let choices: Vec<&str> = licence.split('/').map(str::trim).collect();
            self.0.entry(id.clone()).or_default().licence = choices.join(" OR ");
            ancestors.push(id);
        }
        ancestors.into_iter().next().context("cargo tree printed nothing")
    }

    pub fn cyclonedx(&self, binary: &Path, arch: Arch) -> Result<String> {
        let library = |(id, found): (&String, &Crate)| component("cargo", id, &found.licence);
        let others = self.0.iter().filter(|(id, _)| **id != runtime());
        let mut libraries: Vec<Value> = others.map(library).collect();
        let (major, minor) = arch.glibc_version()?;
        let glibc = format!("glibc@{major}.{minor}");
        libraries.push(component("generic", &glibc, "LGPL-2.1-or-later"));

        let mut subject = component("cargo", &runtime(), env!("CARGO_PKG_LICENSE"));
        subject["type"] = "application".into();
        subject["hashes"] = json!([{"alg": "SHA-256", "content": sha256(binary)?}]);
        let edges = |(id, found): (&String, &Crate)| {
            let glibc = (*id == runtime()).then_some(&glibc);
            let all: Vec<&String> = found.dependencies.iter().chain(glibc).collect();
            json!({"ref": id, "dependsOn": all})
        };
        let bom = json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": {"component": subject},
            "components": libraries,
            "dependencies": self.0.iter().map(edges).collect::<Vec<Value>>(),
        });
        Ok(format!("{bom:#}\n"))
    }

    /// Each licence text that the crates carry, once, under the names of those that carry it.
    pub fn notices(&self) -> Result<String> {
        let registries = crate::workspace::registries()?;
        let mut holders: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for id in self.0.keys() {
            let mut dirs = registries.iter().map(|registry| registry.join(id.replace('@', "-")));
            let Some(dir) = dirs.find(|dir| dir.is_dir()) else { continue };
            for file in list(&dir)?.iter().filter(|file| is_notice(file)) {
                holders.entry(fs::read_to_string(file)?).or_default().push(id);
            }
        }
        let mut notices = String::from(
            "\nThe binary is linked statically with the GNU C Library, under the GNU Lesser General\n\
             Public License 2.1 or later, and with Rust crates under the terms below.\n",
        );
        for (text, ids) in holders {
            notices += &format!("\n{}\n{}\n\n{text}", "=".repeat(80), ids.join("\n"));
        }
        Ok(notices)
    }
}

fn runtime() -> String {
    format!("heatshield@{VERSION}")
}

fn component(ecosystem: &str, id: &str, licence: &str) -> Value {
    let (name, version) = id.split_once('@').unwrap_or((id, ""));
    json!({
        "type": "library",
        "bom-ref": id,
        "name": name,
        "version": version,
        "purl": format!("pkg:{ecosystem}/{}", id.replace('+', "%2B")),
        "licenses": [{"expression": licence}],
    })
}

fn is_notice(file: &Path) -> bool {
    let name = name(file).to_uppercase();
    file.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start))
}
