use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Deployment, Raw, json};

/// A deployment's result: the body of its signal.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Outcome(pub Map<String, Value>);

impl Outcome {
    pub const STDOUT: &str = "deploy_stdout";
    pub const STDERR: &str = "deploy_stderr";
    pub const STATUS: &str = "deploy_status_code";

    pub fn success(stdout: String, stderr: String) -> Self {
        Self(Map::from_iter([
            (Self::STDOUT.into(), stdout.into()),
            (Self::STDERR.into(), stderr.into()),
            (Self::STATUS.into(), 0.into()),
        ]))
    }

    /// A failure for which no hook ran.
    pub fn failure(deployment: &Deployment, message: &str) -> Self {
        Self::success(String::new(), String::new()).failing(deployment, message, 1)
    }

    /// The same result as a failure. A message ends stderr and fills the first error output.
    pub fn failing(mut self, deployment: &Deployment, message: &str, status: i32) -> Self {
        self.0.insert(Self::STATUS.into(), if status == 0 { 1 } else { status }.into());
        if message.is_empty() {
            return self;
        }
        let mut stderr = self.text(Self::STDERR);
        if !stderr.is_empty() && !stderr.ends_with('\n') {
            stderr.push('\n');
        }
        self.0.insert(Self::STDERR.into(), format!("{stderr}{message}\n").into());
        if self.error_output(deployment).is_none()
            && let Some((name, _)) = deployment.outputs().find(|(_, is_error)| *is_error)
        {
            self.0.insert(name.into(), message.into());
        }
        self
    }

    /// A member as text; empty if it is absent.
    pub fn text(&self, name: &str) -> String {
        self.0.get(name).map(json::text).unwrap_or_default()
    }

    pub fn status(&self) -> Option<i64> {
        self.text(Self::STATUS).parse().ok()
    }

    /// Why Heat will read this as a failure, if it will.
    pub fn failure_reason(&self, deployment: &Deployment) -> Option<String> {
        if let Some(name) = self.error_output(deployment) {
            return Some(format!("{name}: {}", self.text(name)));
        }
        // Heat takes any status for success that Python counts as false, and the text "0".
        let status = self.0.get(Self::STATUS)?;
        (Raw::from(status).is_truthy() && status != "0")
            .then(|| format!("exit status {}", json::text(status)))
    }

    fn error_output<'a>(&self, deployment: &'a Deployment) -> Option<&'a str> {
        let present = |(name, is_error): &(&str, bool)| *is_error && self.0.contains_key(*name);
        deployment.outputs().find(present).map(|(name, _)| name)
    }
}
