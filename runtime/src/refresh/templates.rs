//! The files that follow from the metadata: the agent's settings and the image's own templates.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::deploy::{Runner, Setup};
use crate::model::{Deployment, Kind, mergeable};
use crate::policy::STOCK_TEMPLATES;
use crate::render::{self, metadata};
use crate::settings;

/// Rewrites the agent's settings from typed values. Bad ones leave the old in place.
pub fn adopt_settings(setup: &Setup, metadata: &Value) {
    if let Err(error) = settings::adopt(&setup.paths, metadata, &setup.policy) {
        tracing::error!("failed to take the agent's settings from the metadata: {error:#}");
    }
}

pub fn render_own(setup: &Setup, metadata: &Value) -> Result<()> {
    // Without policy no config is merged, and the templates would come out empty.
    setup.check_policy()?;
    let is_own = |path: &Path| !STOCK_TEMPLATES.iter().any(|stock| path == Path::new(stock));
    for output in render::tree(&setup.paths.templates(), metadata, is_own)? {
        let deed = output.write(setup.paths.root())?;
        tracing::info!("{deed}");
    }
    Ok(())
}

/// For deployments that no collector has seen: renders the image's templates from the server's
/// metadata, then `document`, then the configs of the merged ones that policy takes.
pub fn render_merged(setup: &Setup, document: &Value, deployments: &[Deployment]) -> Result<()> {
    let runner = Runner::new(setup);
    let is_taken = |one: &&Deployment| one.kind == Kind::Merged && runner.admit(one).is_ok();
    let config = |deployment: &Deployment| mergeable(&deployment.document["config"]);
    let configs: Vec<Value> = deployments.iter().filter(is_taken).map(config).collect();
    if configs.is_empty() || setup.policy.check_merging(&setup.paths).is_err() {
        return Ok(());
    }
    let beneath = [metadata::current(&setup.paths)?, document.clone()];
    render_own(setup, &metadata::merged(beneath.into_iter().chain(configs)))
}
