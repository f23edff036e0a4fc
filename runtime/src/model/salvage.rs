//! What can be saved of a deployment that cannot be parsed, so that Heat still gets its answer.

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

use super::Raw;
use crate::text::clipped;

/// Heat adds about a dozen inputs, after the template's own.
const INPUTS_KEPT: usize = 100;

#[derive(Default)]
pub struct Salvage {
    /// What names the deployment, its outputs, and the inputs that Heat adds.
    pub document: Map<String, Value>,
    /// The first input or member that cannot be parsed, and why. There is none if only the whole
    /// is over a limit.
    pub flaw: Option<String>,
}

impl Salvage {
    pub fn of(entry: &Raw) -> Self {
        let mut salvage = Self::default();
        for (key, value) in entry.members() {
            let kept = match key.as_str() {
                "id" | "name" | "group" | "creation_time" => scalar(&value),
                "inputs" => Some(salvage.inputs(&value)),
                "outputs" => value.parse().ok().map(|outputs| declarations(&outputs)),
                _ => None,
            };
            salvage.look_for_flaw("the deployment's", &key, &value);
            salvage.document.extend(kept.map(|value| (key, value)));
        }
        salvage
    }

    fn inputs(&mut self, inputs: &Raw) -> Value {
        let mut kept = VecDeque::new();
        for input in inputs.items() {
            let [name, value] = input.pick(["name", "value"]).map(Option::unwrap_or_default);
            let name = name.string().unwrap_or_default();
            self.look_for_flaw("the input", &name, &value);
            if name.starts_with("deploy_") {
                kept.push_back(json!({"name": name, "value": scalar(&value)}));
                kept.drain(..kept.len().saturating_sub(INPUTS_KEPT));
            }
        }
        kept.into_iter().collect()
    }

    fn look_for_flaw(&mut self, what: &str, name: &str, value: &Raw) {
        if self.flaw.is_none() {
            self.flaw =
                value.parse().err().map(|flaw| format!("{what} {:?} {flaw}", clipped(name, 80)));
        }
    }
}

fn scalar(value: &Raw) -> Option<Value> {
    if value.is_array() || value.is_object() {
        return None;
    }
    value.string().map(Value::from).or_else(|| value.parse().ok())
}

/// Only what a result needs of each output. The rest may be too deep to be parsed again.
fn declarations(outputs: &Value) -> Value {
    let declaration = |output: &Value| json!({"name": output["name"].as_str(), "error_output": output["error_output"] == true});
    outputs.as_array().into_iter().flatten().map(declaration).collect()
}
