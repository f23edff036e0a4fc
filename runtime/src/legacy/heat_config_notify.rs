//! `heat-config-notify DEPLOYMENT.json < result.json`: sends one signal.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tracing::Level;

use crate::deploy::Setup;
use crate::http::Backoff;
use crate::log;
use crate::model::{Deployment, Outcome, document};
use crate::paths::Paths;

/// No journal holds this result, so nobody sends it once we give up.
const PATIENCE: Duration = Duration::from_secs(370);

pub fn main(paths: &Paths) -> Result<ExitCode> {
    log::start(Level::INFO);
    let usage = "Usage: heat-config-notify DEPLOYMENT.json < result.json";
    let file = std::env::args_os().nth(1).filter(|first| first != "--help" && first != "-h");
    let file = PathBuf::from(file.context(usage)?);
    ensure!(file.exists(), "No config file {}\n{usage}", file.display());
    let deployment = Deployment::new(document::read_json(&file)?);
    let outcome = result(&super::read_stdin()?);

    let setup = Setup::unattended(paths);
    if let Some(error) = &setup.policy_error {
        tracing::warn!("signalling without policy: {error}");
    }
    let (sender, mut backoff) = (setup.sender(), Backoff::for_signals());
    let give_up = Instant::now() + PATIENCE;
    loop {
        let pause = backoff.pause();
        match sender.send(&deployment, &outcome) {
            Ok(()) => return Ok(ExitCode::SUCCESS),
            Err(error) if error.is_transient() && Instant::now() + pause < give_up => {
                tracing::warn!("not signalled yet: {error}");
                std::thread::sleep(pause);
            }
            Err(error) => return Err(error).context("Heat did not take the signal"),
        }
    }
}

/// Scripts rely on no input meaning success.
fn result(input: &[u8]) -> Outcome {
    let text = crate::text::decode(input).text;
    let text = text.trim();
    serde_json::from_str(text).unwrap_or_else(|_| {
        if !text.is_empty() {
            tracing::warn!("stdin is not a JSON object; sending {{}}, which Heat reads as success");
        }
        Outcome::default()
    })
}
