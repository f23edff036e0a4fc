use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Context, Result, host, lenient};

/// One piece of work from Heat.
#[derive(Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// New for every action and update. Safe to use as a file name.
    pub id: String,
    /// The same for every action and update of one resource of one stack. Safe as a file name.
    pub key: String,
    /// It lasts across updates only if the template sets it, and need not be unique. See
    /// [`tool::file_name`](crate::tool::file_name).
    pub name: String,
    /// The group that chose this hook.
    pub group: String,
    /// `CREATE`, `UPDATE`, `DELETE`, `SUSPEND` or `RESUME`.
    pub action: String,
    /// A string or an object.
    pub config: Value,
    /// Settings for the hook itself.
    pub options: Map<String, Value>,
    /// The template's inputs and those that Heat adds.
    pub inputs: Map<String, Value>,
    /// The outputs that the template asks for.
    pub outputs: Vec<DeclaredOutput>,
    /// The directory that the hook may always write. In the sandbox it is the current one.
    pub config_dir: PathBuf,
    pub(crate) _session: host::Session,
}

/// An output that the template asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeclaredOutput {
    /// Its name.
    pub name: String,
    /// Whether Heat fails the deployment when it is present.
    pub error_output: bool,
}

impl Deployment {
    /// One input as a `T`. Ask for an `Option` if it may be absent.
    ///
    /// Heat does not hold values to their declared type, so `"8080"` reads as a number, `"true"`
    /// as a boolean, `"a,b"` as a list, and anything as a `String`.
    pub fn input<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        lenient::member(&self.inputs, name).context("bad input")
    }

    /// All inputs as a struct, with the conversions of [`input`](Self::input).
    pub fn inputs<T: DeserializeOwned>(&self) -> Result<T> {
        lenient::members(&self.inputs).context("bad input")
    }

    /// One option as a `T`. Ask for an `Option` if it may be absent.
    pub fn option<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        lenient::member(&self.options, name).context("bad option")
    }

    /// All options as a struct.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        lenient::members(&self.options).context("bad option")
    }

    /// The config as a `T`. A string that holds JSON reads as that JSON.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        lenient::value(&self.config).context("bad config")
    }

    /// The config of a hook that takes text. No config is empty text.
    pub fn config_text(&self) -> Result<&str> {
        match &self.config {
            Value::Null => Ok(""),
            config => config.as_str().context(format_args!(
                "the config of the group {} must be text: use OS::Heat::SoftwareConfig",
                self.group
            )),
        }
    }

    /// The deployment as Heat sent it, less withheld inputs.
    pub fn document(&self) -> Value {
        host::document(self)
    }
}

/// For native unit tests.
#[cfg(not(target_family = "wasm"))]
impl Deployment {
    /// A `CREATE` deployment with a temporary config dir, which goes when it is dropped.
    ///
    /// Tests share one current directory, so join paths to [`config_dir`](Self::config_dir).
    pub fn for_test() -> Self {
        let session = host::Session::new();
        Self {
            id: "test-id".into(),
            key: "test-key".into(),
            name: "test".into(),
            group: "test".into(),
            action: "CREATE".into(),
            config: Value::Null,
            options: Map::new(),
            inputs: Map::new(),
            outputs: Vec::new(),
            config_dir: session.config_dir().into(),
            _session: session,
        }
    }

    /// Adds an input.
    pub fn with_input(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.inputs.insert(name.into(), value.into());
        self
    }

    /// Adds an option.
    pub fn with_option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// Sets the config.
    pub fn with_config(mut self, config: impl Into<Value>) -> Self {
        self.config = config.into();
        self
    }

    /// Sets the action.
    pub fn with_action(mut self, action: &str) -> Self {
        self.action = action.into();
        self
    }

    /// Declares an output.
    pub fn with_output(mut self, name: &str) -> Self {
        self.outputs.push(DeclaredOutput { name: name.into(), error_output: false });
        self
    }
}
