//! How large a template may be, and how far aliases and functions may expand it.

use anyhow::{Result, ensure};
use serde_json::Value;

/// A template, an environment or an included file, in bytes. Heat's own default is an eighth of it.
pub const FILE_SIZE: u64 = 4 << 20;
/// Levels of nesting. A reference to another resource or condition counts as one more.
pub const DEPTH: usize = 100;
/// Heat's own default is 1,000.
pub const RESOURCES: usize = 10_000;
/// The entries of a `resource_registry` whose names end with `*`.
pub const WILDCARDS: usize = 1000;
/// The entries of a `resource_registry` that are followed for one resource.
pub const RENAMINGS: usize = 20;

const EXPANSION: usize = 128 << 20;
/// About what a value takes in memory beside its text.
pub const VALUE_SIZE: usize = 80;

/// The bytes that have been made so far. Each copy is paid for before it is made, so a small file
/// cannot take much memory or time.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.saturating_add(bytes);
        ensure!(
            self.0 <= EXPANSION,
            "it expands to over the limit of {} MiB; repeat less, or split the template",
            EXPANSION >> 20
        );
        Ok(())
    }

    pub fn copy(&mut self, value: &Value) -> Result<Value> {
        self.spend(size(value))?;
        Ok(value.clone())
    }
}

fn size(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Number(number) => number.as_str().len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(key, one)| key.len() + size(one)).sum(),
        Value::Null | Value::Bool(_) => 0,
    };
    VALUE_SIZE + inside
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
