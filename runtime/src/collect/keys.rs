//! Splits a source's document into keys: its own, and one for each config that is merged.

use serde_json::Value;

use super::{Fetched, TRANSPORTS};
use crate::model::{Deployment, is_merged_group, mergeable};
use crate::paths::Paths;
use crate::policy::Policy;
use crate::settings::{COLLECTORS, Settings};

pub struct Splitter {
    paths: Paths,
    lists: Vec<String>,
    cfn_lists: Vec<String>,
    always_merge: bool,
}

impl Splitter {
    pub fn new(paths: &Paths, settings: &Settings, always_merge: bool) -> Self {
        let lists = settings.deployment_keys.clone();
        let cfn_lists = settings.cfn.as_ref().map(|cfn| cfn.deployment_keys.clone());
        let cfn_lists = cfn_lists.filter(|own| !own.is_empty()).unwrap_or(lists.clone());
        Self { paths: paths.clone(), lists, cfn_lists, always_merge }
    }

    pub fn split(
        &self,
        source: &str,
        fetched: Fetched,
        cached: impl FnOnce() -> Option<Value>,
    ) -> Vec<(String, Value)> {
        let document = match fetched {
            Fetched::Named(documents) => return documents,
            Fetched::Document(document) => Some(Value::Object(document)),
            Fetched::Same => cached(),
            Fetched::Nothing => None,
        };
        let Some(document) = document else {
            return Vec::new();
        };
        let mut keys =
            if TRANSPORTS.contains(&source) { self.configs(source, &document) } else { Vec::new() };
        keys.insert(0, (source.into(), document));
        keys
    }

    fn configs(&self, source: &str, document: &Value) -> Vec<(String, Value)> {
        let lists = if source == "cfn" { &self.cfn_lists } else { &self.lists };
        let entries = lists.iter().filter_map(|key| document[key].as_array()).flatten();
        let mut entries = entries.filter(|entry| is_merged_group(&entry["group"])).peekable();
        if entries.peek().is_none() {
            return Vec::new();
        }
        let Ok(mut policy) = Policy::load(&self.paths) else {
            return Vec::new();
        };
        policy.merge_config = policy.merge_config.or(self.always_merge.then_some(true));
        if policy.check_merging(&self.paths).is_err() {
            return Vec::new();
        }
        let config = |entry: &Value| {
            let name = entry["name"].as_str().filter(|name| !name.is_empty())?;
            policy.check_stack(&Deployment::new(entry.clone())).ok()?;
            let config = mergeable(&entry["config"]);
            // Under a source's name, it would replace that source's data in the cache.
            let taken = COLLECTORS.contains(&name) || name == "os_config_files";
            Some((if taken { format!("deployment-{name}") } else { name.into() }, config))
        };
        entries.filter_map(config).collect()
    }
}
