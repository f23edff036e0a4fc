//! The host's functions outside the sandbox, so that hooks can be unit-tested natively.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::process::{Command, Finished, Output, RunError};
use crate::{Deployment, Result};

#[path = "native_services.rs"]
pub mod services;

/// Owns a test's config dir.
#[derive(Debug)]
pub struct Session(tempfile::TempDir);

impl Session {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("failed to create a temporary config dir"))
    }

    pub fn config_dir(&self) -> &Path {
        self.0.path()
    }
}

pub fn document(deployment: &Deployment) -> Value {
    let inputs = deployment.inputs.iter();
    let outputs = deployment.outputs.iter();
    json!({
        "id": deployment.id,
        "name": deployment.name,
        "group": deployment.group,
        "config": deployment.config,
        "options": deployment.options,
        "inputs": Value::from_iter(inputs.map(|(name, value)| json!({"name": name, "value": value}))),
        "outputs": Value::from_iter(outputs.map(|output| json!({"name": output.name}))),
    })
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode & 0o777))?)
}

pub fn set_owner(path: &Path, _: Option<&str>, _: Option<&str>) -> Result<()> {
    Ok(path.metadata().map(drop)?)
}

pub fn write(
    path: &Path,
    content: &[u8],
    mode: u32,
    _: Option<&str>,
    _: Option<&str>,
) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    set_mode(draft.path(), mode)?;
    Ok(draft.persist(path).map(drop)?)
}

pub fn symlink(target: &Path, path: &Path) -> Result<()> {
    if path.is_symlink() {
        fs::remove_file(path)?;
    }
    Ok(std::os::unix::fs::symlink(target, path)?)
}

pub fn host_name() -> Result<String> {
    Ok(execute(Command::new("uname").arg("-n"))?.stdout_text().trim().into())
}

pub fn run(command: &Command, output: Output) -> Result<Finished, RunError> {
    let finished = execute(command).map_err(|error| match error.kind() {
        ErrorKind::NotFound => RunError::NotFound(format!("{} is not installed", command.program)),
        ErrorKind::TimedOut => RunError::TimedOut,
        _ => RunError::Failed(format!("failed to run {}: {error}", command.program)),
    })?;
    if output != Output::Capture {
        print!("{}", finished.stdout_text());
        eprint!("{}", finished.stderr_text());
    }
    Ok(finished)
}

/// Files stand in for pipes, so nothing can block.
fn execute(command: &Command) -> io::Result<Finished> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(&command.stdin)?;
    stdin.rewind()?;
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = std::process::Command::new(&command.program)
        .args(&command.args)
        .envs(command.env.iter().cloned())
        .current_dir(command.cwd.as_deref().unwrap_or("."))
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if command.timeout.is_some_and(|limit| started.elapsed() > limit) {
            child.kill()?;
            child.wait()?;
            return Err(ErrorKind::TimedOut.into());
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    let content = |mut file: fs::File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    Ok(Finished {
        code: status.code().unwrap_or(-status.signal().unwrap_or(1)),
        stdout: content(stdout)?,
        stderr: content(stderr)?,
    })
}
