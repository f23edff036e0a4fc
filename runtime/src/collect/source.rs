//! What the sources have in common, and how one is asked.

use std::hash::{BuildHasher, Hash, RandomState};

use serde::{Deserialize, Serialize};

use super::{Stamp, TRANSPORTS};
use crate::http::{Client, Error, Kind, Reply, Result};
use crate::log;
use crate::model::Raw;
use crate::model::document::{DEPLOYMENTS, SETTINGS};

pub trait Fetch: Send {
    /// With `remembered`, the caller still has what this source returned last.
    fn fetch(&mut self, client: &Client, remembered: bool) -> Result<Fetched>;

    /// Whether a newer document may wait behind the one that was fetched.
    fn is_queue(&self) -> bool {
        false
    }

    /// Stores what the source has learnt from its last reply, if anything.
    fn commit(&mut self) {}

    /// Forgets that instead, because the reply was refused.
    fn discard(&mut self) {}
}

pub enum Fetched {
    /// One JSON object, under the source's own name.
    Document(Raw),
    /// Documents under names of their own.
    Named(Vec<(String, Raw)>),
    /// The cache has it.
    Same,
    Nothing,
}

/// Tells a reply from the last one without keeping or parsing it, which makes idle polls cheap.
#[derive(Default)]
pub struct Fingerprint(RandomState, Option<u64>);

impl Fingerprint {
    pub fn of(&self, reply: impl Hash) -> u64 {
        self.0.hash_one(reply)
    }

    pub fn unless_same(
        &mut self,
        print: u64,
        remembered: bool,
        parse: impl FnOnce() -> Result<Fetched>,
    ) -> Result<Fetched> {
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

impl Health {
    pub fn is_transport(&self) -> bool {
        TRANSPORTS.contains(&self.name.as_str())
    }
}

/// A source, and what is remembered of it between rounds.
pub struct Polled {
    pub source: Box<dyn Fetch>,
    pub health: Health,
    /// Its keys, and how its own file in the cache looked when they were stored.
    pub memory: Option<(Vec<String>, Option<Stamp>)>,
    /// Why its last document was refused. The same reply again is refused for the same reason.
    doubt: Option<Error>,
}

impl Polled {
    pub fn new(name: &str, source: Box<dyn Fetch>) -> Self {
        let health = Health { name: name.into(), last_success: None, error: None };
        Self { source, health, memory: None, doubt: None }
    }

    /// A failure reads as "the same as before", and is logged when it is new. `cached` gives the
    /// last good document.
    pub fn fetch(
        &mut self,
        client: &Client,
        remembered: bool,
        cached: impl FnOnce() -> Option<Raw>,
    ) -> Fetched {
        let mut salvaged = None;
        let fetched = self.source.fetch(client, remembered).and_then(|fetched| {
            match &fetched {
                Fetched::Document(new) if self.health.is_transport() => {
                    let old = list_in(new).is_none().then(cached).flatten();
                    self.doubt = old.as_ref().and_then(|old| doubt(new, old));
                    salvaged = old
                        .filter(|_| self.doubt.is_some())
                        .and_then(|old| with_settings_of(new, old));
                }
                // A refused message has left the queue, and the snapshot before it stands.
                _ if self.source.is_queue() => self.doubt = None,
                _ => {}
            }
            let Some(doubt) = self.doubt.clone() else { return Ok(fetched) };
            self.source.discard();
            Err(doubt)
        });
        let (error, health) = (fetched.as_ref().err().cloned(), &mut self.health);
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
        fetched.unwrap_or_else(|_| salvaged.map_or(Fetched::Same, Fetched::Document))
    }
}

pub fn list_in(document: &Raw) -> Option<Raw> {
    document.get(DEPLOYMENTS).filter(Raw::is_array)
}

/// The last good document with the settings of a reply in doubt, which may name a new transport.
fn with_settings_of(new: &Raw, old: Raw) -> Option<Raw> {
    let settings = new.get(SETTINGS).filter(Raw::is_truthy)?;
    Some(joined(vec![old, Raw::object([(SETTINGS.to_owned(), settings)])]))
}

/// Heat never takes away a server's list, so a reply that has none may be someone else's.
fn doubt(new: &Raw, old: &Raw) -> Option<Error> {
    let what = if !new.is_truthy() && old.is_truthy() {
        "is empty"
    } else if list_in(old).is_some_and(|list| list.is_truthy()) {
        "has no list of deployments"
    } else {
        return None;
    };
    let advice = "An empty list of `deployments` is how to withdraw them all";
    Some(Error::new(
        Kind::Reply,
        format!("the reply {what}, so the last good one stands. {advice}"),
    ))
}

/// Takes the body out of a reply, so that it is not held twice.
pub fn json_body(reply: &mut Reply) -> Result<Raw> {
    let text = String::from_utf8(std::mem::take(&mut reply.body));
    let text = text.map_err(|_| reply.invalid("bad JSON: it is not UTF-8"))?;
    Raw::new(text).map_err(|error| reply.invalid(&format!("bad JSON: {error}")))
}

/// `value`, which is part of `reply`, as a metadata document.
pub fn as_document(value: Raw, reply: &Reply) -> Result<Raw> {
    if !value.is_object() {
        return Err(reply.invalid("metadata that is not a JSON object"));
    }
    Ok(value)
}

/// One object with the members of all. A later one's replace an earlier one's whole.
pub fn joined(mut documents: Vec<Raw>) -> Raw {
    if documents.len() == 1 {
        return documents.remove(0);
    }
    Raw::object(indexmap::IndexMap::<_, _>::from_iter(documents.iter().flat_map(Raw::members)))
}
