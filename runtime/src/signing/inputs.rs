//! What a pin says of an input's value, and what a value without one may not be.

use serde_json::Value;

use super::record::digest_of;
use crate::model::{Digest, json, python};

/// The inputs that Heat adds by itself: `DERIVED_CONFIG_INPUTS` in its `software_deployment.py`.
pub(super) const HEATS_INPUTS: [&str; 14] = [
    "deploy_server_id",
    "deploy_action",
    "deploy_signal_id",
    "deploy_stack_id",
    "deploy_resource_name",
    "deploy_auth_url",
    "deploy_username",
    "deploy_password",
    "deploy_project_id",
    "deploy_user_id",
    "deploy_signal_verb",
    "deploy_signal_transport",
    "deploy_queue_id",
    "deploy_region_name",
];

/// Ansible evaluates the first four wherever it finds them in a variable, and hiera the last.
pub(super) const TEMPLATE_MARKS: [&str; 5] = ["{{", "{%", "{#", "#jinja2:", "%{"];

/// Inputs become a script's variables, and these decide which code it runs. The list catches
/// mistakes, and cannot be complete.
pub(super) fn chooses_code(name: &str) -> bool {
    ["BASH_ENV", "PATH", "PERL5OPT", "PS4", "PYTHONPATH", "SHELLOPTS"].contains(&name)
        || ["BASH_FUNC_", "LD_"].iter().any(|start| name.starts_with(start))
}

/// The pin for the VALUE of `--input NAME=VALUE`.
pub(super) fn pin_from(text: &str) -> Digest {
    let typed = serde_json::from_str(text).ok().filter(|value: &Value| !value.is_number());
    pin_of(&typed.unwrap_or(text.into()))
}

/// The type counts, since most tools take the text `false` for true. A number counts as its text,
/// which is what it becomes in an input that declares no type.
pub(super) fn pin_of(value: &Value) -> Digest {
    if value.is_number() { digest_of(&json::text(value).into()) } else { digest_of(value) }
}

pub(super) fn holds_template(value: &Value) -> bool {
    let is_marked = |text: &str| TEMPLATE_MARKS.iter().any(|mark| text.contains(mark));
    match value {
        Value::String(text) => is_marked(text),
        Value::Array(items) => items.iter().any(holds_template),
        Value::Object(map) => map.iter().any(|(key, one)| is_marked(key) || holds_template(one)),
        _ => false,
    }
}

/// Whether Heat could have put `found` in the place of a `get_input`. An input of type String has
/// been turned into text by now, and its copy in the config has not.
pub(super) fn is_value_of(found: &Value, input: Option<&Value>) -> bool {
    match (found, input) {
        (Value::Null, None) => true,
        (_, None) => false,
        (Value::Null, Some(Value::String(text))) => text.is_empty(),
        (_, Some(Value::String(text))) => python::text(found) == *text,
        (_, Some(other)) => digest_of(found) == digest_of(other),
    }
}
