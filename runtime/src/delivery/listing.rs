//! Whether Heat still lists a deployment, and how sure we are of that.
//!
//! A signal names a resource, not a deployment, so a result for an id that an update has replaced
//! would complete that update with the old outputs. A result therefore goes only to a Heat that is
//! known to list it. And nothing is cancelled, skipped or cleaned up unless Heat is known not to.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::{Clock, Heat, Origin};
use crate::collect::Source;
use crate::http::{self, Error, Kind};
use crate::model::{DeploymentId, Entry};
use crate::mutex::locked;

/// A list this young is as good as asking again.
const CURRENT: Duration = Duration::from_secs(1);
/// If Heat does not answer, what this process has just done goes by a list this young.
const RECENT: Duration = Duration::from_secs(60);
/// After a poll has timed out, deployments start for this long without waiting for it again.
const OUTAGE: Duration = Duration::from_secs(30);

/// The lists of deployments in the collected metadata.
#[derive(Default)]
pub struct Lists {
    /// The first boot's list is not among these, since it says nothing of what has happened since.
    pub all: Vec<(Source, Vec<Entry>)>,
    ids: HashSet<DeploymentId>,
    /// Whether Heat is one of the server's sources, so that its list must be among them.
    has_transport: bool,
}

impl Lists {
    pub fn with_transport(found: Vec<(Source, Vec<Entry>)>) -> Self {
        Self { has_transport: true, ..Self::without_transport(found) }
    }

    pub fn without_transport(mut all: Vec<(Source, Vec<Entry>)>) -> Self {
        // It still vouches for its own deployments while it is the only one.
        if all.iter().any(|(source, _)| *source != Source::Boot) {
            all.retain(|(source, _)| *source != Source::Boot);
        }
        let ids = all.iter().flat_map(|(_, list)| not_replaced(list)).collect();
        all.retain(|(source, _)| *source != Source::Boot);
        Self { all, ids, has_transport: false }
    }

    pub fn has(&self, wanted: Source) -> bool {
        self.all.iter().any(|(source, _)| *source == wanted)
    }

    /// Whether a deployment's absence from these means anything.
    pub fn is_whole(&self) -> bool {
        self.has(Source::Heat) || self.has(Source::Local) && !self.has_transport
    }

    /// `None` if we cannot tell.
    fn contains(&self, id: &DeploymentId) -> Option<bool> {
        // A server with no source at all is given its deployments by hand.
        if self.ids.contains(id) || !self.has_transport && self.all.is_empty() {
            Some(true)
        } else {
            self.is_whole().then_some(false)
        }
    }
}

/// Heat replaces a failed resource with a new one of the same name, and lists both until the new
/// one is complete. It no longer waits for the old one, whose result it would take for the new one's.
fn not_replaced(list: &[Entry]) -> impl Iterator<Item = DeploymentId> {
    let mut created: HashMap<[String; 2], String> = HashMap::new();
    let mut describe = |entry: &Entry| {
        let one = entry.open();
        let time = one.document["creation_time"].as_str()?.to_owned();
        let resource =
            [one.input("deploy_stack_id")?, one.input("deploy_resource_name")?].map(String::from);
        if one.action() == "CREATE" && created.get(&resource).is_none_or(|known| *known < time) {
            created.insert(resource.clone(), time.clone());
        }
        (one.action() != "DELETE").then_some((resource, time))
    };
    let described = Vec::from_iter(list.iter().map(|entry| (entry.id.clone(), describe(entry))));
    described.into_iter().filter_map(move |(id, found)| {
        let is_replaced =
            found.is_some_and(|(resource, time)| created.get(&resource) > Some(&time));
        (!is_replaced).then_some(id)
    })
}

pub struct Listing {
    heat: Arc<dyn Heat>,
    clock: Arc<dyn Clock>,
    polls: Mutex<Polls>,
    /// Held while Heat is being asked, so that those who need an answer at once share one.
    asking: Mutex<()>,
}

#[derive(Clone, Default)]
struct Polls {
    answered: Option<Instant>,
    /// The last poll's end and error, if it failed.
    failed: Option<(Instant, Error)>,
}

impl Listing {
    /// `reached` is when the agent last had Heat's list.
    pub fn new(heat: Arc<dyn Heat>, clock: Arc<dyn Clock>, reached: Option<SystemTime>) -> Self {
        let age = reached.and_then(|time| clock.wall().duration_since(time).ok());
        let answered = age.and_then(|age| clock.now().checked_sub(age));
        let polls = Mutex::new(Polls { answered, failed: None });
        Self { heat, clock, polls, asking: Mutex::default() }
    }

    /// The error says why we cannot tell.
    pub fn wants_result(&self, id: &DeploymentId, origin: Origin) -> http::Result<bool> {
        if let Err(error) = self.refresh(CURRENT)
            && !(origin == Origin::JustEnded && self.is_younger_than(RECENT))
        {
            return Err(error);
        }
        self.heat.lists().contains(id).ok_or_else(no_list)
    }

    /// Whether a deployment that is about to start has been withdrawn. In doubt it has not.
    pub fn is_withdrawn(&self, id: &DeploymentId) -> bool {
        self.is_withdrawn_as_of(id, CURRENT)
    }

    /// Like [`is_withdrawn`](Self::is_withdrawn), asking Heat only if the list is older than `age`.
    pub fn is_withdrawn_as_of(&self, id: &DeploymentId, age: Duration) -> bool {
        let may_ask_again = |(time, error): (Instant, Error)| {
            self.clock.now() - time
                > if error.kind == Kind::Timeout { OUTAGE.max(age) } else { age }
        };
        if self.polls().failed.is_none_or(may_ask_again) {
            let _ = self.refresh(age);
        }
        self.heat.lists().contains(id) == Some(false)
    }

    /// The lists, if they are fresh and whole enough to remove things by.
    pub fn fresh_lists(&self) -> http::Result<Arc<Lists>> {
        self.refresh(RECENT)?;
        Some(self.heat.lists()).filter(|lists| lists.is_whole()).ok_or_else(no_list)
    }

    fn refresh(&self, age: Duration) -> http::Result<()> {
        if self.is_younger_than(age) {
            return Ok(());
        }
        let (began, _alone) = (self.clock.now(), locked(&self.asking));
        match self.polls().failed {
            _ if self.is_younger_than(age) => return Ok(()),
            Some((time, error)) if time > began => return Err(error),
            _ => {}
        }
        let polled = self.heat.poll();
        let (now, mut polls) = (self.clock.now(), locked(&self.polls));
        match &polled {
            Ok(()) => *polls = Polls { answered: Some(now), failed: None },
            Err(error) => polls.failed = Some((now, error.clone())),
        }
        polled
    }

    fn is_younger_than(&self, age: Duration) -> bool {
        self.polls().answered.is_some_and(|time| self.clock.now() - time <= age)
    }

    fn polls(&self) -> Polls {
        locked(&self.polls).clone()
    }
}

pub(super) fn no_list() -> Error {
    Error::new(Kind::Reply, "there is no list of deployments from Heat")
}
