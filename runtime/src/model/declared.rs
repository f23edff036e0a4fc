//! The inputs and outputs that a manifest declares, and holding a deployment's inputs to them.
//!
//! Heat does not hold a value to its declared type, so this converts as the SDKs do. An error names
//! the input and the type but never the value, which may be a password.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::json;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Inputs(pub BTreeMap<String, Input>);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Input {
    #[serde(rename = "type")]
    pub kind: ValueType,
    pub description: String,
    pub default: Option<Value>,
    /// Whether it may be unset although it has no default.
    pub optional: bool,
}

/// It is for people and templates. What a hook returns is not checked, since its work is done by then.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Output {
    #[serde(rename = "type")]
    pub kind: ValueType,
    pub description: String,
}

/// Heat's names for the types are taken too.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    #[default]
    #[serde(alias = "String")]
    String,
    Integer,
    #[serde(alias = "Number")]
    Number,
    #[serde(alias = "Boolean")]
    Boolean,
    #[serde(alias = "CommaDelimitedList")]
    List,
    Map,
    #[serde(alias = "Json")]
    Any,
    /// A later host's type, which takes any value here.
    #[serde(untagged)]
    Unknown(String),
}

impl Inputs {
    /// Converts the declared ones among `given` and adds the defaults. Returns a sentence for each
    /// that is missing or wrong, and leaves that one as it was.
    pub fn conform(&self, given: &mut Map<String, Value>) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, input) in &self.0 {
            // Heat gives the empty string to an input that the template declares and does not set.
            let set = given.get(name).filter(|value| !value.is_null() && **value != "");
            let converted = match set.or(input.default.as_ref()) {
                Some(value) => input.kind.convert(value),
                None if input.optional => Some(Value::Null),
                None => {
                    faults.push(format!("`{name}` is missing"));
                    continue;
                }
            };
            match converted {
                Some(value) => _ = given.insert(name.clone(), value),
                None => faults.push(format!("`{name}` must be {}", input.kind.in_words())),
            }
        }
        faults
    }
}

impl Input {
    pub fn is_required(&self) -> bool {
        self.default.is_none() && !self.optional
    }
}

impl ValueType {
    /// `None` if the value cannot be read as this type.
    pub fn convert(&self, value: &Value) -> Option<Value> {
        match self {
            Self::String => Some(json::text(value).into()),
            Self::Integer => Some(decoded(value)).filter(|one| one.is_i64() || one.is_u64()),
            Self::Number => Some(decoded(value)).filter(Value::is_number),
            Self::Boolean => Some(decoded(value)).filter(Value::is_boolean),
            Self::Map => Some(decoded(value)).filter(Value::is_object),
            Self::List => match value.as_str().map(str::trim) {
                Some("") => Some(Value::Array(Vec::new())),
                Some(text) => Some(decoded(value))
                    .filter(Value::is_array)
                    .or_else(|| Some(text.split(',').map(str::trim).collect())),
                None => value.is_array().then(|| value.clone()),
            },
            Self::Any | Self::Unknown(_) => Some(value.clone()),
        }
    }

    pub fn in_words(&self) -> &'static str {
        match self {
            Self::String => "text",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Boolean => "true or false",
            Self::List => "a list",
            Self::Map => "a map",
            Self::Any | Self::Unknown(_) => "any value",
        }
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&json::text(&serde_json::json!(self)))
    }
}

/// Text that holds JSON becomes that JSON.
fn decoded(value: &Value) -> Value {
    match value.as_str().map(str::trim) {
        Some(text) if text.eq_ignore_ascii_case("true") => true.into(),
        Some(text) if text.eq_ignore_ascii_case("false") => false.into(),
        Some(text) => serde_json::from_str(text).unwrap_or_else(|_| value.clone()),
        None => value.clone(),
    }
}
