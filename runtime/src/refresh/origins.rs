//! Who listed each deployment that Heat did not. Only the same source can withdraw it.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::deploy::Setup;
use crate::files;
use crate::model::{DeploymentId, Entry};

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum ListedBy {
    /// `heatshield apply`, which has no way to withdraw anything.
    Hand,
    /// This file of the `local` source.
    Local(PathBuf),
    /// The deployment had run when our record of this was found damaged.
    Unknown,
}

/// The content of `/var/lib/heatshield/listed-by.json`, by id.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Origins(BTreeMap<String, ListedBy>);

impl Origins {
    pub fn update(setup: &Setup, change: impl FnOnce(&mut Self)) -> Result<Self> {
        let file = setup.paths.state("listed-by.json");
        let stored = if file.exists() {
            files::read_text(&file).ok().and_then(|text| serde_json::from_str(&text).ok())
        } else {
            Some(Self::default())
        };
        let mut new = stored.clone().unwrap_or_else(|| {
            tracing::warn!(
                "{} is damaged, so only Heat's deployments are cleaned up",
                file.display()
            );
            let recorded = setup.journal.recorded().into_iter();
            Self(recorded.map(|id| (id.to_string(), ListedBy::Unknown)).collect())
        });
        change(&mut new);
        if stored.as_ref() != Some(&new) {
            files::create_dir(&setup.paths.state(""), 0o755)?;
            files::write(&file, serde_json::to_vec(&new)?, 0o600)?;
        }
        Ok(new)
    }

    /// The deployments that their own source has not withdrawn.
    pub fn ids(&self) -> impl Iterator<Item = DeploymentId> {
        self.0.keys().filter_map(|id| id.parse().ok())
    }

    pub fn note_by_hand<'a>(&mut self, applied: impl Iterator<Item = &'a Entry>) {
        self.0.extend(applied.map(|entry| (entry.id.to_string(), ListedBy::Hand)));
    }

    /// `list` is the whole of that file's. Of its entries, those that `matter` are noted.
    pub fn note_local(&mut self, file: PathBuf, list: &[Entry], matters: impl Fn(&Entry) -> bool) {
        let (source, listed) = (ListedBy::Local(file), ids_of(list));
        self.0.retain(|id, by| *by != source || listed.contains(id.as_str()));
        let noted = list.iter().filter(|entry| matters(entry));
        self.0.extend(noted.map(|entry| (entry.id.to_string(), source.clone())));
    }

    pub fn note_heat(&mut self, setup: &Setup, list: &[Entry]) {
        let listed = ids_of(list);
        self.0.retain(|id, _| !listed.contains(id.as_str()));
        if self.0.values().any(|by| *by == ListedBy::Unknown) {
            // An update keeps a deployment's name, so an older id with a listed name was Heat's too.
            let names: HashSet<String> = list.iter().map(|one| one.open().name().into()).collect();
            let was_replaced = |id: &str| {
                id.parse().is_ok_and(|id| names.contains(setup.journal.record(&id).name()))
            };
            self.0.retain(|id, by| *by != ListedBy::Unknown || !was_replaced(id));
        }
    }
}

fn ids_of(list: &[Entry]) -> HashSet<&str> {
    list.iter().map(|entry| entry.id.as_str()).collect()
}
