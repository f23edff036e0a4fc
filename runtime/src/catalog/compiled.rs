//! Machine code by component digest and engine. Loading it is running it, so only we may write here.

use std::cell::OnceCell;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::model::Digest;
use crate::paths::Paths;
use crate::trust::{self, Writers};
use crate::{files, worker};

const KEPT_FILES: usize = 256;
const KEPT_BYTES: u64 = 1 << 30;

pub struct Cache {
    dir: PathBuf,
    engine: OnceCell<String>,
}

impl Cache {
    pub fn new(paths: &Paths) -> Self {
        Self { dir: paths.state("compiled"), engine: OnceCell::new() }
    }

    pub fn get_or_make(
        &self,
        digest: &Digest,
        make: impl FnOnce(&File) -> Result<()>,
    ) -> Result<PathBuf> {
        let engine = match self.engine.get() {
            Some(engine) => engine,
            None => {
                let engine = worker::engine_id()?;
                self.engine.get_or_init(|| engine)
            }
        };
        let artifact = self.dir.join(format!("{digest}-{engine}.cwasm"));
        files::create_dir(&self.dir, 0o700)?;
        self.dir.ancestors().take(2).try_for_each(check_private)?;
        if !artifact.exists() {
            let draft = files::draft(&artifact, 0o644)?;
            make(draft.as_file())?;
            files::publish(draft, &artifact)?;
            files::keep_newest(&self.dir, KEPT_FILES, KEPT_BYTES)?;
        }
        check_private(&artifact)?;
        Ok(artifact)
    }
}

fn check_private(path: &Path) -> Result<()> {
    let opened = trust::open(path, Writers::Agent);
    opened.map(drop).context("refusing to use the cache of compiled hooks, which can be removed")
}
