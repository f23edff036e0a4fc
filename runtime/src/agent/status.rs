//! The server's state, put together from the agent's own status, the metadata and the journal.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::status_socket::{self, AgentStatus};
use super::waiting::{self, Obstacle, Waiting};
use crate::collect::{self, Cache, Health, HeatsList};
use crate::deploy::parallel::Queue;
use crate::journal::{Audit, HeldBy, Journal, State};
use crate::model::{Deployment, DeploymentId, Digest, Entry, Kind, document};
use crate::paths::Paths;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::text::clipped;
use crate::{confine, files, instance, refresh, signal};

/// The list that `apply` is working through. It counts only while that process has it locked.
const APPLYING: &str = "applying.json";
/// The reason of a deployment that is over and has no result.
const END_UNKNOWN: &str = "how it ended is unknown, and it may have failed: no result was recorded, as \
    when it is interrupted under `on_interrupt = \"ignore\"`";

/// What `status --json` prints.
#[derive(Serialize)]
pub struct Status {
    pub status: Overall,
    /// Absent if no agent is running.
    pub agent_pid: Option<u32>,
    pub sources: Vec<Health>,
    pub deployments: Vec<Item>,
    /// What keeps the agent from doing its job.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

/// Named as cloud-init names them.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Overall {
    Running,
    Done,
    Error,
    Degraded,
}

#[derive(Serialize)]
pub struct Item {
    pub id: DeploymentId,
    pub name: String,
    pub group: String,
    pub status: Progress,
    pub reason: Option<String>,
    /// For a queued deployment, the one that it is behind.
    pub waiting_for: Option<DeploymentId>,
    /// For a held deployment, what an approval would be for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    pub audit: Option<Box<Audit>>,
    /// Whether the hook failed, delivered or not.
    #[serde(skip)]
    failed: bool,
    /// Whether it is queued, and an agent would run it.
    #[serde(skip)]
    needs_agent: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Queued,
    Held,
    Running,
    Complete,
    Failed,
    Undelivered,
}

/// Which deployments are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Those that are listed or running. On a server that has no metadata, this is all of them.
    Current,
    /// Also all that ever ran.
    All,
}

pub fn deployments(paths: &Paths, extent: Extent) -> Vec<Entry> {
    let journal = Journal::new(paths);
    let agent = status_socket::ask(paths);
    let settings = Settings::load(paths, &agent.arguments).ok();
    let listed = settings.and_then(|settings| collect::entries(&metadata_files(&agent, &settings)));
    let wants_all = extent == Extent::All || listed.is_none();
    let mut recorded = if wants_all { journal.recorded() } else { waiting::under_way(&journal) };
    let mut listed = listed.unwrap_or_default();
    let mut ids: HashSet<DeploymentId> = listed.iter().map(|entry| entry.id.clone()).collect();
    listed.extend(being_applied(paths).into_iter().filter(|entry| ids.insert(entry.id.clone())));
    // Heat may have listed one with NO_SIGNAL only briefly.
    let queue = Queue::new(paths);
    let unlisted = queue.places().into_iter().filter(|place| ids.insert(place.id.clone()));
    let queued = unlisted.filter_map(|place| queue.read(&place));
    let queued = Vec::from_iter(queued.filter(|one| wants_all || is_wanted(&journal, one)));
    let held = Vec::from_iter(journal.holds().iter().filter_map(|id| {
        let hold = journal.hold(id).filter(|hold| wants_all || hold.held_by == HeldBy::Person)?;
        ids.insert(id.clone()).then(|| Entry::from(&hold.deployment(id)))
    }));
    recorded.retain(|id| !ids.contains(id));
    recorded.sort_by_cached_key(|id| {
        journal.record_path(id).metadata().and_then(|found| found.modified()).ok()
    });
    let recorded = recorded.iter().map(|id| Entry::from(&journal.record(id)));
    recorded.chain(held).chain(queued).chain(listed).collect()
}

/// Whether a queued deployment that Heat no longer lists is running, or will run all the same.
fn is_wanted(journal: &Journal, entry: &Entry) -> bool {
    journal.state(&entry.id) == State::Running || !signal::is_awaited(&entry.open())
}

fn metadata_files(agent: &AgentStatus, settings: &Settings) -> Vec<PathBuf> {
    agent.files.clone().unwrap_or_else(|| Cache::new(settings).last_files())
}

/// Lets `status` and `cancel` see the deployments that `apply` has yet to reach, for as long as the
/// returned file is open. The caller holds the lock of a pass.
pub fn announce_applying(paths: &Paths, list: &[Entry]) -> anyhow::Result<File> {
    let path = paths.runtime(APPLYING);
    files::create_dir(path.parent().unwrap_or(&path), 0o700)?;
    let mut draft = BufWriter::new(files::draft(&path, 0o600)?);
    for (index, entry) in list.iter().enumerate() {
        write!(draft, "{}{}", if index == 0 { "[" } else { "," }, entry.open().document)?;
    }
    draft.write_all(b"]")?;
    let draft = draft.into_inner().map_err(|error| error.into_error())?;
    draft.as_file().lock()?;
    Ok(draft.persist(path)?)
}

pub(super) fn being_applied(paths: &Paths) -> Vec<Entry> {
    let path = paths.runtime(APPLYING);
    let list = files::is_locked(&path).then(|| document::read_raw(&path).ok()).flatten();
    list.map(|list| Entry::list(&list)).unwrap_or_default()
}

impl Status {
    pub fn gather(paths: &Paths, list: &[Entry]) -> Self {
        let (agent, journal) = (status_socket::ask(paths), Journal::new(paths));
        let in_pass = super::refresh_is_running(paths)
            || Queue::new(paths).is_served()
            || files::is_locked(&paths.runtime(APPLYING));
        let (policy, mut problems) = match Policy::load(paths) {
            Ok(policy) => {
                let mistakes = policy.mistakes().map(String::from).collect();
                (policy, mistakes)
            }
            Err(error) => (Policy::default(), vec![format!("{error:#}")]),
        };
        let waiting = Waiting::gather(paths, &policy);
        let shown = list.iter().map(Entry::open).filter(is_shown);
        let items: Vec<Item> = shown.map(|one| Item::new(&journal, &one, &waiting)).collect();
        let any = |status: Progress| items.iter().any(|item| item.status == status);

        let settings = Settings::load(paths, &agent.arguments);
        problems.extend(settings.as_ref().err().map(|error| format!("{error:#}")));
        problems.extend(agent.failure.clone());
        problems.extend(agent.cache_problem.clone());
        if let Ok(settings) = &settings {
            problems.extend(list_problem(paths, settings, &metadata_files(&agent, settings)));
            // A running agent has its own word on this, and may be just about to mend it.
            let foreign = agent.pid.is_none().then(|| instance::check(paths, settings).err());
            let foreign = foreign.flatten().map(|error| error.to_string());
            let is_current = agent.pid.is_some() || agent.finished_its_rounds && items.is_empty();
            problems.extend(foreign.or(agent.obstacle.clone().filter(|_| is_current)));
        }
        if agent.pid.is_none() && !in_pass {
            problems.extend(absence(&agent, settings.ok().as_ref(), &items).map(String::from));
        }
        let missing_wall = (confine::landlock_abi() == 0).then_some(
            "a wall is missing: this kernel has no Landlock, so hooks run behind wasmtime and \
             seccomp alone, and tenant code is refused",
        );
        // Many clouds have no EC2 metadata, and Heat does not need it.
        let source_is_down =
            agent.sources.iter().any(|one| one.error.is_some() && one.name != "ec2");
        let is_first_attempt = |item: &Item| {
            item.status == Progress::Undelivered
                && item.reason.is_none()
                && journal.is_claimed(&item.id)
        };
        let unsettled =
            [Progress::Undelivered, Progress::Queued, Progress::Held].into_iter().any(any);
        let is_busy = agent.busy || in_pass || any(Progress::Running);
        let status = if is_busy || items.iter().any(is_first_attempt) {
            Overall::Running
        } else if items.iter().any(|item| item.failed) {
            Overall::Error
        } else if source_is_down || unsettled || !problems.is_empty() {
            Overall::Degraded
        } else {
            Overall::Done
        };
        let mut warnings = Vec::from_iter(missing_wall.map(String::from));
        warnings.extend(agent.awaits_cloud_init.then(|| super::cloud_init::WAITING.into()));
        let unknown = items.iter().filter(|item| item.reason.as_deref() == Some(END_UNKNOWN));
        warnings.extend(named(unknown.map(|item| &item.id)).map(|ids| {
            format!("how these deployments ended is unknown, though they count as complete: {ids}")
        }));
        Self {
            status,
            agent_pid: agent.pid,
            sources: agent.sources,
            deployments: items,
            problems,
            warnings,
        }
    }
}

fn is_shown(deployment: &Deployment) -> bool {
    match deployment.kind {
        Kind::NothingToDo => false,
        Kind::Merged => signal::is_awaited(deployment),
        Kind::Hook(_) | Kind::Malformed(_) => true,
    }
}

/// The first few ids, or `None` if there are none.
fn named<'a>(mut ids: impl Iterator<Item = &'a DeploymentId>) -> Option<String> {
    let first = Vec::from_iter(ids.by_ref().take(10).map(DeploymentId::as_str)).join(", ");
    match ids.count() {
        0 => Some(first).filter(|first| !first.is_empty()),
        more => Some(format!("{first} and {more} more")),
    }
}

/// Why the deployments that are shown may not be those that Heat waits for.
fn list_problem(paths: &Paths, settings: &Settings, files: &[PathBuf]) -> Option<String> {
    match collect::heats_list(files) {
        HeatsList::InForce => None,
        HeatsList::Absent => (collect::has_transport(settings)
            && refresh::expects_heats_list(paths))
        .then(|| "there is no list of deployments from Heat, so the image's templates wait".into()),
        HeatsList::Hidden { by, entries } => {
            let journal = Journal::new(paths);
            let waits =
                |one: &&Entry| journal.state(&one.id) == State::New && is_shown(&one.open());
            let ids = named(entries.iter().filter(waits).map(|entry| &entry.id))?;
            let name = by.strip_suffix(".json").unwrap_or(&by);
            let file = settings.local.iter().map(|dir| dir.join(name)).rfind(|file| file.exists());
            let file = file.unwrap_or_else(|| settings.cachedir.join(&by));
            Some(format!(
                "the `deployments` of {} replace Heat's list, so these never run: {ids}. Remove \
                 that key, or put its collector before Heat's",
                file.display()
            ))
        }
    }
}

/// Why it matters that no agent is running, if it does. Heat may be waiting for one, unless single
/// rounds or `apply` are how this server is run.
fn absence(
    agent: &AgentStatus,
    settings: Option<&Settings>,
    items: &[Item],
) -> Option<&'static str> {
    let has_heat = settings.is_some_and(|settings| {
        collect::has_transport(settings) || settings.heat_local.iter().any(|file| file.exists())
    });
    if items.iter().any(|item| item.needs_agent) {
        Some("deployments are queued and no agent is running; start heatshield.service")
    } else if !agent.finished_its_rounds && (has_heat || items.is_empty()) {
        Some("no agent is running, so what Heat wants now is unknown; start heatshield.service")
    } else {
        None
    }
}

impl Item {
    fn new(journal: &Journal, deployment: &Deployment, waiting: &Waiting<'_>) -> Self {
        let id = &deployment.id;
        let (state, audit) = (journal.state(id), journal.audit(id));
        let has_ended = state.has_ended();
        let result = has_ended.then(|| journal.result(id).ok()).flatten();
        let failure = match &result {
            Some(Some(result)) => result.failure_reason(deployment),
            Some(None) => Some("its result could not be stored".into()),
            None => None,
        };
        let said = audit.as_ref().and_then(|audit| audit.error.clone());
        let failure = failure.map(|reason| said.unwrap_or(reason));
        let hold = journal.hold_of(deployment).filter(|_| !has_ended && state != State::Running);
        let digest = hold.as_ref().filter(|hold| !hold.approved).map(|hold| hold.digest);
        let is_by_hand = hold.is_some_and(|hold| hold.held_by == HeldBy::Person);
        let waits = state == State::New && digest.is_none() && !is_by_hand;
        let obstacle = waits.then(|| waiting.obstacle(deployment)).flatten();
        let failed = failure.is_some();
        let (status, reason) = match state {
            _ if let Some(digest) = digest => (
                Progress::Held,
                Some(format!(
                    "waiting for `heatshield approve {id}` or `heatshield cancel {id}`\ndigest {digest}"
                )),
            ),
            State::New if is_by_hand => (
                Progress::Queued,
                Some("approved; to run it, repeat the `apply` or `retry` that held it".into()),
            ),
            State::New => (Progress::Queued, obstacle.as_ref().map(Obstacle::to_string)),
            State::Running => (Progress::Running, None),
            State::Interrupted(_) if journal.may_be_run_by_older_pass(id) => {
                (Progress::Running, None)
            }
            State::Interrupted(_) => {
                (Progress::Queued, Some("interrupted; the next pass deals with it".into()))
            }
            State::Rebooting(_) => (Progress::Queued, Some("waiting for a reboot".into())),
            State::Unknown(cause) => (Progress::Queued, Some(cause)),
            State::Unsent(marker) if marker.undeliverable => {
                (Progress::Undelivered, marker.error.map(|cause| format!("undeliverable: {cause}")))
            }
            State::Unsent(marker) => (Progress::Undelivered, marker.error),
            State::Done if failed => (Progress::Failed, failure),
            State::Done if result.is_none() => (Progress::Complete, Some(END_UNKNOWN.into())),
            State::Done => (Progress::Complete, None),
        };
        Self {
            id: id.clone(),
            name: deployment.name().into(),
            group: deployment.group().into(),
            status,
            reason: reason.map(|reason| clipped(&reason, 4000)),
            waiting_for: obstacle.as_ref().and_then(Obstacle::id),
            digest,
            audit: audit.map(Box::new),
            failed,
            needs_agent: status == Progress::Queued && !is_by_hand,
        }
    }
}
