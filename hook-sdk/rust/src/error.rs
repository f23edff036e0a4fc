use std::fmt::{self, Display};

use crate::Outputs;

/// What a hook returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed deployment. Its message reaches Heat, so keep secrets out of it.
///
/// Any standard error converts with `?`.
#[derive(Debug)]
pub struct Error {
    message: String,
    status: i32,
    outputs: Box<Outputs>,
}

impl Error {
    /// Fails with status 1. The message ends `deploy_stderr` and fills the first error output.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 1, outputs: Box::default() }
    }

    /// Fails with a tool's exit status and no message, so its streams reach Heat unchanged.
    pub fn exit(status: i32) -> Self {
        Self::new("").with_status(status)
    }

    /// Sets `deploy_status_code`.
    pub fn with_status(mut self, status: i32) -> Self {
        self.status = status;
        self
    }

    /// Sends outputs along with the failure.
    pub fn with_outputs(mut self, outputs: Outputs) -> Self {
        *self.outputs = outputs;
        self
    }

    /// The status that Heat gets.
    pub fn status(&self) -> i32 {
        self.status
    }

    /// The outputs that go along with the failure.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        let mut source = error.source();
        while let Some(cause) = source {
            message = format!("{message}: {cause}");
            source = cause.source();
        }
        Self::new(message)
    }
}

/// Says what was being done when something failed.
pub trait Context<T> {
    /// Puts `what` in front of the error's message, or makes it the message of a `None`.
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|error| {
            let mut error: Error = error.into();
            error.message = match error.message.as_str() {
                "" => what.to_string(),
                cause => format!("{what}: {cause}"),
            };
            error
        })
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, what: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::new(what))
    }
}

/// Returns early with an [`Error`] made from a format string.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format_args!($($message)*)))
    };
}
