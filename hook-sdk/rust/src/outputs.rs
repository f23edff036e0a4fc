use std::ops::Deref;

use serde_json::{Map, Value};

use crate::{Error, Result};

/// The values that a hook hands back to the template. Reads like a map.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outputs(Map<String, Value>);

impl Outputs {
    /// No outputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an output, for chaining.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// Adds or replaces an output.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    /// Ends a hook the way its tool ended: success for 0, else failure with that status.
    pub fn exit(self, status: i32) -> Result<Self> {
        match status {
            0 => Ok(self),
            _ => Err(Error::exit(status).with_outputs(self)),
        }
    }
}

impl Deref for Outputs {
    type Target = Map<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
