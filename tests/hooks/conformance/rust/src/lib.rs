//! The conformance hook in Rust. `../suite.rs` says what each case must do.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heatshield_hook::http::Request;
use heatshield_hook::process::{Command, RunError};
use heatshield_hook::serde_json::json;
use heatshield_hook::services::{self, Action};
use heatshield_hook::{Deployment, Error, Outputs, Result, Value, bail, files};

heatshield_hook::hook!(apply, prune);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let input = |name: &str| deployment.input::<String>(name);
    let result = match deployment.option::<String>("case")?.as_str() {
        "types" => json!({
            "text": input("text")?,
            "whole": deployment.input::<i64>("whole")?,
            "fraction": deployment.input::<f64>("fraction")?,
            "flag": deployment.input::<bool>("flag")?,
            "ports": deployment.input::<Vec<i64>>("ports")?,
            "anything": deployment.input::<Value>("anything")?,
            "optional": deployment.input::<Option<i64>>("optional")?,
        }),
        "describe" => json!({
            "identity": [deployment.id, deployment.name, deployment.group, deployment.action],
            "config": deployment.config::<Value>()?,
            "outputs": Value::from_iter(deployment.outputs.iter().map(|one| json!([one.name, one.error_output]))),
            "config_dir": deployment.config_dir,
            "created": deployment.document()["creation_time"],
            "variable": std::env::var("HEAT_CONFORMANCE")?,
        }),
        "print" => {
            eprintln!("{}", input("text")?);
            print!("{}", input("text")?);
            Value::Null
        }
        "fail" => {
            let outputs = Outputs::new().with("result", "partial");
            return Err(Error::new(input("text")?).with_status(7).with_outputs(outputs));
        }
        "panic" => panic!("as asked"),
        "write" => {
            let path: PathBuf = deployment.input("path")?;
            files::write(path, input("text")?, 0o600)?;
            Value::Null
        }
        "read" => fs::read_to_string(input("path")?)?.into(),
        "tree" => {
            files::create_dir("a/b", 0o750)?;
            files::write("a/b/tool", "", 0o600)?;
            files::set_mode("a/b/tool", 0o755)?;
            let names =
                fs::read_dir("a/b")?.map(|entry| Ok(entry?.file_name().display().to_string()));
            names.collect::<Result<Value>>()?
        }
        "identify" => json!([deployment.key, heatshield_hook::host_name()?]),
        "own" => {
            let (dir, user, group) =
                (PathBuf::from(input("path")?), input("user")?, input("group")?);
            let (user, group) = (Some(user.as_str()), Some(group.as_str()));
            files::write_owned(dir.join("written"), "", 0o640, user, group)?;
            files::write_owned(dir.join("kept"), "", 0o640, user, group)?;
            files::create_dir(dir.join("given"), 0o750)?;
            files::set_owner(dir.join("given"), None, group)?;
            files::set_owner(dir.join("given"), user, None)?;
            Value::Null
        }
        "link" => {
            files::symlink(input("text")?, input("path")?)?;
            Value::Null
        }
        "temporary" => {
            let file = files::temp_dir().join("file");
            fs::write(&file, "")?;
            json!(file)
        }
        "get-stuck" => stuck(&input("how")?)?,
        "units" => units(&input("text")?)?,
        "run" => run(deployment)?,
        "http" => {
            let request = Request::post(input("url")?).header("X-Word", "sesame");
            let reply = request.body(input("text")?).send()?;
            json!([reply.status, reply.header("X-Reply"), reply.text()])
        }
        other => bail!("unknown case {other}"),
    };
    Ok(Outputs::new().with("result", result))
}

#[inline(never)]
fn stuck(how: &str) -> Result<Value> {
    loop {
        match how {
            "crash" => std::process::abort(),
            "grow" => std::mem::forget(std::hint::black_box(vec![1_u8; 8 << 20])),
            "sleep" => std::thread::sleep(Duration::from_secs(600)),
            "run" => _ = Command::new("sleep").arg("600").run()?,
            _ => std::hint::black_box(()),
        }
    }
}

fn units(unit: &str) -> Result<Value> {
    use Action::*;
    for action in [Start, Stop, Restart, TryRestart, Reload, ReloadOrRestart, Enable, Disable] {
        services::control(action, unit)?;
    }
    services::daemon_reload()?;
    Ok(json!([services::is_active(unit)?, services::is_enabled(unit)?]))
}

fn run(deployment: &Deployment) -> Result<Value> {
    let argv: Vec<String> = deployment.input("argv")?;
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env("WORD", "é").stdin("in").current_dir("/");
    if let Some(milliseconds) = deployment.input("timeout")? {
        command.timeout(Duration::from_millis(milliseconds));
    }
    print!("before ");
    let finished = match deployment.input::<String>("how")?.as_str() {
        "run" => return Ok(json!([command.run()?])),
        "tee" => command.tee(),
        _ => command.capture(),
    };
    Ok(match finished {
        Ok(done) => json!([done.code, done.stdout_text(), done.stderr_text()]),
        Err(RunError::Denied(_)) => "denied".into(),
        Err(RunError::NotFound(_)) => "not found".into(),
        Err(RunError::TimedOut) => "timed out".into(),
        Err(other) => return Err(other.into()),
    })
}

fn prune(config_dir: &Path, current: &[Deployment]) -> Result<()> {
    let kept = current.iter().map(|deployment| deployment.input::<String>("text"));
    Ok(fs::write(config_dir.join("kept"), kept.collect::<Result<String>>()?)?)
}
