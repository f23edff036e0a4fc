//! Native programs. The hook's policy must say `exec = "confined"` or `exec = "host"`.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::time::Duration;

use crate::host;

/// A program to run. No shell is involved, so arguments stay text.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub(crate) program: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: Option<String>,
    pub(crate) stdin: Vec<u8>,
    pub(crate) timeout: Option<Duration>,
}

/// A program that has exited.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The exit status, or minus the number of the signal that ended it.
    pub code: i32,
    /// What it printed.
    pub stdout: Vec<u8>,
    /// What it printed as errors.
    pub stderr: Vec<u8>,
}

/// Why a program did not run to its end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RunError {
    /// Policy does not grant `exec`.
    Denied(String),
    /// The program is not installed.
    NotFound(String),
    /// It outlasted [`Command::timeout`].
    TimedOut,
    /// It could not be started.
    Failed(String),
}

/// Where a program's output goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Stream,
    Capture,
    Tee,
}

fn text(value: impl AsRef<OsStr>) -> String {
    value.as_ref().to_string_lossy().into_owned()
}

impl Command {
    /// A path, or a name to look up on the host's `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { program: text(program), ..Self::default() }
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(text));
        self
    }

    /// Adds a variable to the environment that the host provides.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.push((text(name), text(value)));
        self
    }

    /// Runs it in this directory instead of the config dir.
    pub fn current_dir(&mut self, dir: impl AsRef<OsStr>) -> &mut Self {
        self.cwd = Some(text(dir));
        self
    }

    /// Gives it these bytes to read.
    pub fn stdin(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = bytes.into();
        self
    }

    /// Kills it after this long.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.timeout = Some(limit);
        self
    }

    /// Runs it and returns its status. Its output goes to the deployment's log and to Heat.
    pub fn run(&self) -> Result<i32, RunError> {
        Ok(host::run(self, Output::Stream)?.code)
    }

    /// Runs it and returns its output, which goes nowhere else.
    pub fn capture(&self) -> Result<Finished, RunError> {
        host::run(self, Output::Capture)
    }

    /// Like [`run`](Self::run), and also returns the last 4 MiB of each stream.
    pub fn tee(&self) -> Result<Finished, RunError> {
        host::run(self, Output::Tee)
    }
}

impl Finished {
    /// [`stdout`](Self::stdout) as text, with bad UTF-8 replaced.
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// [`stderr`](Self::stderr) as text, with bad UTF-8 replaced.
    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }
}

impl Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(why) | Self::NotFound(why) | Self::Failed(why) => f.write_str(why),
            Self::TimedOut => f.write_str("the program did not finish in time"),
        }
    }
}

impl std::error::Error for RunError {}
