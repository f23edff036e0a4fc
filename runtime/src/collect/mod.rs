//! Asks each source for the metadata, and keeps the answers in the Python agent's cache.

mod cache;
mod cfn;
mod config_drive;
mod configs;
mod ec2;
mod heat;
mod lists;
mod local;
mod newest;
mod request;
mod source;
mod zaqar;

use std::path::PathBuf;

pub use cache::{Cache, Snapshot, Stamp, file_for, stamp};
pub use configs::{keys_for, winning_list};
pub use lists::{HeatsList, Source, entries, heats_list, lists};
pub use source::Health;
use source::{Fetch, Fetched, Fingerprint, Polled, as_document, joined, json_body};

use crate::http::{Client, Error};
use crate::merge::Decisions;
use crate::model::Raw;
use crate::paths::Paths;
use crate::settings::Settings;

/// The sources through which Heat speaks.
pub const TRANSPORTS: [&str; 4] = ["cfn", "heat", "request", "zaqar"];

/// How many snapshots one round passes on its way to the newest.
const BACKLOG_LIMIT: usize = 1000;

pub struct Collector {
    settings: Settings,
    client: Client,
    splitter: configs::Splitter,
    /// The journal's records, which change when a refused config is retried.
    records: PathBuf,
    sources: Vec<Polled>,
    /// The sources' own keys as of the last round, in the order of merging.
    source_keys: Vec<String>,
    merged: Option<Merged>,
    pub cache: Cache,
}

/// The sources' keys with those of the merged configs among them.
#[derive(Clone, Default)]
pub struct Merged {
    /// In the order of merging.
    pub keys: Vec<String>,
    pub decisions: Decisions,
    /// How the files looked from which these were worked out.
    stamps: Vec<(String, Option<Stamp>)>,
    records: Option<Stamp>,
}

/// What one round found.
#[derive(Default)]
pub struct Round {
    /// In the order of merging.
    pub keys: Vec<String>,
    /// Whether anything in the cache was replaced.
    pub brought_news: bool,
    /// Whether every transport that is set up answered, and its data is among `keys`.
    pub reached_heat: bool,
    /// Whether the transport whose list is in force answered, whatever the others did.
    pub is_answered: bool,
    /// The first error of a transport.
    pub error: Option<Error>,
}

impl Collector {
    /// `always_merge` is for the old name, whose callers get every key unless policy forbids it.
    pub fn new(paths: &Paths, settings: &Settings, always_merge: bool) -> Self {
        let cache = Cache::new(settings);
        let polled = |name: &String| {
            let source: Box<dyn Fetch> = match name.as_str() {
                "cfn" => Box::new(cfn::Cfn::new(settings.cfn.clone()?)),
                "heat" => Box::new(heat::Heat::new(settings.heat.clone()?)),
                "request" => Box::new(request::Url::new(paths, settings.request.clone()?)),
                "zaqar" => Box::new(zaqar::Zaqar::new(settings.zaqar.clone()?)),
                "ec2" => Box::new(ec2::Ec2::new(settings.ec2.clone(), cache.path("ec2"))),
                "heat_local" => Box::new(local::BootData(settings.heat_local.clone())),
                _ => Box::new(local::Directories(settings.local.clone())),
            };
            Some(Polled::new(name, source))
        };
        Self {
            sources: settings.collectors.iter().filter_map(polled).collect(),
            settings: settings.clone(),
            client: Client::new(settings.ca_files.clone()),
            splitter: configs::Splitter::new(paths, settings, always_merge),
            records: paths.deployed(),
            source_keys: Vec::new(),
            merged: None,
            cache,
        }
    }

    /// The sources that have had anything to say.
    pub fn health(&self) -> Vec<Health> {
        let all = self.sources.iter().map(|polled| polled.health.clone());
        all.filter(|one| one.is_transport() || one.last_success.is_some() || one.error.is_some())
            .collect()
    }

    /// Makes the next round decide afresh which configs are merged.
    pub fn forget(&mut self) {
        self.merged = None;
    }

    /// One object with everything by key, leaving the cache alone.
    pub fn peek(&mut self) -> Raw {
        let mut documents = Vec::new();
        for polled in &mut self.sources {
            let name = polled.health.name.clone();
            let fetched = polled.fetch(&self.client, false, || self.cache.read(&name));
            documents.extend(keyed(&name, fetched, &self.cache));
        }
        let mut split = self.splitter.split(&documents);
        Raw::object(documents.into_iter().flat_map(|(key, document)| {
            let configs = split.configs.remove(&key).unwrap_or_default();
            [(key, document)].into_iter().chain(configs)
        }))
    }

    /// Asks every source. One that is down contributes its last good data.
    pub fn round(&mut self) -> Round {
        // A pass polls too. Taking turns keeps an older answer from replacing a newer one.
        let _turn = self.cache.lock();
        let (mut round, previous) = (Round::default(), self.cache.last_list());
        let (mut keys, mut answers) = (Vec::new(), Vec::new());
        for index in 0..self.sources.len() {
            // Each snapshot is stored before the next is popped, since it is gone from the queue.
            for _ in 0..BACKLOG_LIMIT {
                if !self.ask(index, &previous, &mut round.brought_news) {
                    break;
                }
            }
            let Polled { health, memory, .. } = &self.sources[index];
            if health.is_transport() {
                // An empty queue says that the last snapshot is current, which takes a snapshot.
                let has_data = memory.as_ref().is_some_and(|(keys, _)| !keys.is_empty());
                answers.push(health.error.is_none() && has_data);
                round.error = round.error.or(health.error.clone());
            }
            keys.extend(memory.iter().flat_map(|(keys, _)| keys.clone()));
        }
        round.reached_heat = !answers.is_empty() && !answers.contains(&false);
        round.is_answered = round.reached_heat || answers.contains(&true) && self.list_is_fresh();
        self.carry_over(&mut keys, &previous);
        self.source_keys = keys;

        let merged = self.merged.take().filter(|merged| self.is_current(merged));
        let merged = merged.unwrap_or_else(|| self.split(&mut round.brought_news));
        round.keys.clone_from(&merged.keys);
        self.merged = Some(merged);
        round
    }

    /// Whether the last transport that has a list answered in this round.
    fn list_is_fresh(&self) -> bool {
        let has_list = |polled: &&Polled| {
            let mut keys = polled.memory.iter().flat_map(|(keys, _)| keys);
            keys.any(|key| {
                self.cache.read(key).is_some_and(|data| source::list_in(&data).is_some())
            })
        };
        let mut transports = self.sources.iter().filter(|polled| polled.health.is_transport());
        transports.rfind(has_list).is_some_and(|polled| polled.health.error.is_none())
    }

    /// Decides which of the last round's configs are merged, by the policy and the journal as they
    /// are now. A refresh goes by this, since the one before it may have refused some.
    pub fn decide(&mut self) -> Merged {
        let _turn = self.cache.lock();
        let merged = self.split(&mut false);
        self.merged.insert(merged).clone()
    }

    fn stamps(&self) -> Vec<(String, Option<Stamp>)> {
        self.source_keys.iter().map(|key| (key.clone(), self.cache.stamp(key))).collect()
    }

    fn is_current(&self, merged: &Merged) -> bool {
        merged.stamps == self.stamps()
            && (merged.records == stamp(&self.records) || !merged.decisions.has_refusals())
    }

    /// Stores the configs that are merged, each under its key.
    fn split(&mut self, news: &mut bool) -> Merged {
        let (stamps, records) = (self.stamps(), stamp(&self.records));
        let read = |key: &String| Some((key.clone(), self.cache.read(key)?));
        let documents: Vec<(String, Raw)> = self.source_keys.iter().filter_map(read).collect();
        let mut split = self.splitter.split(&documents);
        drop(documents);
        let mut keys = Vec::new();
        for key in &self.source_keys {
            keys.push(key.clone());
            keys.extend(self.cache.store_all(split.configs.remove(key).unwrap_or_default(), news));
        }
        Merged { keys, decisions: split.decisions, stamps, records }
    }

    /// Fetches from one source into the cache. Returns whether it may have more.
    fn ask(&mut self, index: usize, previous: &[String], news: &mut bool) -> bool {
        let polled = &mut self.sources[index];
        let name = polled.health.name.clone();
        let memory = polled.memory.take().filter(|(_, stamp)| *stamp == self.cache.stamp(&name));
        let fetched = polled.fetch(&self.client, memory.is_some(), || self.cache.read(&name));
        polled.source.commit();
        let has_more = polled.source.is_queue() && matches!(fetched, Fetched::Document(_));
        let keys = match (fetched, memory) {
            (Fetched::Same, Some((keys, _))) => keys,
            // What an earlier spell on this transport left is not its last good data.
            (Fetched::Same, None) if polled.health.error.is_some() && !previous.contains(&name) => {
                return false;
            }
            (Fetched::Same, None) => Vec::from_iter(self.cache.read(&name).map(|_| name.clone())),
            (fetched, _) => self.cache.store_all(keyed(&name, fetched, &self.cache), news),
        };
        polled.memory = Some((keys, self.cache.stamp(&name)));
        has_more
    }

    /// Until a new transport has answered, the old one's data stands. Without it the metadata
    /// would fall back to the boot data, which lists nothing and names the first transport.
    fn carry_over(&self, keys: &mut Vec<String>, previous: &[String]) {
        let is_transport = |key: &String| TRANSPORTS.contains(&key.as_str());
        if keys.iter().any(is_transport) || !self.settings.collectors.iter().any(is_transport) {
            return;
        }
        let old = previous.iter().find(|key| is_transport(key));
        if let Some(old) = old.filter(|old| self.cache.read(old).is_some()) {
            let place = keys.iter().take_while(|key| *key == "heat_local" || *key == "ec2").count();
            keys.insert(place, old.clone());
        }
    }
}

/// A source's documents by key.
fn keyed(source: &str, fetched: Fetched, cache: &Cache) -> Vec<(String, Raw)> {
    let document = match fetched {
        Fetched::Named(documents) => return documents,
        Fetched::Document(document) => Some(document),
        Fetched::Same => cache.read(source),
        Fetched::Nothing => None,
    };
    Vec::from_iter(document.map(|document| (source.into(), document)))
}

/// Whether the settings name a transport and have all that it needs.
pub fn has_transport(settings: &Settings) -> bool {
    transports(settings).next().is_some()
}

/// Whether one transport has data among `files` while the last, whose list would win, has none.
pub fn lacks_last_transport(settings: &Settings, files: &[PathBuf]) -> bool {
    let has_data =
        |name: &String| files.iter().any(|file| cache::file_name(file) == file_for(name));
    let mut transports = transports(settings);
    transports.next_back().is_some_and(|last| !has_data(last)) && transports.any(has_data)
}

/// The transports that are named and have all that they need, in the order of `collectors`.
pub fn transports(settings: &Settings) -> impl DoubleEndedIterator<Item = &String> {
    settings.collectors.iter().filter(|name| match name.as_str() {
        "cfn" => settings.cfn.is_some(),
        "heat" => settings.heat.is_some(),
        "request" => settings.request.is_some(),
        "zaqar" => settings.zaqar.is_some(),
        _ => false,
    })
}
