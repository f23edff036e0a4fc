//! The server's state, put together from the agent's word, the metadata and the journal.

use serde::Serialize;

use super::presence;
use crate::collect::{self, Cache, Health};
use crate::journal::{Audit, Journal, State};
use crate::model::{Deployment, DeploymentId, Kind};
use crate::paths::Paths;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::text::clipped;
use crate::{confine, signal};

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
    pub audit: Option<Audit>,
    /// Whether the hook failed, delivered or not.
    #[serde(skip)]
    failed: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Queued,
    Running,
    Complete,
    Failed,
    Undelivered,
}

/// What Heat lists. With `all`, or on a server that has no metadata, also all that ever ran.
pub fn deployments(paths: &Paths, all: bool) -> Vec<Deployment> {
    let journal = Journal::new(paths);
    let settings = Settings::load(paths, &presence::ask(paths).arguments).ok();
    let listed =
        settings.and_then(|settings| collect::deployments(&Cache::new(&settings).last_files()));
    let mut recorded = if all || listed.is_none() { journal.recorded() } else { Vec::new() };
    let listed = listed.unwrap_or_default();
    let ids: std::collections::HashSet<&DeploymentId> = listed.iter().map(|one| &one.id).collect();
    recorded.retain(|id| !ids.contains(id));
    recorded.sort_by_cached_key(|id| {
        journal.record_path(id).metadata().and_then(|found| found.modified()).ok()
    });
    recorded.iter().map(|id| journal.record(id)).chain(listed).collect()
}

impl Status {
    pub fn gather(paths: &Paths, mut deployments: Vec<Deployment>) -> Self {
        let (word, journal) = (presence::ask(paths), Journal::new(paths));
        let in_pass = super::refresh_is_running(paths);
        deployments.retain(|one| match one.kind {
            Kind::NothingToDo => false,
            Kind::Merged => signal::is_awaited(one),
            Kind::Hook(_) | Kind::Malformed(_) => true,
        });
        let items: Vec<Item> =
            deployments.iter().map(|one| Item::new(&journal, one, in_pass)).collect();
        let any = |status: Progress| items.iter().any(|item| item.status == status);

        let mut problems = match Policy::load(paths) {
            Ok(policy) => policy.mistakes().map(String::from).collect(),
            Err(error) => vec![format!("{error:#}")],
        };
        problems
            .extend(Settings::load(paths, &word.arguments).err().map(|error| format!("{error:#}")));
        problems.extend(word.failure);
        if any(Progress::Queued) && !in_pass && word.pid.is_none() {
            problems.push(
                "deployments are queued and no agent is running; start heatshield.service".into(),
            );
        }
        let missing_wall = (confine::landlock_abi() == 0).then_some(
            "a wall is missing: this kernel has no Landlock, so hooks run behind wasmtime and \
             seccomp alone, and tenant code is refused",
        );
        // Many clouds have no EC2 metadata, and Heat does not need it.
        let source_is_down =
            word.sources.iter().any(|one| one.error.is_some() && one.name != "ec2");
        let unsettled =
            any(Progress::Undelivered) || any(Progress::Queued) || any(Progress::Running);
        let status = if word.busy || in_pass {
            Overall::Running
        } else if items.iter().any(|item| item.failed) {
            Overall::Error
        } else if source_is_down || unsettled || !problems.is_empty() {
            Overall::Degraded
        } else {
            Overall::Done
        };
        let warnings = missing_wall.map(String::from).into_iter().collect();
        Self {
            status,
            agent_pid: word.pid,
            sources: word.sources,
            deployments: items,
            problems,
            warnings,
        }
    }
}

impl Item {
    fn new(journal: &Journal, deployment: &Deployment, in_pass: bool) -> Self {
        let id = &deployment.id;
        let (state, audit) = (journal.state(id), journal.audit(id));
        let said = audit.as_ref().and_then(|audit| audit.error.clone());
        let failure = match journal.result(id) {
            Ok(result) => result.failure_reason(deployment),
            Err(_) => {
                journal.result_path(id).exists().then(|| "its result could not be stored".into())
            }
        };
        let failure = failure.filter(|_| state != State::New).map(|reason| said.unwrap_or(reason));
        let failed = failure.is_some();
        let (status, reason) = match state {
            State::New => (Progress::Queued, None),
            State::Started if in_pass => (Progress::Running, None),
            State::Started => {
                (Progress::Queued, Some("interrupted; the next pass deals with it".into()))
            }
            State::Rebooting => (Progress::Queued, Some("waiting for a reboot".into())),
            State::Unsent(marker) if marker.undeliverable => {
                (Progress::Undelivered, marker.error.map(|cause| format!("undeliverable: {cause}")))
            }
            State::Unsent(marker) => (Progress::Undelivered, marker.error),
            State::Done if failed => (Progress::Failed, failure),
            State::Done => (Progress::Complete, None),
        };
        Self {
            id: id.clone(),
            name: deployment.name().into(),
            group: deployment.group().into(),
            status,
            reason: reason.map(|reason| clipped(&reason, 4000)),
            audit,
            failed,
        }
    }
}
