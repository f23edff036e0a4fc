//! `heat-config-rebuild-deployed`: counts every listed deployment as done, after state was lost.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::model::{Deployment, Kind};
use crate::paths::Paths;
use crate::render::metadata;
use crate::{files, say};

pub fn main(paths: &Paths) -> Result<ExitCode> {
    let Value::Array(entries) = metadata::current(paths)?["deployments"].take() else {
        bail!("the metadata has no list of `deployments`; run os-collect-config first");
    };
    let dir = if paths.deployed().exists() { paths.deployed() } else { paths.old_deployed() };
    files::create_dir(&dir, 0o700)?;
    say!("Found {} deployments.", entries.len());
    for deployment in Deployment::list(entries) {
        let record = dir.join(format!("{}.json", deployment.id));
        if deployment.kind != Kind::Merged && !record.exists() {
            files::write(&record, "", 0o600)?;
            say!("Created {}, so that the deployment does not run", record.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}
