//! Running a language's own tools.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::{Job, WORK_DIR};
use crate::files;

impl Job<'_> {
    /// A tool that runs in the project. All that it prints is progress, so goes to stderr.
    pub fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir).stdin(Stdio::null());
        command.stdout(io::stderr()).stderr(Stdio::inherit());
        command
    }

    /// Fails, saying how to install it, unless a program is on the PATH.
    pub fn require(&self, program: &str, install: &str) -> Result<()> {
        match self.tool(program).arg("--help").stdout(Stdio::null()).stderr(Stdio::null()).status()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("building this hook needs `{program}`, which is not on the PATH; {install}")
            }
            started => started.map(drop).with_context(|| format!("failed to start {program}")),
        }
    }

    pub fn work_path(&self, name: &str) -> PathBuf {
        self.dir.join(WORK_DIR).join(name)
    }

    /// Calls `install` unless it has succeeded for the project's file `list` as that is now.
    /// `stamp` lies among what is installed, so that removing that forgets it too.
    pub fn install_once(
        &self,
        list: &str,
        stamp: PathBuf,
        install: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // Installed scripts hold absolute paths, so a project that has moved starts again.
        let wanted = format!("{}\n{}", self.dir.display(), files::read_text(&self.dir.join(list))?);
        if files::read_text(&stamp).is_ok_and(|installed| installed == wanted) {
            return Ok(());
        }
        (self.step)(&format!("installing the build tools of {list}"));
        install()?;
        files::replace(&stamp, wanted, 0o644)
    }

    /// Runs a tool that takes `-o FILE`, and returns what it wrote there.
    pub fn produce(&self, command: &mut Command) -> Result<Vec<u8>> {
        let dir = tempfile::tempdir_in(self.work_path(""))?;
        let file = dir.path().join("built.wasm");
        run(command.arg("-o").arg(&file))?;
        files::read(&file, u64::MAX)
    }
}

/// Runs a tool to its end. Returns its stdout, if that was piped.
pub fn run(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let name = program.file_name().unwrap_or_default().display();
    let output =
        command.output().with_context(|| format!("failed to start {}", program.display()))?;
    ensure!(output.status.success(), "{name} failed ({}); its messages are above", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
