//! `hooks/<group>`: one deployment on stdin, its result on stdout. No journal and no signal.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tracing::Level;

use crate::catalog::Hook;
use crate::deploy::{Execution, Logged, Runner, Setup};
use crate::model::{Deployment, DeploymentId, Kind, json};
use crate::paths::Paths;
use crate::run::{Stream, stop};
use crate::text::Gutter;
use crate::{log, say, signing};

pub fn main(paths: &Paths, group: &str) -> Result<ExitCode> {
    log::start(Level::INFO);
    let mut document = match serde_json::from_slice(&super::read_stdin()?) {
        Ok(Value::Object(document)) => document,
        _ if group == "apply-config" => serde_json::Map::new(),
        other => other
            .map_err(Into::into)
            .and(Err(anyhow!("it is not an object")))
            .context("stdin must hold one deployment as JSON, as 55-heat-config sends it")?,
    };
    // The name that we are called under picks the hook, and not every hook needs an id.
    document.insert("group".into(), group.into());
    document.entry("id").or_insert(DeploymentId::standing_in_for(group).as_str().into());
    let deployment = Deployment::new(document.into());

    stop::on_signals()?;
    let execution = run(paths, group, &deployment)
        .unwrap_or_else(|error| Execution::refused(&deployment, &error));
    if !execution.message.is_empty() {
        tracing::error!("{}", execution.message);
    }
    say!("{}", json::spaced(&Value::Object(execution.outcome.0)));
    Ok(ExitCode::SUCCESS)
}

fn run(paths: &Paths, group: &str, deployment: &Deployment) -> Result<Execution> {
    if let Kind::Malformed(why) = &deployment.kind {
        anyhow::bail!("{why}");
    }
    let (setup, hook) = (Setup::unattended(paths), Hook::builtin_as_asked(group, paths)?);
    // The caller needs no grant, but it passes on whatever Heat sent. Bad policy may hide a key.
    setup.check_policy()?;
    signing::check(deployment, &setup.policy, paths)?;
    let mut gutter = Gutter::new(["", ""]);
    let mut show = |stream: Stream, bytes: &[u8]| {
        let _ = io::stderr().write_all(gutter.push(stream as usize, bytes).as_bytes());
    };
    let mut runner = Runner::new(&setup);
    let prepared = runner.prepare(hook.into(), &mut Logged)?;
    Ok(runner.run(&prepared, deployment, &mut show)?.settled(deployment))
}
