//! `heat-config-notify DEPLOYMENT.json < result.json`: sends one signal.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tracing::Level;

use crate::delivery::{Delivery, Origin, Pending, Verdict};
use crate::deploy::{PATIENCE_ALONE, Setup};
use crate::log;
use crate::model::{Deployment, Outcome, document};
use crate::paths::Paths;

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
    let (sender, pending) = (setup.sender(), Pending::new(&deployment, Origin::JustEnded));
    // No journal holds this result, so an attempt is only the sending.
    let delivery = Delivery::start(move |_| {
        let verdict = Verdict::from(sender.send(&deployment, &outcome));
        if let Verdict::Later(delay) = &verdict {
            tracing::warn!("not signalled yet: {}", delay.cause);
        }
        verdict
    });
    delivery.push(pending, Duration::ZERO);
    match delivery.finish(PATIENCE_ALONE).first().and_then(|(_, verdict)| verdict.cause()) {
        Some(cause) => bail!("Heat did not take the signal: {cause}"),
        None => Ok(ExitCode::SUCCESS),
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
