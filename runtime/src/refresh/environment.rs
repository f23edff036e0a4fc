//! `environment.d`: shell fragments whose exported variables reach the parts.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::children::Children;
use crate::files;

const SOURCE: &str = r#"set -euo pipefail
for env_file; do source "$env_file" >&2; done
exec /usr/bin/env -0"#;

/// Starts from our own environment each time, so that nothing piles up from phase to phase.
pub fn source(dir: &Path, children: &mut Children) -> Result<()> {
    children.environment = None;
    let mut fragments = files::list(dir)?;
    fragments.retain(|path| path.is_file() && path.file_name().is_some_and(is_plain));
    if fragments.is_empty() {
        return Ok(());
    }
    let failed = || format!("failed to source the files in {}", dir.display());
    let mut bash = Command::new("bash");
    bash.args(["-c", SOURCE, "environment.d"]).args(fragments).stdout(Stdio::piped());
    let bash = bash.spawn().context("bash did not start").with_context(failed)?;
    let printed = children.wait(bash).with_context(failed)?;
    ensure!(!printed.is_empty(), "{}: one of them calls `exit`; use `return`", failed());
    children.environment = Some(printed.split(|byte| *byte == 0).filter_map(variable).collect());
    Ok(())
}

fn is_plain(name: &OsStr) -> bool {
    name.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte))
}

fn variable(entry: &[u8]) -> Option<(OsString, OsString)> {
    let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}
