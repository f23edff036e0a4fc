//! Whether Heat still lists a deployment.
//!
//! A signal names a resource, not a deployment. So a result for an id that an update has replaced
//! would complete that update with the old outputs.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::Handover;
use crate::collect::{self, Collector, Stamp};
use crate::model::DeploymentId;
use crate::paths::Paths;
use crate::settings::Settings;

/// Metadata this young is as good as asking again.
const CURRENT: Duration = Duration::from_secs(1);
/// If Heat does not answer, a hook that has just finished goes by metadata this young.
const RECENT: Duration = Duration::from_secs(60);
/// Enough for the largest snapshot.
const ZAQAR_ROOM: u64 = 1 << 20;

pub struct Listing {
    paths: Paths,
    known: Handover,
    /// Made late, since the pass may first have to adopt new settings.
    collector: Option<Collector>,
    /// `None` if the metadata has no list.
    ids: Option<HashSet<DeploymentId>>,
    /// How the files looked when `ids` was read from them.
    stamps: Vec<Option<Stamp>>,
}

impl Listing {
    pub fn new(paths: &Paths, known: Handover) -> Self {
        Self { paths: paths.clone(), known, collector: None, ids: None, stamps: Vec::new() }
    }

    /// `is_fresh` says that the hook finished in this process. The error says why we cannot tell.
    pub fn lists(&mut self, id: &DeploymentId, is_fresh: bool) -> anyhow::Result<bool> {
        let age =
            self.known.reached_heat.and_then(|time| time.elapsed().ok()).unwrap_or(Duration::MAX);
        if age > CURRENT
            && let Err(error) = self.poll()
            && !(is_fresh && age < RECENT)
        {
            return Err(error);
        }
        let stamps: Vec<_> = self.known.files.iter().map(|file| collect::stamp(file)).collect();
        if stamps != self.stamps {
            let listed = collect::deployments(&self.known.files);
            self.ids = listed.map(|all| all.into_iter().map(|one| one.id).collect());
            self.stamps = stamps;
        }
        Ok(self.ids.as_ref().is_none_or(|ids| ids.contains(id)))
    }

    fn poll(&mut self) -> anyhow::Result<()> {
        let collector = match &mut self.collector {
            Some(collector) => collector,
            none => {
                // An agent with old settings in force still keeps the cache current.
                let Ok(settings) = Settings::load(&self.paths, &self.known.arguments) else {
                    return Ok(());
                };
                // What we popped and could not store, the agent would never see.
                let room = rustix::fs::statvfs(&settings.cachedir)
                    .map(|disk| disk.f_bavail * disk.f_frsize);
                if settings.zaqar.is_some() && room.is_ok_and(|bytes| bytes < ZAQAR_ROOM) {
                    return Ok(());
                }
                let settings = Settings { ec2: None, ..settings };
                none.insert(Collector::new(&self.paths, &settings, self.known.always_merge))
            }
        };
        let round = collector.round();
        if let Some(error) = round.error {
            return Err(error.into());
        }
        self.known.files = collector.cache.paths(&round.keys);
        self.known.reached_heat = Some(SystemTime::now());
        Ok(())
    }
}
