//! Gives each merged config a key of its own in the cache, as the Python agent does.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::Source;
use crate::merge::{self, Config, Decisions, Merger};
use crate::model::document::DEPLOYMENTS;
use crate::model::{DeploymentId, Raw};
use crate::paths::Paths;
use crate::policy::Policy;
use crate::settings::{COLLECTORS, Settings};

/// Under one of these names, or a collector's, a config would be taken for something else.
const OTHER_FILES: [&str; 3] = ["os_config_files", "cfn-init-data", "last_metadata"];

pub struct Splitter {
    paths: Paths,
    lists: Vec<String>,
    cfn_lists: Vec<String>,
    always_merge: bool,
}

/// The configs that follow each source's key, and what was decided of every one.
#[derive(Default)]
pub struct Split {
    pub configs: HashMap<String, Vec<(String, Raw)>>,
    pub decisions: Decisions,
}

impl Splitter {
    pub fn new(paths: &Paths, settings: &Settings, always_merge: bool) -> Self {
        let lists = settings.deployment_keys.clone();
        let cfn_lists = settings.cfn.as_ref().map(|cfn| cfn.deployment_keys.clone());
        let cfn_lists = cfn_lists.filter(|own| !own.is_empty()).unwrap_or(lists.clone());
        Self { paths: paths.clone(), lists, cfn_lists, always_merge }
    }

    /// `documents` are the sources' own, by key, in the order of merging.
    pub fn split(&self, documents: &[(String, Raw)]) -> Split {
        let sources = documents.iter().map(|(key, document)| (Source::of_key(key), document));
        let winner = winning_list(sources);
        let (mut merger, mut found) = (None, Vec::new());
        for (index, (key, document)) in documents.iter().enumerate() {
            let lists: Vec<Raw> = if Source::of_key(key) == Some(Source::Heat) {
                let names = if key == "cfn" { &self.cfn_lists } else { &self.lists };
                names.iter().filter_map(|name| document.get(name)).collect()
            } else {
                winner.iter().filter(|(at, _)| *at == index).map(|(_, list)| list.clone()).collect()
            };
            for deployment in lists.iter().flat_map(merge::candidates) {
                let merger = merger.get_or_insert_with(|| Merger::new(&self.paths, self.policy()));
                found.extend(merger.take(&deployment).map(|config| (key, config)));
            }
        }

        // Of two configs with one name the last has it, as under the Python agent.
        let mut taken: HashSet<String> = documents.iter().map(|(key, _)| key.clone()).collect();
        let mut configs: HashMap<String, Vec<(String, Raw)>> = HashMap::new();
        for (source, Config { id, name, data }) in found.into_iter().rev() {
            let key = keys_for(&name, &id).find(|key| taken.insert(key.clone()));
            configs.entry(source.clone()).or_default().extend(key.map(|key| (key, data)));
        }
        configs.values_mut().for_each(|configs| configs.reverse());
        Split { configs, decisions: merger.map(|merger| merger.decisions).unwrap_or_default() }
    }

    fn policy(&self) -> Result<Policy> {
        let mut policy = Policy::load(&self.paths)?;
        policy.merge_config = policy.merge_config.or(self.always_merge.then_some(true));
        Ok(policy)
    }
}

/// The keys that a config may have, best first. The sequence has no end.
pub fn keys_for(name: &str, id: &DeploymentId) -> impl Iterator<Item = String> {
    let is_reserved = COLLECTORS.contains(&name) || OTHER_FILES.contains(&name);
    let named = if is_reserved { format!("deployment-{name}") } else { name.into() };
    let by_id = (0..).map(move |taken| format!("deployment-{id}{}", "+".repeat(taken)));
    Some(named).filter(|key| !key.is_empty()).into_iter().chain(by_id)
}

/// The list whose deployments run, and the index of its document. Its configs are merged wherever
/// it came from, since they are answered for.
pub fn winning_list<'a>(
    documents: impl Iterator<Item = (Option<Source>, &'a Raw)>,
) -> Option<(usize, Raw)> {
    let lists = documents.enumerate().filter_map(|(index, (source, document))| {
        Some((index, source.and(document.get(DEPLOYMENTS)).filter(Raw::is_array)?))
    });
    lists.last()
}
