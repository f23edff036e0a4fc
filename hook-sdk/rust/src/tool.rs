//! The steps that hooks share when they hand a deployment to a tool such as puppet.

mod yaml;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use strip_bom::StripBom;
pub use yaml::yaml;

use crate::process::Command;
use crate::{Context, Deployment, Outputs, Result, Value, bail};

/// The largest output file. No signal transport carries more.
const OUTPUT_FILE_LIMIT: u64 = 8 << 20;

/// The host gives these a meaning, so no file may set them.
const RESERVED: [&str; 4] =
    ["deploy_stdout", "deploy_stderr", "deploy_status_code", "deploy_signal_body"];

/// The files in which a tool leaves its outputs: `<heat_outputs_path>.<name>`.
pub struct OutputFiles {
    prefix: PathBuf,
    files: Vec<(String, PathBuf)>,
}

impl OutputFiles {
    /// Checks the declared outputs, and clears what an earlier run of this deployment left.
    pub fn prepare(deployment: &Deployment) -> Result<Self> {
        let dir = env::var_os("HEATSHIELD_OUTPUTS_DIR")
            .map_or_else(|| deployment.config_dir.clone(), PathBuf::from);
        let mut files = Vec::new();
        for output in &deployment.outputs {
            let name = file_name("output name", &output.name)?;
            if !RESERVED.contains(&name) {
                let path = dir.join(format!("{}.{name}", deployment.id));
                let _ = fs::remove_file(&path);
                files.push((name.to_owned(), path));
            }
        }
        let prefix = dir.join(&deployment.id);
        Ok(Self { prefix, files })
    }

    /// What the tool is told as `heat_outputs_path`.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// Each declared output that the tool wrote, untrimmed, with line ends as LF.
    pub fn read(&self) -> Result<Outputs> {
        let mut outputs = Outputs::new();
        for (name, path) in &self.files {
            let text = read_output(path).context(format_args!("bad output `{name}`"))?;
            if let Some(text) = text {
                outputs.set(name, text);
            }
        }
        Ok(outputs)
    }
}

fn read_output(path: &Path) -> Result<Option<String>> {
    let found = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    // A FIFO would block for ever, and a link would read what the tool could not.
    if !found.is_file() {
        bail!("{path:?} is not a regular file: write or copy the value there");
    }
    if found.len() > OUTPUT_FILE_LIMIT {
        bail!("{path:?} holds {} bytes, and the limit for an output is 8 MiB", found.len());
    }
    let bytes = match fs::read(path) {
        // The tool may leave another user's file, which only a program like it can read.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let read = Command::new("cat").arg(path).capture()?;
            (read.code == 0).then_some(read.stdout).ok_or(error)?
        }
        read => read?,
    };
    let text = String::from_utf8_lossy(&bytes);
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// Checks that a template's word, described by `what`, can be one part of a path.
pub fn file_name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
        bail!("the {what} {name:?} cannot be a file name: choose one without `/` or NUL");
    }
    Ok(name)
}

/// Checks that a tool cannot take a template's word, described by `what`, for an option.
pub fn argument<'a>(what: &str, word: &'a str) -> Result<&'a str> {
    if word.is_empty() || word.starts_with('-') {
        bail!("the {what} must not be empty or start with `-`");
    }
    Ok(word)
}

/// `text` without the byte order mark that some editors put first, and that few tools expect.
pub fn without_bom(text: &str) -> &str {
    text.strip_bom()
}

/// Whether the config holds anything: blank text and an empty object or list do not.
pub fn has_config(deployment: &Deployment) -> bool {
    match &deployment.config {
        Value::Null => false,
        Value::String(text) => !without_bom(text).trim().is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        Value::Bool(_) | Value::Number(_) => true,
    }
}

/// The config as data. Text must be JSON, and an error says where it is not.
pub fn json_config(deployment: &Deployment) -> Result<Value> {
    match &deployment.config {
        Value::String(text) => {
            serde_json::from_str(without_bom(text)).context("the config is not valid JSON")
        }
        data => Ok(data.clone()),
    }
}

/// The config for a tool that reads YAML: text as it is, data as [`yaml`].
pub fn yaml_config(deployment: &Deployment) -> String {
    match &deployment.config {
        Value::String(text) => without_bom(text).into(),
        data => yaml(data),
    }
}

/// The program that an environment variable names, or else `default`.
pub fn command(variable: &str, default: &str) -> Command {
    let named = env::var(variable).ok().filter(|program| !program.is_empty());
    Command::new(named.as_deref().unwrap_or(default))
}

/// A location from the manifest's `[paths]`, as the host has resolved it.
pub fn location(variable: &str) -> Result<PathBuf> {
    let path = env::var_os(variable).map(PathBuf::from);
    path.context(format_args!("{variable} is not in the manifest's [paths]"))
}

/// What `hostname -f` prints, if it works.
pub fn fqdn() -> Option<String> {
    let finished = Command::new("hostname").arg("-f").capture().ok()?;
    let name = finished.stdout_text().trim().to_owned();
    (finished.code == 0 && !name.is_empty()).then_some(name)
}
