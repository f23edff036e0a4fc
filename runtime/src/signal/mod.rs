//! Tells Heat a result, by whichever transport the deployment's inputs describe.

mod heat;
mod queue;
mod signed_url;
mod trim;

use std::time::Duration;

use serde_json::Value;
use url::Url;

pub use trim::fit;

use crate::http::{self, Client, Error, Kind, Result};
use crate::model::{Deployment, Outcome, json};
use crate::openstack::Session;
use crate::policy::Policy;
use crate::settings::{Credentials, Settings};

/// Where a result goes. With NO_SIGNAL there is none.
pub enum Target {
    /// CFN_SIGNAL is a POST, TEMP_URL_SIGNAL a PUT.
    SignedUrl {
        url: Url,
        put: bool,
    },
    Queue {
        credentials: Credentials,
        queue: String,
    },
    Heat(Credentials),
}

impl Target {
    /// The inputs that are present decide, as with the Python agent.
    pub fn all(deployment: &Deployment) -> Result<Vec<Self>> {
        let input = |name: &str| deployment.input(name).map(String::from);
        let mut targets = Vec::new();
        if let Some(url) = deployment.input("deploy_signal_id") {
            let put = deployment.input("deploy_signal_verb") == Some("PUT");
            targets.push(Self::SignedUrl { url: http::parse_url("deploy_signal_id", url)?, put });
        }
        if let Some(url) = deployment.input("deploy_auth_url") {
            let credentials = Credentials {
                auth_url: http::parse_url("deploy_auth_url", url)?,
                user_id: required(deployment, "deploy_user_id")?.into(),
                password: required(deployment, "deploy_password")?.into(),
                project_id: required(deployment, "deploy_project_id")?.into(),
                region: input("deploy_region_name"),
                interface: "public".into(),
            };
            targets.push(match input("deploy_queue_id") {
                Some(queue) => Self::Queue { credentials, queue },
                None => Self::Heat(credentials),
            });
        }
        Ok(targets)
    }

    /// The first server that a signal goes to.
    pub fn url(&self) -> &Url {
        match self {
            Self::SignedUrl { url, .. } => url,
            Self::Queue { credentials, .. } | Self::Heat(credentials) => &credentials.auth_url,
        }
    }

    /// In bytes of encoded body, a little under what a stock cloud takes.
    fn size_limit(&self) -> usize {
        match self {
            Self::SignedUrl { put: true, .. } => 8 << 20,
            Self::SignedUrl { .. } | Self::Heat(_) => 950_000,
            Self::Queue { .. } => 250_000,
        }
    }
}

/// Whether Heat waits for this deployment's result.
pub fn is_awaited(deployment: &Deployment) -> bool {
    !Target::all(deployment).is_ok_and(|targets| targets.is_empty())
}

/// How long a result must be held back once it is made.
///
/// After the first action, Heat reads a Swift object only if its `Last-Modified` is later than the
/// update. Ceph's gateway cuts that to whole seconds, and MySQL may round the update's time up. Sending
/// twice would not do, since Heat could take the second for the answer to its next update.
pub fn delay(deployment: &Deployment) -> Duration {
    let is_object = deployment.input("deploy_signal_verb") == Some("PUT");
    let is_first = deployment.input("deploy_action") == Some("CREATE");
    if is_object && !is_first { Duration::from_millis(1500) } else { Duration::ZERO }
}

/// An error if policy would keep the result from going where it must.
pub fn check_hosts(deployment: &Deployment, policy: &Policy) -> anyhow::Result<()> {
    let targets = Target::all(deployment).unwrap_or_default();
    targets.iter().try_for_each(|target| policy.check_signal_host(target.url()))
}

#[derive(Clone)]
pub struct Sender {
    pub client: Client,
    pub policy: Policy,
    pub settings: Option<Settings>,
}

impl Sender {
    pub fn send(&self, deployment: &Deployment, outcome: &Outcome) -> Result<()> {
        let body = json::spaced(&Value::Object(fit(deployment, outcome.clone()).0));
        for target in Target::all(deployment)? {
            self.allow(target.url())?;
            match target {
                Target::SignedUrl { url, put } => {
                    signed_url::send(self, deployment, url, put, &body)
                }
                Target::Queue { credentials, queue } => {
                    queue::send(self, self.session(credentials), &queue, &body)
                }
                Target::Heat(credentials) => {
                    heat::send(self, self.session(credentials), deployment, &body)
                }
            }?;
        }
        Ok(())
    }

    fn session(&self, credentials: Credentials) -> Session {
        let interface = self.settings.as_ref().map_or("public", |settings| &settings.interface);
        let credentials = Credentials { interface: interface.into(), ..credentials };
        Session::for_signals(credentials, &self.policy)
    }

    fn allow(&self, url: &Url) -> Result<()> {
        let allowed = self.policy.check_signal_host(url);
        allowed.map_err(|refusal| Error::new(Kind::Settings, refusal.to_string()))
    }
}

fn required<'a>(deployment: &'a Deployment, name: &str) -> Result<&'a str> {
    let missing = || Error::new(Kind::Settings, format!("the signal needs the input {name}"));
    deployment.input(name).ok_or_else(missing)
}
