//! What the hook itself reads of a compose file.

use heatshield_hook::{Result, Value, serde_json, tool};

pub fn parse(text: &str) -> Result<Value> {
    let mut yaml: serde_norway::Value = serde_norway::from_str(tool::without_bom(text))?;
    yaml.apply_merge()?;
    Ok(serde_json::to_value(yaml)?)
}

/// Services are at the top in the first compose format, and under `services` in later ones.
pub fn of(config: &Value) -> impl Iterator<Item = &Value> {
    let tables = [config, &config["services"]].into_iter().filter_map(Value::as_object);
    tables.flat_map(|table| table.values())
}
