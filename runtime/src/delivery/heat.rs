//! What delivery asks of Heat. The simulation puts an unreliable one here.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::listing::{Lists, no_list};
use crate::collect::{self, Collector, Source, Stamp};
use crate::files;
use crate::http::{self, Error, Kind};
use crate::journal::Journal;
use crate::model::{Deployment, Entry, Outcome, json};
use crate::mutex::locked;
use crate::paths::Paths;
use crate::settings::{Arguments, Settings};
use crate::signal::{self, Sender};

/// Room for the largest message that Zaqar carries.
const ZAQAR_ROOM: u64 = 1 << 20;

pub trait Heat: Send + Sync {
    /// Fetches the metadata.
    fn poll(&self) -> http::Result<()>;
    /// The newest lists that any process has fetched.
    fn lists(&self) -> Arc<Lists>;
    /// Whether anyone waits for this deployment's result.
    fn awaits(&self, deployment: &Deployment) -> bool;
    fn signal(&self, deployment: &Deployment, outcome: &Outcome) -> http::Result<()>;
}

pub struct RealHeat {
    paths: Paths,
    sender: Sender,
    /// `HEAT_CONFIG_NOTIFY`: a program that signals in our place.
    notify_program: Option<PathBuf>,
    /// With these we find the agent's settings, and merge as it does.
    arguments: Arguments,
    always_merge: bool,
    /// It is made late, since the pass may first have to adopt new settings.
    collector: Mutex<Option<Collector>>,
    collected: Mutex<Collected>,
}

#[derive(Default)]
struct Collected {
    files: Vec<PathBuf>,
    /// What the files list, and how they looked when that was read.
    read: Option<(Vec<Option<Stamp>>, Arc<Lists>)>,
}

impl RealHeat {
    pub fn new(paths: &Paths, sender: Sender, notify_program: Option<PathBuf>) -> Self {
        Self {
            paths: paths.clone(),
            sender,
            notify_program,
            arguments: Arguments::default(),
            always_merge: false,
            collector: Mutex::default(),
            collected: Mutex::default(),
        }
    }

    /// Polls as the agent does that has these arguments and has collected these files.
    pub fn polling_as(self, arguments: Arguments, always_merge: bool, files: Vec<PathBuf>) -> Self {
        Self { arguments, always_merge, collected: Collected { files, read: None }.into(), ..self }
    }

    /// `None` if polling is best left to the agent, which keeps the cache current all the same.
    fn new_collector(&self) -> Option<Collector> {
        let settings = Settings::load(&self.paths, &self.arguments).ok()?;
        // A message that we popped and could not store, the agent would never see.
        let room =
            rustix::fs::statvfs(&settings.cachedir).map(|disk| disk.f_bavail * disk.f_frsize);
        if settings.zaqar.is_some() && room.is_ok_and(|bytes| bytes < ZAQAR_ROOM) {
            return None;
        }
        Some(Collector::new(&self.paths, &Settings { ec2: None, ..settings }, self.always_merge))
    }

    fn notify(
        &self,
        program: &Path,
        deployment: &Deployment,
        outcome: &Outcome,
    ) -> anyhow::Result<()> {
        signal::check_hosts(deployment, &self.sender.policy)?;
        let body = files::input_from(json::spaced(&Value::Object(outcome.0.clone())))?;
        let record = Journal::new(&self.paths).record_path(&deployment.id);
        // What it prints is dropped, since the Python one logs the signed URL.
        let ran = Command::new(program).arg(record).stdin(body).output();
        let status = ran.with_context(|| format!("failed to run {}", program.display()))?.status;
        ensure!(status.success(), "{} failed ({status})", program.display());
        Ok(())
    }
}

/// The missing list may name anything. So, like the first boot's, these vouch for their own
/// deployments and withdraw none.
fn in_part(found: Vec<(Source, Vec<Entry>)>) -> Lists {
    let current = found.into_iter().filter(|(source, _)| *source != Source::Boot);
    Lists::with_transport(current.map(|(_, list)| (Source::Boot, list)).collect())
}

/// An earlier transport may be down, so its list vouches for no result. A clean-up still spares
/// what it names.
fn by_the_last_transport(mut found: Vec<(Source, Vec<Entry>)>) -> Lists {
    let last = found.iter().rposition(|(source, _)| *source == Source::Heat).unwrap_or(0);
    let earlier = Vec::from_iter(found.extract_if(..last, |(source, _)| *source == Source::Heat));
    let mut lists = Lists::with_transport(found);
    lists.all.extend(earlier);
    lists
}

impl Heat for RealHeat {
    fn poll(&self) -> http::Result<()> {
        let mut collector = locked(&self.collector);
        if collector.is_none() {
            *collector = self.new_collector();
        }
        let Some(collector) = collector.as_mut() else { return Ok(()) };
        let round = collector.round();
        if let Some(error) = round.error.filter(|_| !round.is_answered) {
            return Err(error);
        }
        let (files, mut collected) = (collector.cache.paths(&round.keys), locked(&self.collected));
        if collected.files != files {
            *collected = Collected { files, read: None };
        }
        let has_transport = collector.health().iter().any(collect::Health::is_transport);
        if has_transport && !round.is_answered { Err(no_list()) } else { Ok(()) }
    }

    fn lists(&self) -> Arc<Lists> {
        let Collected { files, read } = &mut *locked(&self.collected);
        let stamps = Vec::from_iter(files.iter().map(|file| collect::stamp(file)));
        read.take_if(|(then, _)| *then != stamps);
        let read_anew = || {
            let has_transport = self.sender.settings.as_ref().is_some_and(collect::has_transport)
                || files.iter().any(|file| Source::of(file) == Some(Source::Heat));
            let found = collect::lists(files);
            let settings = self.sender.settings.as_ref();
            if settings.is_some_and(|settings| collect::lacks_last_transport(settings, files)) {
                in_part(found)
            } else if has_transport {
                by_the_last_transport(found)
            } else {
                Lists::without_transport(found)
            }
        };
        read.get_or_insert_with(|| (stamps, read_anew().into())).1.clone()
    }

    fn awaits(&self, deployment: &Deployment) -> bool {
        self.notify_program.is_some() || signal::is_awaited(deployment)
    }

    fn signal(&self, deployment: &Deployment, outcome: &Outcome) -> http::Result<()> {
        let Some(program) = &self.notify_program else {
            return self.sender.send(deployment, outcome);
        };
        // The program does its own retrying, so its failure is final.
        let notified = self.notify(program, deployment, outcome);
        notified.map_err(|error| Error::new(Kind::Settings, format!("{error:#}")))
    }
}
