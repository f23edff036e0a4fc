//! The two sources that are files on the server.

use std::path::{Path, PathBuf};

use super::{Fetch, Fetched, joined};
use crate::files;
use crate::http::{Client, Error, Kind, Result};
use crate::model::{Raw, document};
use crate::trust::{self, Writers};

/// `heat_local`: what cloud-init wrote at first boot.
pub struct BootData(pub Vec<PathBuf>);

/// `local`: each file in these directories is a key.
pub struct Directories(pub Vec<PathBuf>);

fn unreadable(error: anyhow::Error) -> Error {
    Error::new(Kind::Reply, format!("{error:#}"))
}

impl Fetch for BootData {
    /// A bad file is skipped, and is an error only if there is no good one.
    fn fetch(&mut self, _: &Client, _: bool) -> Result<Fetched> {
        let (mut documents, mut failure) = (Vec::new(), None);
        for file in self.0.iter().filter(|file| file.exists()) {
            match document::read_raw(file) {
                Ok(document) if document.is_object() => documents.push(document),
                Ok(_) => {
                    failure = Some(anyhow::anyhow!("{} must hold a JSON object", file.display()))
                }
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            _ if !documents.is_empty() => Ok(Fetched::Document(joined(documents))),
            Some(error) => Err(unreadable(error)),
            None => Ok(Fetched::Nothing),
        }
    }
}

impl Fetch for Directories {
    fn fetch(&mut self, _: &Client, _: bool) -> Result<Fetched> {
        let mut documents = Vec::new();
        for dir in self.0.iter().filter(|dir| dir.exists()) {
            documents.extend(read_directory(dir).map_err(unreadable)?);
        }
        Ok(if documents.is_empty() { Fetched::Nothing } else { Fetched::Named(documents) })
    }
}

/// What is here becomes root's deployments, so nobody else may be able to write it.
fn read_directory(dir: &Path) -> anyhow::Result<Vec<(String, Raw)>> {
    trust::open(dir, Writers::Operator(&[]))?;
    let mut documents = Vec::new();
    for file in files::list(dir)? {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if !name.starts_with('.') && file.is_file() {
            let opened = trust::open(&file, Writers::Operator(&[]))?;
            documents.push((name, document::raw_of(opened, &file)?));
        }
    }
    Ok(documents)
}
