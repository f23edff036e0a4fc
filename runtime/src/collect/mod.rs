//! Asks each source for the metadata, and keeps the answers in the Python agent's cache.

mod cache;
mod cfn;
mod config_drive;
mod ec2;
mod heat;
mod keys;
mod lists;
mod local;
mod request;
mod zaqar;

use std::hash::{BuildHasher, Hash, RandomState};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use cache::{Cache, Snapshot, Stamp, stamp};
pub use lists::{Source, entries, lists};

use crate::http::{Client, Error, Result};
use crate::log;
use crate::model::{Deployment, Entry};
use crate::paths::Paths;
use crate::settings::Settings;

/// The sources through which Heat speaks.
const TRANSPORTS: [&str; 4] = ["cfn", "heat", "request", "zaqar"];

/// How many snapshots one round passes on its way to the newest.
const BACKLOG_LIMIT: usize = 1000;

trait Fetch: Send {
    /// With `remembered`, the caller still has what this source returned last.
    fn fetch(&mut self, client: &Client, remembered: bool) -> Result<Fetched>;

    /// Whether a newer document may wait behind the one that was fetched.
    fn is_queue(&self) -> bool {
        false
    }
}

enum Fetched {
    /// One document, under the source's own name.
    Document(Map<String, Value>),
    /// Documents under names of their own.
    Named(Vec<(String, Value)>),
    /// The cache has it.
    Same,
    Nothing,
}

/// Tells a reply from the last one without keeping or parsing it, which makes idle polls cheap.
#[derive(Default)]
struct Fingerprint(RandomState, Option<u64>);

impl Fingerprint {
    fn unless_same(
        &mut self,
        reply: impl Hash,
        remembered: bool,
        parse: impl FnOnce() -> Result<Fetched>,
    ) -> Result<Fetched> {
        let print = self.0.hash_one(reply);
        if remembered && self.1 == Some(print) {
            return Ok(Fetched::Same);
        }
        parse().inspect(|_| self.1 = Some(print))
    }
}

/// How a source has been doing.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Health {
    pub name: String,
    /// RFC 3339.
    pub last_success: Option<String>,
    pub error: Option<Error>,
}

struct Polled {
    source: Box<dyn Fetch>,
    health: Health,
    /// Its keys, and how its own file in the cache looked when they were worked out.
    memory: Option<(Vec<String>, Option<Stamp>)>,
}

pub struct Collector {
    settings: Settings,
    client: Client,
    splitter: keys::Splitter,
    entries: Vec<Polled>,
    pub cache: Cache,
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
    /// Why it did not, if it was asked.
    pub error: Option<Error>,
}

impl Collector {
    /// `always_merge` is for the old name, whose callers get every key unless policy forbids it.
    pub fn new(paths: &Paths, settings: &Settings, always_merge: bool) -> Self {
        let cache = Cache::new(settings);
        let entry = |name: &String| {
            let source: Box<dyn Fetch> = match name.as_str() {
                "cfn" => Box::new(cfn::Cfn::new(settings.cfn.clone()?)),
                "heat" => Box::new(heat::Heat::new(settings.heat.clone()?)),
                "request" => Box::new(request::Url::new(settings.request.clone()?)),
                "zaqar" => Box::new(zaqar::Zaqar::new(settings.zaqar.clone()?)),
                "ec2" => Box::new(ec2::Ec2::new(settings.ec2.clone(), cache.path("ec2"))),
                "heat_local" => Box::new(local::BootData(settings.heat_local.clone())),
                _ => Box::new(local::Directories(settings.local.clone())),
            };
            let health = Health { name: name.clone(), last_success: None, error: None };
            Some(Polled { source, health, memory: None })
        };
        Self {
            entries: settings.collectors.iter().filter_map(entry).collect(),
            settings: settings.clone(),
            client: Client::new(settings.ca_files.clone()),
            splitter: keys::Splitter::new(paths, settings, always_merge),
            cache,
        }
    }

    /// The sources that have had anything to say.
    pub fn health(&self) -> Vec<Health> {
        let all = self.entries.iter().map(|entry| entry.health.clone());
        all.filter(|one| one.is_transport() || one.last_success.is_some() || one.error.is_some())
            .collect()
    }

    /// Makes the next round work out every key afresh.
    pub fn forget(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.memory = None);
    }

    /// Everything by key, leaving the cache alone.
    pub fn peek(&mut self) -> Map<String, Value> {
        let mut all = Map::new();
        for entry in &mut self.entries {
            let fetched = entry.fetch(&self.client, false);
            all.extend(
                self.splitter
                    .split(&entry.health.name, fetched, || self.cache.read(&entry.health.name)),
            );
        }
        all
    }

    /// Asks every source. One that is down contributes its last good data.
    pub fn round(&mut self) -> Round {
        // A pass polls too. Taking turns keeps an older answer from replacing a newer one.
        let _turn = self.cache.lock();
        let (mut round, previous) = (Round::default(), self.cache.last_list());
        let mut answers = Vec::new();
        for index in 0..self.entries.len() {
            // Each snapshot is stored before the next is popped, since it is gone from the queue.
            for _ in 0..BACKLOG_LIMIT {
                if !self.ask(index, &previous, &mut round.brought_news) {
                    break;
                }
            }
            let Polled { health, memory, .. } = &self.entries[index];
            if health.is_transport() {
                // An empty queue says that the last snapshot is current, which takes a snapshot.
                let has_data = memory.as_ref().is_some_and(|(keys, _)| !keys.is_empty());
                answers.push(health.error.is_none() && has_data);
                round.error = round.error.or(health.error.clone());
            }
            round.keys.extend(memory.iter().flat_map(|(keys, _)| keys.clone()));
        }
        round.reached_heat = !answers.is_empty() && !answers.contains(&false);
        self.carry_over(&mut round, &previous);
        round
    }

    /// Fetches from one source into the cache. Returns whether it may have more.
    fn ask(&mut self, index: usize, previous: &[String], news: &mut bool) -> bool {
        let entry = &mut self.entries[index];
        let name = entry.health.name.clone();
        let memory = entry.memory.take().filter(|(_, stamp)| *stamp == self.cache.stamp(&name));
        let fetched = entry.fetch(&self.client, memory.is_some());
        let has_more = entry.source.is_queue() && matches!(fetched, Fetched::Document(_));
        let keys = match (fetched, memory) {
            (Fetched::Same, Some((keys, _))) => keys,
            // What an earlier spell on this transport left is not its last good data.
            (Fetched::Same, None) if entry.health.error.is_some() && !previous.contains(&name) => {
                return false;
            }
            (fetched, _) => {
                let split = self.splitter.split(&name, fetched, || self.cache.read(&name));
                self.cache.store_all(&name, split, news)
            }
        };
        entry.memory = Some((keys, self.cache.stamp(&name)));
        has_more
    }

    /// Until a new transport has answered, the old one's data stands. Without it the metadata
    /// would fall back to the boot data, which lists nothing and names the first transport.
    fn carry_over(&mut self, round: &mut Round, previous: &[String]) {
        let is_transport = |key: &String| TRANSPORTS.contains(&key.as_str());
        if round.keys.iter().any(is_transport) || !self.settings.collectors.iter().any(is_transport)
        {
            return;
        }
        if let Some(old) = previous.iter().find(|key| is_transport(key)) {
            let split = self.splitter.split(old, Fetched::Same, || self.cache.read(old));
            let place =
                round.keys.iter().take_while(|key| *key == "heat_local" || *key == "ec2").count();
            round
                .keys
                .splice(place..place, self.cache.store_all(old, split, &mut round.brought_news));
        }
    }
}

impl Polled {
    /// A failure reads as "the same as before", and is logged when it is new.
    fn fetch(&mut self, client: &Client, remembered: bool) -> Fetched {
        let (fetched, health) = (self.source.fetch(client, remembered), &mut self.health);
        let error = fetched.as_ref().err().cloned();
        match (&health.error, &error) {
            (before, Some(error)) if before.as_ref() != Some(error) => {
                tracing::warn!(source = health.name, "unavailable: {error}");
            }
            (Some(_), None) => tracing::info!(source = health.name, "available again"),
            _ => {}
        }
        if !matches!(fetched, Err(_) | Ok(Fetched::Nothing)) {
            health.last_success = Some(log::now());
        }
        health.error = error;
        fetched.unwrap_or(Fetched::Same)
    }
}

impl Health {
    pub fn is_transport(&self) -> bool {
        TRANSPORTS.contains(&self.name.as_str())
    }
}

/// The deployments in these cache files, if any has a list. In the merge, the last list wins.
pub fn deployments(files: &[PathBuf]) -> Option<Vec<Deployment>> {
    Some(entries(files)?.iter().map(Entry::open).collect())
}

/// `value` as a metadata document. `invalid` makes the error for one that is not.
fn as_document(value: Value, invalid: impl FnOnce(&str) -> Error) -> Result<Map<String, Value>> {
    match value {
        Value::Object(document) => Ok(document),
        _ => Err(invalid("metadata that is not a JSON object")),
    }
}
