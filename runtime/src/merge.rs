//! Decides which configs of `os-apply-config` and `Heat::Ungrouped` deployments are merged into
//! the metadata.
//!
//! Whoever puts a refresh's metadata together decides once and passes the [`Decisions`] on, so the
//! rendered files and Heat's answer cannot disagree.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::journal::{Journal, State};
use crate::model::document::{self, DEPLOYMENTS, SETTINGS};
use crate::model::{Deployment, DeploymentId, Kind, Outcome, Raw};
use crate::paths::Paths;
use crate::policy::Policy;
use crate::settings::{Arguments, Settings};
use crate::{signal, signing};

/// With these a config could redirect the agent or replace Heat's list.
const RESERVED_KEYS: [&str; 2] = [SETTINGS, DEPLOYMENTS];
/// How every refusal begins. Stored results are recognised by it, so it must not change.
const REFUSED: &str = "the config was not merged";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Decision {
    Merged {
        /// The reserved keys that the config had.
        dropped: Vec<String>,
    },
    /// With the message for Heat.
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Decisions {
    by_id: BTreeMap<String, Decision>,
    /// Why there was no policy. Every config is then missing, so nothing may be rendered.
    policy_error: Option<String>,
}

/// A config that is to be merged.
pub struct Config {
    pub id: DeploymentId,
    pub name: String,
    pub data: Raw,
}

pub struct Merger {
    paths: Paths,
    journal: Journal,
    /// The error is why no config at all is merged.
    policy: Result<Policy, String>,
    /// Why a config is refused unless it is merged already, where policy does not say.
    closed: Option<Closed>,
    pub decisions: Decisions,
}

struct Closed {
    refusal: String,
    cache: Option<PathBuf>,
}

impl Closed {
    /// Either agent caches each config that it merges, and notes it as `.last` after a good refresh.
    fn has_merged(&self, deployment: &Deployment) -> bool {
        let name = deployment.name();
        let Some(cache) = self.cache.as_ref().filter(|_| !name.contains('/')) else { return false };
        let content = |config: &Raw| without_reserved_keys(config).parse().ok();
        let cached = document::read_raw(&cache.join(format!("{name}.json.last"))).ok();
        let cached = cached.and_then(|cached| content(&cached));
        cached.is_some() && cached == content(&(&deployment.document["config"]).into())
    }
}

impl Merger {
    pub fn new(paths: &Paths, policy: Result<Policy>) -> Self {
        let policy = policy.map_err(|error| {
            format!("nothing runs until the server's policy is mended: {error:#}")
        });
        let policy_error = policy.as_ref().err().cloned();
        let mut closed = None;
        let policy = policy.and_then(|policy| match policy.check_merging(paths) {
            Ok(()) => Ok(policy),
            Err(refusal) if policy.merge_config.is_some() => Err(format!("{refusal:#}")),
            Err(refusal) => {
                let cache = Settings::load(paths, &Arguments::default()).map(|it| it.cachedir);
                closed = Some(Closed { refusal: format!("{refusal:#}"), cache: cache.ok() });
                Ok(policy)
            }
        });
        let decisions = Decisions { policy_error, ..Decisions::default() };
        Self { paths: paths.clone(), journal: Journal::new(paths), policy, closed, decisions }
    }

    /// Decides, and notes the decision. A deployment of another kind has no config to merge, and
    /// one that is listed twice counts once.
    pub fn take(&mut self, deployment: &Deployment) -> Option<Config> {
        let id = &deployment.id;
        if deployment.kind != Kind::Merged || self.decisions.get(id).is_some() {
            return None;
        }
        let (decision, config) = match self.decide(deployment) {
            Ok((data, dropped)) => {
                let config = Config { id: id.clone(), name: deployment.name().into(), data };
                (Decision::Merged { dropped }, Some(config))
            }
            Err(cause) => (Decision::Refused(format!("{REFUSED}: {cause:#}")), None),
        };
        self.decisions.by_id.insert(id.to_string(), decision);
        config
    }

    /// The config to merge and the keys that were dropped from it, or the refusal.
    fn decide(&self, deployment: &Deployment) -> Result<(Raw, Vec<String>)> {
        let id = &deployment.id;
        let earlier = self.earlier_result(id);
        ensure!(
            !earlier.as_ref().is_some_and(|result| is_refusal(deployment, result)),
            "it was refused before; `heatshield retry {id}` asks again"
        );
        let policy = self.policy.as_ref().map_err(|refusal| anyhow::anyhow!("{refusal}"))?;
        // A default must not take away what the server had when it changed agents.
        if let Some(closed) = self.closed.as_ref().filter(|it| !it.has_merged(deployment)) {
            bail!("{}", closed.refusal);
        }
        let config = &deployment.document["config"];
        // A refusal by policy is no withdrawal. Another config under the same id gains nothing.
        let has_succeeded = || {
            earlier.is_some_and(|result| result.failure_reason(deployment).is_none())
                && self.journal.record(id).document["config"] == *config
        };
        let admitted = (policy.check_stack(deployment))
            .and_then(|()| signal::check_hosts(deployment, policy))
            .and_then(|()| signing::check(deployment, policy, &self.paths));
        if admitted.is_err() && !has_succeeded() {
            admitted?;
        }

        match config {
            // Heat sends empty text for a deployment that has no config.
            Value::String(text) => ensure!(
                text.trim().is_empty(),
                "it is text, and only a map can be merged into the metadata. Use a \
                 StructuredConfig, or if a hook should run it, give it a `group`, such as `script`"
            ),
            Value::Object(_) | Value::Null => {}
            _ => bail!("it must be a map, because its keys become keys of the metadata"),
        }
        let dropped = RESERVED_KEYS.into_iter().filter(|key| config.get(key).is_some());
        Ok((without_reserved_keys(&config.into()), dropped.map(String::from).collect()))
    }

    /// A result that cannot be read counts as none, so today's policy decides. Heat hears of a
    /// refusal only once it is stored whole, so a full disk hides none.
    fn earlier_result(&self, id: &DeploymentId) -> Option<Outcome> {
        (self.journal.state(id) != State::New).then(|| self.journal.result(id).ok())??
    }
}

/// Whether this result says that a config was not merged. That is final, whatever policy says later.
pub fn is_refusal(deployment: &Deployment, result: &Outcome) -> bool {
    deployment.kind == Kind::Merged && result.text(Outcome::STDERR).starts_with(REFUSED)
}

impl Decisions {
    /// `None` for a deployment that was listed after these were made. It waits for the next.
    pub fn get(&self, id: &DeploymentId) -> Option<&Decision> {
        self.by_id.get(id.as_str())
    }

    pub fn has_refusals(&self) -> bool {
        self.by_id.values().any(|decision| matches!(decision, Decision::Refused(_)))
    }

    /// An error if policy did not load.
    pub fn check_policy(&self) -> Result<()> {
        self.policy_error.as_ref().map_or(Ok(()), |error| bail!("{error}"))
    }
}

impl Decision {
    /// What Heat is told once the refresh has ended. The error is the message of a failure.
    pub fn answer(&self, id: &DeploymentId, refresh: &Result<()>) -> Result<Outcome, String> {
        match (self, refresh) {
            (Self::Refused(message), _) => Err(message.clone()),
            (Self::Merged { .. }, Err(error)) => Err(format!(
                "{error:#}\nThe config may have been applied, and a later refresh applies it if it \
                 is still listed"
            )),
            (Self::Merged { dropped }, Ok(())) => {
                let note = |key| format!("the key `{key}` was left out: no config may set it\n");
                let said = format!("os-apply-config deployment {id} completed");
                Ok(Outcome::success(said, dropped.iter().map(note).collect()))
            }
        }
    }
}

/// The deployments of a list that may be of the merged kind. The others are not even parsed.
pub fn candidates(list: &Raw) -> impl Iterator<Item = Deployment> {
    list.items().filter(Deployment::may_be_merged).map(|entry| Deployment::read(&entry))
}

pub fn without_reserved_keys(config: &Raw) -> Raw {
    if !config.is_object() {
        return config.clone();
    }
    Raw::object(config.members().filter(|(key, _)| !RESERVED_KEYS.contains(&key.as_str())))
}
