//! The host's functions inside the sandbox, and the glue that `hook!` calls.

#![allow(missing_docs)]

use std::hint::black_box;
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value};

use self::bindings::heatshield::hook::{files, host, process, types};
use crate::process::{Command, Finished, Output, RunError};
use crate::{DeclaredOutput, Deployment, Error, Outputs, Result};

#[path = "wasm_services.rs"]
pub(crate) mod services;

pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "hook",
        pub_export_macro: true,
        export_macro_name: "export_handler",
    });
}

/// A world of its own, so that only the hooks that prune export the interface.
pub mod pruning {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package heatshield:sdk; world pruning { export heatshield:hook/pruner@1.1.0; }",
        world: "heatshield:sdk/pruning",
        with: { "heatshield:hook/types@1.1.0": super::bindings::heatshield::hook::types },
        pub_export_macro: true,
        export_macro_name: "export_pruner",
    });
}

#[derive(Debug)]
pub(crate) struct Session;

pub fn apply(
    deployment: types::Deployment,
    hook: fn(&Deployment) -> Result<Outputs>,
) -> Result<Vec<types::Entry>, types::Failure> {
    // Were it inlined here, a failure could not name the author's function.
    let hook = black_box(hook);
    let result = within(&deployment.config_dir.clone(), || hook(&decode(deployment)?));
    result.map(|outputs| encode(&outputs)).map_err(|error| types::Failure {
        error_output: error.to_string(),
        status_code: error.status(),
        outputs: encode(error.outputs()),
    })
}

pub fn prune(
    config_dir: &str,
    current: Vec<types::Deployment>,
    hook: fn(&Path, &[Deployment]) -> Result<()>,
) -> Result<(), String> {
    let result = within(config_dir, || {
        let current: Result<Vec<Deployment>> = current.into_iter().map(decode).collect();
        black_box(hook)(Path::new(config_dir), &current?)
    });
    result.map_err(|error| error.to_string())
}

fn within<T>(config_dir: &str, hook: impl FnOnce() -> Result<T>) -> Result<T> {
    std::env::set_current_dir(config_dir)?;
    let result = hook();
    // Nothing else flushes a last line that lacks its newline.
    let _ = std::io::stdout().flush();
    result
}

fn decode(deployment: types::Deployment) -> Result<Deployment> {
    let map = |entries: Vec<types::Entry>| -> Result<Map<String, Value>> {
        let pair = |entry: types::Entry| Ok((entry.name, serde_json::from_str(&entry.value)?));
        entries.into_iter().map(pair).collect()
    };
    let outputs = deployment
        .outputs
        .into_iter()
        .map(|output| DeclaredOutput { name: output.name, error_output: output.error_output });
    Ok(Deployment {
        key: host::key_of(&deployment.id).unwrap_or_default(),
        id: deployment.id,
        name: deployment.name,
        group: deployment.group,
        action: deployment.action,
        config: serde_json::from_str(&deployment.config)?,
        options: map(deployment.options)?,
        inputs: map(deployment.inputs)?,
        outputs: outputs.collect(),
        config_dir: deployment.config_dir.into(),
        _session: Session,
    })
}

fn encode(outputs: &Outputs) -> Vec<types::Entry> {
    let entry = |(name, value): (&String, &Value)| types::Entry {
        name: name.clone(),
        value: value.to_string(),
    };
    outputs.iter().map(entry).collect()
}

pub(crate) fn document(_: &Deployment) -> Value {
    serde_json::from_str(&host::document()).unwrap_or_default()
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    files::set_mode(&path.to_string_lossy(), mode).map_err(Error::new)
}

pub(crate) fn set_owner(path: &Path, user: Option<&str>, group: Option<&str>) -> Result<()> {
    files::set_owner(&path.to_string_lossy(), &owner(user, group)).map_err(Error::new)
}

pub(crate) fn write(
    path: &Path,
    content: &[u8],
    mode: u32,
    user: Option<&str>,
    group: Option<&str>,
) -> Result<()> {
    files::write(&path.to_string_lossy(), content, mode, &owner(user, group)).map_err(Error::new)
}

fn owner(user: Option<&str>, group: Option<&str>) -> files::Owner {
    files::Owner { user: user.map(String::from), group: group.map(String::from) }
}

pub(crate) fn symlink(target: &Path, path: &Path) -> Result<()> {
    files::symlink(&target.to_string_lossy(), &path.to_string_lossy()).map_err(Error::new)
}

pub(crate) fn host_name() -> Result<String> {
    host::host_name().map_err(Error::new)
}

pub(crate) fn run(command: &Command, output: Output) -> Result<Finished, RunError> {
    // The program's output must follow what the hook has printed so far.
    let _ = std::io::stdout().flush();
    let command = process::Command {
        program: command.program.clone(),
        args: command.args.clone(),
        env: command.env.clone(),
        cwd: command.cwd.clone(),
        stdin: command.stdin.clone(),
        capture: output == Output::Capture,
        timeout_ms: command.timeout.map(|limit| limit.as_millis() as u64),
    };
    let result = match output {
        Output::Tee => process::tee(&command),
        _ => process::run(&command),
    };
    match result {
        Ok(process::Finished { code, stdout, stderr }) => Ok(Finished { code, stdout, stderr }),
        Err(process::RunError::Denied(why)) => Err(RunError::Denied(why)),
        Err(process::RunError::NotFound(why)) => Err(RunError::NotFound(why)),
        Err(process::RunError::TimedOut) => Err(RunError::TimedOut),
        Err(process::RunError::Failed(why)) => Err(RunError::Failed(why)),
    }
}
