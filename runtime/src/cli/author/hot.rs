//! A HOT template that deploys a hook, made from what its manifest declares.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use crate::model::Manifest;
use crate::model::declared::{Input, ValueType};
use crate::text::inert;

/// Each input becomes a parameter, so that Heat itself asks for the required ones. Otherwise it
/// would give a missing number the value 0.
pub fn template(group: &str, manifest: &Manifest) -> String {
    // Heat refuses a parameter and a resource of one name.
    let [server, config, deployment] = ["server", "config", "deployment"]
        .map(|wanted| unused(wanted, |name| manifest.inputs.0.contains_key(name)));
    let about_server = json!({"type": "string", "description": "The id of the server"});
    let mut parameters = Map::from_iter([(server.clone(), about_server)]);
    let (mut inputs, mut values) = (Vec::new(), Map::new());
    for (name, input) in &manifest.inputs.0 {
        let (parameter, kind) = parameter_and_type(input);
        parameters.insert(name.clone(), parameter);
        inputs.push(json!({"name": name, "type": kind}));
        values.insert(name.clone(), json!({"get_param": name}));
    }

    let (mut outputs, mut results) = (Vec::new(), Map::new());
    for (name, output) in &manifest.outputs {
        outputs.push(json!({"name": name, "type": input_type(&output.kind)}));
        let result = json!({"value": {"get_attr": [deployment, name]}});
        results.insert(name.clone(), described(result, &output.description));
    }
    let error = unused("error", |name| manifest.outputs.contains_key(name));
    outputs.push(json!({"name": error, "error_output": true}));

    let template = json!({
        "parameters": parameters,
        "resources": {
            config.as_str(): {
                "type": "OS::Heat::SoftwareConfig",
                "properties": {"group": group, "inputs": inputs, "outputs": outputs},
            },
            deployment.as_str(): {
                "type": "OS::Heat::SoftwareDeployment",
                "properties": {
                    "server": {"get_param": server},
                    "config": {"get_resource": config},
                    "input_values": values,
                },
            },
        },
        "outputs": results,
    });
    let mut text = String::from("heat_template_version: 2021-04-16\n");
    write_block(&mut text, &template, 0);
    text
}

fn unused(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = wanted.to_owned();
    while is_taken(&name) {
        name.push('_');
    }
    name
}

/// An input's parameter, and its type in the config.
fn parameter_and_type(input: &Input) -> (Value, &'static str) {
    let default = input.default.as_ref().and_then(|default| input.kind.convert(default));
    // Only text can be unset in Heat, and the host converts it.
    let default = default.or(input.optional.then(|| "".into()));
    let kind = match &default {
        Some(Value::String(_)) => &ValueType::String,
        _ => &input.kind,
    };
    let mut parameter = json!({"type": match kind {
        ValueType::String => "string",
        ValueType::Integer | ValueType::Number => "number",
        ValueType::Boolean => "boolean",
        // A comma_delimited_list would turn each item into text.
        _ => "json",
    }});
    if let Some(default) = default {
        parameter["default"] = default;
    }
    (described(parameter, &input.description), input_type(kind))
}

fn input_type(kind: &ValueType) -> &'static str {
    match kind {
        ValueType::String => "String",
        ValueType::Integer | ValueType::Number => "Number",
        ValueType::Boolean => "Boolean",
        ValueType::List => "CommaDelimitedList",
        ValueType::Map | ValueType::Any | ValueType::Unknown(_) => "Json",
    }
}

fn described(mut definition: Value, description: &str) -> Value {
    if !description.is_empty() {
        definition["description"] = description.into();
    }
    definition
}

/// A map, or a list of maps, in YAML's block style.
fn write_block(text: &mut String, value: &Value, indent: usize) {
    for item in value.as_array().into_iter().flatten() {
        let _ = writeln!(text, "{:indent$}- {}", "", flow(item));
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        let _ = write!(text, "{:indent$}{}:", "", scalar(key));
        let is_block = match member {
            Value::Object(members) => members.keys().any(|key| !key.starts_with("get_")),
            Value::Array(items) => items.iter().any(Value::is_object),
            _ => false,
        };
        if is_block {
            text.push('\n');
            write_block(text, member, indent + 2);
        } else {
            let _ = writeln!(text, " {}", flow(member));
        }
    }
}

fn flow(value: &Value) -> String {
    let pair = |(key, member): (&String, &Value)| format!("{}: {}", scalar(key), flow(member));
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(map) => format!("{{{}}}", Vec::from_iter(map.iter().map(pair)).join(", ")),
        other => other.to_string(),
    }
}

/// Text stays text: it is quoted unless YAML could read it in no other way.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let word = text.replace("::", "_");
    let is_plain = word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.chars().all(|one| one.is_ascii_alphanumeric() || "_-".contains(one))
        && !text.ends_with(':')
        && !KEYWORDS.contains(&word.to_lowercase().as_str());
    if is_plain {
        return text.into();
    }
    let escaped = |one: char| match one.to_string() {
        spelt if inert(&spelt) == spelt => spelt,
        _ => format!("\\u{:04x}", u32::from(one)),
    };
    Value::from(text).to_string().chars().map(escaped).collect()
}
