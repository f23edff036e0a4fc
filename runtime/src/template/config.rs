//! A config resource as Heat stores it, with its defaults filled in. No error shows a value.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::parameter;
use super::stack::{Kind, items};
use crate::model::{json, python};

#[derive(Default)]
pub struct Config {
    /// Empty if the template gives none.
    pub group: String,
    pub config: Value,
    pub options: Map<String, Value>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

impl Config {
    /// From a resource's evaluated properties.
    pub fn new(kind: Kind, properties: &Value) -> Result<Self> {
        let (group, config) = if kind == Kind::Component {
            check_keys(properties, &["configs", "inputs", "outputs", "options"])?;
            ("component".into(), json!({"configs": each(properties, "configs", component_part)?}))
        } else {
            check_keys(properties, &["group", "config", "inputs", "outputs", "options"])?;
            let config = if kind == Kind::StructuredConfig {
                map(properties, "config")?.into()
            } else {
                let advice = "for a list or a map, use a StructuredConfig";
                text(properties, "config").map_err(|error| anyhow!("{error}; {advice}"))?.into()
            };
            (text(properties, "group")?, config)
        };
        Ok(Self {
            group,
            config,
            options: map(properties, "options")?,
            inputs: each(properties, "inputs", input)?,
            outputs: each(properties, "outputs", output)?,
        })
    }
}

/// Heat refuses a key that it does not know, and a misspelt one must not be passed over here.
pub fn check_keys(map: &Value, known: &[&str]) -> Result<()> {
    ensure!(map.is_object() || map.is_null(), "it must be a map with: {}", known.join(", "));
    for key in map.as_object().into_iter().flat_map(Map::keys) {
        ensure!(known.contains(&key.as_str()), "`{key}` is not one of: {}", known.join(", "));
    }
    Ok(())
}

pub fn text(owner: &Value, key: &str) -> Result<String> {
    match &owner[key] {
        Value::Null => Ok(String::new()),
        Value::Array(_) | Value::Object(_) => bail!("`{key}` must be text"),
        value if value.is_f64() => bail!("`{key}` must be text; put it in quotes"),
        value => Ok(python::text(value)),
    }
}

pub fn map(owner: &Value, key: &str) -> Result<Map<String, Value>> {
    match &owner[key] {
        Value::Null => Ok(Map::new()),
        Value::Object(members) => Ok(members.clone()),
        _ => bail!("`{key}` must be a map"),
    }
}

/// The lifecycle actions of a deployment, or of one config of a component.
pub fn actions(actions: &Value) -> Result<Value> {
    const ALL: [&str; 5] = ["CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"];
    if actions.is_null() {
        return Ok(json!(["CREATE", "UPDATE"]));
    }
    let is_action = |one: &Value| one.as_str().is_some_and(|one| ALL.contains(&one));
    ensure!(
        actions.as_array().is_some_and(|all| all.iter().all(is_action)),
        "`actions` must be a list of: {}",
        ALL.join(", ")
    );
    Ok(actions.clone())
}

fn flag(owner: &Value, key: &str) -> Result<bool> {
    let value = Some(&owner[key]).filter(|value| !value.is_null());
    value
        .map_or(Some(false), parameter::boolean)
        .with_context(|| format!("`{key}` must be true or false"))
}

fn each(owner: &Value, key: &str, read: fn(&Value) -> Result<Value>) -> Result<Vec<Value>> {
    let list = &owner[key];
    ensure!(list.is_array() || list.is_null(), "`{key}` must be a list");
    let items = items(list).iter().enumerate();
    items.map(|(index, item)| read(item).with_context(|| format!("{key}.{index}"))).collect()
}

fn component_part(part: &Value) -> Result<Value> {
    check_keys(part, &["actions", "config", "tool"])?;
    let tool = text(part, "tool")?;
    ensure!(!tool.is_empty(), "`tool` is missing; name a group, such as script");
    let config = part.get("config").map(|_| text(part, "config")).transpose()?;
    Ok(json!({"actions": actions(&part["actions"])?, "config": config, "tool": tool}))
}

/// What inputs and outputs have in common.
fn declaration(given: &Value) -> Result<Value> {
    const TYPES: [&str; 5] = ["String", "Number", "CommaDelimitedList", "Json", "Boolean"];
    let (name, kind) = (text(given, "name")?, text(given, "type")?);
    ensure!(!name.is_empty(), "`name` is missing");
    let kind = if kind.is_empty() { "String" } else { &kind };
    ensure!(TYPES.contains(&kind), "`type` must be one of: {}", TYPES.join(", "));
    Ok(json!({"name": name, "description": text(given, "description")?, "type": kind}))
}

fn input(given: &Value) -> Result<Value> {
    check_keys(given, &["name", "description", "type", "default", "replace_on_change"])?;
    let mut input = declaration(given)?;
    // Heat gives a default its input's type, though not a value.
    input["default"] = match (input["type"].as_str().unwrap_or_default(), &given["default"]) {
        ("String", _) => text(given, "default")?.into(),
        (_, empty) if empty == "" => empty.clone(),
        ("Number", Value::Null) => 0.into(),
        ("Number", number) => parameter::number(number).context("`default` must be a number")?,
        ("Boolean", _) => flag(given, "default")?.into(),
        ("CommaDelimitedList", Value::Null) => json!([]),
        ("CommaDelimitedList", Value::String(text)) => parameter::split_at_commas(text),
        ("Json", Value::Null) => json!({}),
        ("Json", list @ Value::Array(_)) => json::spaced(list).into(),
        (_, other) => other.clone(),
    };
    if flag(given, "replace_on_change")? {
        input["replace_on_change"] = true.into();
    }
    Ok(input)
}

fn output(given: &Value) -> Result<Value> {
    check_keys(given, &["name", "description", "type", "error_output"])?;
    let mut output = declaration(given)?;
    output["error_output"] = flag(given, "error_output")?.into();
    Ok(output)
}
