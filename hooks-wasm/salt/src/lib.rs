//! The group `salt`: applies the config as a state, with no master.

use std::fs;
use std::path::Path;

use heatshield_hook::process::{Command, Finished};
use heatshield_hook::serde_json::{self, json};
use heatshield_hook::{Deployment, Error, Outputs, Result, Value, files, tool};

heatshield_hook::hook!(apply);

/// As options, these would make salt read other files.
const NOT_OPTIONS: [&str; 2] = ["include", "default_include"];

fn apply(deployment: &Deployment) -> Result<Outputs> {
    // To salt, a dot in a state's name is a directory.
    let state = deployment.id.replace('.', "_");
    let file = |extension: &str| deployment.config_dir.join(format!("{state}.{extension}"));
    let (options_file, report_file) = (file("opts"), file("return"));
    files::write(file("sls"), tool::yaml_config(deployment), 0o700)?;
    files::write(&options_file, tool::yaml(&options(deployment)), 0o600)?;
    // Salt appends to it. A file, since modules and grains print to stdout too.
    files::write(&report_file, "", 0o600)?;

    let mut salt = Command::new("salt-call");
    salt.args(["--local", "--retcode-passthrough", "--metadata", "--out=json"]);
    salt.arg("--out-file").arg(&report_file).arg("--file-root").arg(&deployment.config_dir);
    // Salt reads arguments as YAML, so a bare name could turn into a number.
    salt.arg("state.sls").arg(json!([state]).to_string());
    // These options hold for the states alone. In the minion's own file, an input named `user`
    // would make salt-call hand its keys to that user.
    let finished = salt.arg(format!("localconfig={}", options_file.display())).capture()?;
    match read_report(&report_file) {
        Some(report) => conclude(deployment, &report, finished.code),
        None => Err(without_report(&finished)),
    }
}

fn options(deployment: &Deployment) -> Value {
    let mut options = deployment.inputs.clone();
    options.retain(|name, _| !NOT_OPTIONS.contains(&name.as_str()));
    // Salt takes `environment` for the name of the file root in which to look for the state.
    let is_usable = |name: &&str| tool::file_name("environment", name).is_ok();
    match deployment.inputs.get("environment").and_then(Value::as_str).filter(is_usable) {
        Some(name) => {
            let root = [&deployment.config_dir];
            options.insert("file_roots".into(), json!({"base": root, name: root}))
        }
        None => options.remove("environment"),
    };
    options.into()
}

fn read_report(file: &Path) -> Option<Value> {
    let mut by_minion: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    Some(by_minion.get_mut("local")?.take()).filter(|report| report.get("return").is_some())
}

fn without_report(finished: &Finished) -> Error {
    print!("{}", finished.stdout_text());
    eprint!("{}", finished.stderr_text());
    Error::new("salt-call ended without a result").with_status(finished.code)
}

fn conclude(deployment: &Deployment, report: &Value, code: i32) -> Result<Outputs> {
    // Salt's code is not always zero after a good run. Anything but a map is a list of errors.
    let states = report["return"].as_object();
    let all_held =
        states.is_some_and(|states| states.values().all(|state| state["result"] == true));
    let status = if all_held {
        0
    } else if states.is_some() {
        code
    } else {
        code.max(1)
    };

    let mut outputs = Outputs::new();
    for output in &deployment.outputs {
        // Heat fails a deployment whose error output is present, even as null.
        if !output.error_output || status != 0 {
            outputs.set(&output.name, report[&output.name].clone());
        }
    }
    let (used, unused) = match status {
        0 => ("deploy_stdout", "deploy_stderr"),
        _ => ("deploy_stderr", "deploy_stdout"),
    };
    outputs.with(used, tool::yaml(&report["return"])).with(unused, Value::Null).exit(status)
}
