//! One template: mustache, or a program that prints the content.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Tree, mustache};
use crate::files;
use crate::sandbox::{explain_launch, noexec};
use crate::text::clipped;

pub fn render(source: &Path, metadata: &Tree) -> Result<String> {
    if files::is_executable(source) {
        return run(source, metadata);
    }
    let text = files::read_text(source)?.replace("\r\n", "\n").replace('\r', "\n");
    mustache::render_with(&text, metadata, &partial, mustache::WORK_LIMIT)
}

/// The Python agent looks in the current directory.
fn partial(name: &str) -> Result<String> {
    let file = format!("{name}.mustache");
    let file = Path::new(&file);
    if file.exists() { files::read_text(file) } else { Ok(String::new()) }
}

fn run(program: &Path, metadata: &Tree) -> Result<String> {
    let words = noexec::words_to_start(program, Path::new("/"));
    let input = files::input_from(metadata.raw().text())?;
    let ran = Command::new(&words[0]).args(&words[1..]).stdin(input).output();
    let ran = ran.map_err(|error| anyhow!(explain_launch(program, &error)))?;
    let said = clipped(String::from_utf8_lossy(&ran.stderr).trim(), 4000);
    ensure!(ran.status.success(), "config script failed ({})\n{said}", ran.status);
    String::from_utf8(ran.stdout).context("what it printed is not UTF-8")
}
