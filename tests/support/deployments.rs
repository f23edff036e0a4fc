//! Deployments as JSON, made up or as Heat recorded them.

use super::{Listener, Value, json, repository};

/// A deployment with a new id and the output `result`.
pub fn deployment(group: &str, config: impl Into<Value>) -> Value {
    json!({
        "id": uuid::Uuid::new_v4().to_string(),
        "name": "test",
        "group": group,
        "creation_time": "2026-01-01T00:00:00Z",
        "config": config.into(),
        "options": {},
        "inputs": [],
        "outputs": [{"name": "result"}],
    })
}

pub fn script(lines: &str) -> Value {
    deployment("script", format!("#!/bin/sh\n{lines}\n"))
}

/// Steps for the test hook: see `tests/hooks/probe`.
pub fn probe(steps: &[&[&str]]) -> Value {
    deployment("probe", json!(steps))
}

/// Recorded metadata, with every URL of the lab's CFN API pointing at `listener`.
pub fn fixture(name: &str, listener: &Listener) -> Value {
    let file = repository(&format!("tests/fixtures/heat/metadata-{name}.json"));
    let text = std::fs::read_to_string(file).unwrap();
    serde_json::from_str(&text.replace("http://127.0.0.1:18502", &listener.url)).unwrap()
}

pub trait Edit: Sized {
    fn with(self, key: &str, value: impl Into<Value>) -> Self;
    fn with_input(self, name: &str, value: impl Into<Value>) -> Self;
    fn id(&self) -> String;

    /// CFN_SIGNAL to `/signal/<id>`.
    fn signalling(self, listener: &Listener) -> Self {
        let url = format!("{}/signal/{}?Signature=sesame", listener.url, self.id());
        self.with_input("deploy_signal_id", url).with_input("deploy_signal_verb", "POST")
    }
}

impl Edit for Value {
    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self[key] = value.into();
        self
    }

    fn with_input(mut self, name: &str, value: impl Into<Value>) -> Self {
        let input = json!({"name": name, "value": value.into()});
        self["inputs"].as_array_mut().unwrap().push(input);
        self
    }

    fn id(&self) -> String {
        self["id"].as_str().unwrap().into()
    }
}
