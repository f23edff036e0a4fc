//! The metadata that one refresh goes by, and what was decided about merging it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::collect::{self, Source};
use crate::deploy::Setup;
use crate::merge::{self, Decisions};
use crate::model::document::DEPLOYMENTS;
use crate::model::{Kind, Raw};
use crate::render::{Tree, metadata};

pub struct Snapshot {
    pub metadata: Tree,
    pub decisions: Decisions,
    /// The files that have data, but for those that cloud-init and cfn-init left.
    pub collected: Vec<metadata::Collected>,
}

impl Snapshot {
    /// Fails if a file cannot be read.
    pub fn read(setup: &Setup) -> Result<Self> {
        let documents = metadata::documents(metadata::current_files(&setup.paths)?);
        Ok(Self::of(setup, documents.collect::<Result<_>>()?))
    }

    /// Leaves out the files that cannot be read.
    pub fn salvage(setup: &Setup) -> Self {
        let files = metadata::current_files(&setup.paths);
        let files = files.unwrap_or_else(|_| metadata::fallbacks(&setup.paths));
        Self::of(setup, metadata::documents(files).flatten().collect())
    }

    fn of(setup: &Setup, documents: Vec<(PathBuf, Raw)>) -> Self {
        let collected = metadata::with_data(&setup.paths, &documents);
        let handed = setup.handover.as_ref().and_then(|agent| agent.decisions.clone());
        let (documents, decisions) = match handed {
            // The agent has put the configs that it merged among the files, and no others.
            Some(decisions) => (documents.into_iter().map(|(_, data)| data).collect(), decisions),
            None => decide(setup, documents),
        };
        Self { metadata: Tree::merged(documents), decisions, collected }
    }
}

/// Without an agent's word, the files may hold configs that were cached under another policy or by
/// the Python agent. Those copies are dropped, and what is merged comes from the lists themselves.
fn decide(setup: &Setup, mut documents: Vec<(PathBuf, Raw)>) -> (Vec<Raw>, Decisions) {
    let from_heat = |file: &Path| Source::of(file) == Some(Source::Heat);
    let heats_lists = documents.iter().filter(|(file, _)| from_heat(file));
    let heats_lists = Vec::from_iter(heats_lists.filter_map(|(_, data)| data.get(DEPLOYMENTS)));
    // Heat's come first, since the Python agent's copy of a config may hold a list of its own.
    heats_lists.iter().for_each(|list| drop_copies(list, &mut documents));
    let winner = |documents: &[(PathBuf, Raw)]| {
        collect::winning_list(documents.iter().map(|(file, data)| (Source::of(file), data)))
    };
    if let Some((_, list)) = winner(&documents).filter(|(at, _)| !from_heat(&documents[*at].0)) {
        drop_copies(&list, &mut documents);
    }

    let winner = winner(&documents).map(|(index, _)| index);
    let (mut merger, mut merged) = (super::merger(setup), Vec::new());
    for (index, (file, data)) in documents.into_iter().enumerate() {
        let list = data.get(DEPLOYMENTS).filter(|_| winner == Some(index) || from_heat(&file));
        merged.push(data);
        let configs = list.iter().flat_map(merge::candidates).filter_map(|one| merger.take(&one));
        merged.extend(configs.map(|config| config.data));
    }
    (merged, merger.decisions)
}

/// A copy has both the name and the data of a listed config. A local file may have the name alone.
fn drop_copies(list: &Raw, documents: &mut Vec<(PathBuf, Raw)>) {
    let mut copies: HashMap<String, Vec<Raw>> = HashMap::new();
    for deployment in merge::candidates(list).filter(|one| one.kind == Kind::Merged) {
        let config = merge::without_reserved_keys(&Raw::from(&deployment.document["config"]));
        let name = deployment.name();
        let ours =
            collect::keys_for(name, &deployment.id).take(2).map(|key| collect::file_for(&key));
        for file in ours.chain([format!("{name}.json")]) {
            copies.entry(file).or_default().push(config.clone());
        }
    }
    documents.retain(|(file, data)| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let configs = copies.get(&*name).filter(|_| Source::of(file) == Some(Source::Local));
        !configs.is_some_and(|configs| configs.contains(&merge::without_reserved_keys(data)))
    });
}
