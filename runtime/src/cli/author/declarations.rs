//! What `hook build` refuses in a manifest that a host would load.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::model::Manifest;
use crate::model::declared::{Input, Output, ValueType};

/// `written` is the same manifest as its author wrote it.
pub fn check(manifest: &Manifest, written: &toml::Table) -> Result<()> {
    check_keys::<Manifest>(written)?;
    let table =
        |section: &str, name: &str| written[section][name].as_table().context("it must be a table");
    for (name, input) in &manifest.inputs.0 {
        let check = || check_keys::<Input>(table("inputs", name)?).and(check_input(name, input));
        check().with_context(|| format!("the input `{name}`"))?;
    }
    for (name, output) in &manifest.outputs {
        let check = || check_keys::<Output>(table("outputs", name)?).and(check_type(&output.kind));
        check().with_context(|| format!("the output `{name}`"))?;
    }
    Ok(())
}

fn check_keys<T: Default + Serialize>(written: &toml::Table) -> Result<()> {
    let known = serde_json::to_value(T::default())?;
    let known = Vec::from_iter(known.as_object().into_iter().flatten().map(|(key, _)| &**key));
    match written.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => bail!("unknown key `{key}`; the keys are {}", known.join(", ")),
        None => Ok(()),
    }
}

fn check_input(name: &str, input: &Input) -> Result<()> {
    ensure!(
        !name.starts_with("deploy_"),
        "Heat sets the inputs named deploy_*; choose another name"
    );
    check_type(&input.kind)?;
    ensure!(
        input.default.as_ref().is_none_or(|default| input.kind.convert(default).is_some()),
        "its default must be {}",
        input.kind.in_words()
    );
    Ok(())
}

fn check_type(kind: &ValueType) -> Result<()> {
    ensure!(
        !matches!(kind, ValueType::Unknown(_)),
        "unknown type `{kind}`; the types are string, integer, number, boolean, list, map and any"
    );
    Ok(())
}
