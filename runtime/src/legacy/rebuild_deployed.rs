//! `heat-config-rebuild-deployed`: counts every listed deployment as done, after state was lost.

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::model::{Entry, Kind, Raw, document};
use crate::paths::Paths;
use crate::render::{Tree, metadata};
use crate::{files, say};

pub fn main(paths: &Paths) -> Result<ExitCode> {
    let metadata = metadata::read(metadata::current_files(paths)?)?;
    let Some(list) = metadata.get(document::DEPLOYMENTS).map(Tree::raw).filter(Raw::is_array)
    else {
        bail!("the metadata has no list of `deployments`; run os-collect-config first");
    };
    let entries = Entry::list(&list);
    let dir = if paths.deployed().exists() { paths.deployed() } else { paths.old_deployed() };
    files::create_dir(&dir, 0o700)?;
    say!("Found {} deployments.", entries.len());
    for deployment in entries {
        let record = dir.join(format!("{}.json", deployment.id));
        if deployment.kind != Kind::Merged && !record.exists() {
            files::write(&record, "", 0o600)?;
            say!("Created {}, so that the deployment does not run", record.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}
