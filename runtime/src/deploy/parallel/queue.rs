//! The parallel deployments that passes have handed over, and that are not finished with yet.
//!
//! Each is a file named `NUMBER-DIGEST-ID`, which holds it as Heat listed it. Only the holder of the
//! pass's lock adds one. They are on disk before the pass ends, since the agent then counts the list as
//! dealt with, and nothing would make it hand them over again after a reboot.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::files;
use crate::model::{Deployment, DeploymentId, Entry, document};
use crate::paths::Paths;

pub struct Queue(PathBuf);

/// A deployment's place in the queue.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    number: u64,
    /// Of its content, which a `local` file may change under the same id.
    digest: String,
    pub id: DeploymentId,
}

/// Adds to the queue, for as long as one pass has its lock.
pub struct Writer {
    queue: Queue,
    earlier: HashMap<DeploymentId, Place>,
    added: HashSet<DeploymentId>,
    last: u64,
}

impl Queue {
    pub fn new(paths: &Paths) -> Self {
        Self(paths.at("/var/lib/heatshield/queue"))
    }

    /// In their order. A listing may miss a file that is added meanwhile and yet show a later one,
    /// so this goes only as far as an earlier listing did.
    pub fn places(&self) -> Vec<Place> {
        let Some(last) = self.list().pop() else { return Vec::new() };
        Vec::from_iter(self.list().into_iter().take_while(|place| *place <= last))
    }

    /// The ids that need no pass, since a process is serving the queue or an agent will start one.
    pub fn in_hand(&self, has_agent: bool) -> HashSet<DeploymentId> {
        let places = if has_agent || self.is_served() { self.list() } else { Vec::new() };
        places.into_iter().map(|place| place.id).collect()
    }

    fn list(&self) -> Vec<Place> {
        let place = |file: &PathBuf| {
            let (number, rest) = file.file_name()?.to_str()?.split_once('-')?;
            let (digest, id) = rest.split_once('-')?;
            Some(Place {
                number: number.parse().ok()?,
                digest: digest.into(),
                id: id.parse().ok()?,
            })
        };
        let mut places =
            Vec::from_iter(files::list(&self.0).unwrap_or_default().iter().filter_map(place));
        places.sort();
        places
    }

    fn file(&self, Place { number, digest, id }: &Place) -> PathBuf {
        self.0.join(format!("{number}-{digest}-{id}"))
    }

    /// `None` if its file is gone or damaged.
    pub fn read(&self, place: &Place) -> Option<Entry> {
        let deployment = Deployment::new(document::read_json(&self.file(place)).ok()?);
        (deployment.id == place.id).then(|| Entry::from(&deployment))
    }

    pub fn remove(&self, place: &Place) -> Result<()> {
        files::remove(&self.file(place))
    }

    pub fn writer(self) -> Writer {
        let places = self.list();
        let last = places.last().map_or(0, |place| place.number);
        let earlier = places.into_iter().map(|place| (place.id.clone(), place)).collect();
        Writer { earlier, added: HashSet::new(), last, queue: self }
    }

    /// Whether a process is running what is in it.
    pub fn is_served(&self) -> bool {
        files::is_locked(&self.0)
    }

    /// The right to serve it, which lasts until the file is closed.
    pub fn lock(&self) -> Result<File> {
        let lock = || File::open(&self.0).and_then(|dir| dir.lock().map(|()| dir));
        lock().with_context(|| format!("failed to lock {}", self.0.display()))
    }
}

impl Writer {
    /// One that is there already keeps its place, and gets the content that it has now.
    pub fn add(&mut self, deployment: &Deployment) -> Result<()> {
        let (id, digest) = (deployment.id.clone(), format!("{:.16}", deployment.digest()));
        let earlier = self.earlier.get(&id);
        if !self.added.insert(id.clone()) || earlier.is_some_and(|place| place.digest == digest) {
            return Ok(());
        }
        earlier.map(|place| self.queue.remove(place)).transpose()?;
        self.last += 1;
        let place = Place { number: earlier.map_or(self.last, |place| place.number), digest, id };
        files::create_dir(&self.queue.0, 0o700)?;
        files::write(&self.queue.file(&place), deployment.document.to_string(), 0o600)
    }
}
