//! A Keystone v3 login, kept until its token is refused or about to expire.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use url::Url;

use crate::http::{self, Client, Error, Kind, Method, Reach, Reply, Request, Result, StatusCode};
use crate::policy::Policy;
use crate::settings::Credentials;

/// Keystone's default lifetime is an hour. Counting from the login needs no trust in our clock.
const REUSE: Duration = Duration::from_secs(50 * 60);

pub struct Session {
    credentials: Credentials,
    token: Option<Token>,
    /// The policy that bounds redirects, in a session that carries results.
    policy: Option<Policy>,
}

struct Token {
    text: String,
    catalog: Value,
    issued: Instant,
}

impl Session {
    /// A session for polling, whose requests stay with the servers that they are sent to.
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, token: None, policy: None }
    }

    /// A session whose requests may be redirected within the policy's `signal_hosts`.
    pub fn for_signals(credentials: Credentials, policy: &Policy) -> Self {
        Self { policy: Some(policy.clone()), ..Self::new(credentials) }
    }

    /// Sends the request that `build` makes from a service's endpoint, logging in as needed.
    pub fn call(
        &mut self,
        client: &Client,
        service: &str,
        build: impl Fn(&Url) -> Result<Request>,
    ) -> Result<Reply> {
        let hosts = self.policy.as_ref().map(|policy| |next: &Url| policy.check_signal_host(next));
        let reach = hosts.as_ref().map_or(Reach::SameServer, |hosts| Reach::SignalHosts(hosts));
        loop {
            let kept = self.token.take().filter(|token| token.issued.elapsed() < REUSE);
            let reused = kept.is_some();
            let token = kept.map_or_else(|| self.credentials.log_in(client, reach), Ok)?;
            // A catalog without the service is dropped with its token, in case it is mended.
            let endpoint = self.credentials.endpoint(&token.catalog, service)?;
            let request = build(&endpoint)?.header("X-Auth-Token", &token.text);
            self.token = Some(token);
            let reply = client.call_api(&request.header("Accept", "application/json"), reach)?;
            if reply.status == StatusCode::UNAUTHORIZED {
                self.token = None;
                if reused {
                    continue;
                }
            }
            return reply.ok();
        }
    }

    /// Like [`call`](Self::call), for the messages of one Zaqar queue.
    pub fn call_queue(
        &mut self,
        client: &Client,
        queue: &str,
        build: impl Fn(Url) -> Result<Request>,
    ) -> Result<Reply> {
        let project = self.credentials.project_id.clone();
        self.call(client, "messaging", |endpoint| {
            let request = build(http::below(endpoint, ["v2", "queues", queue, "messages"]))?;
            // Zaqar hides a client's own messages from it, so every request is a new client.
            let id = uuid::Uuid::new_v4().to_string();
            Ok(request.header("Client-ID", &id).header("X-Project-Id", &project))
        })
    }
}

impl Credentials {
    fn log_in(&self, client: &Client, reach: Reach<'_>) -> Result<Token> {
        let user = json!({"id": self.user_id, "password": self.password});
        let body = json!({"auth": {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"id": self.project_id}},
        }});
        let request = Request::new(Method::POST, self.tokens_url()).json(body.to_string());
        let reply = client.call_api(&request, reach)?.ok()?;
        let text = reply.header("X-Subject-Token").ok_or_else(|| reply.invalid("no token"))?;
        let catalog = reply.json()?["token"]["catalog"].clone();
        Ok(Token { text: text.into(), catalog, issued: Instant::now() })
    }

    /// Keystone always serves v3 beside the root or `/v2.0`, so asking it would only add a request.
    fn tokens_url(&self) -> Url {
        let mut base = self.auth_url.clone();
        let path = self.auth_url.path().trim_end_matches('/');
        base.set_path(path.trim_end_matches("/v2.0").trim_end_matches("/v3"));
        http::below(&base, ["v3", "auth", "tokens"])
    }

    fn endpoint(&self, catalog: &Value, service: &str) -> Result<Url> {
        let in_region = |endpoint: &Value| match &self.region {
            Some(region) => endpoint["region_id"] == *region || endpoint["region"] == *region,
            None => true,
        };
        let found = (catalog.as_array().into_iter().flatten())
            .filter(|entry| entry["type"] == service)
            .flat_map(|entry| entry["endpoints"].as_array().into_iter().flatten())
            .find(|endpoint| endpoint["interface"] == self.interface && in_region(endpoint));
        found.and_then(|endpoint| endpoint["url"].as_str()?.parse().ok()).ok_or_else(|| {
            let message = format!(
                "Keystone's catalog has no {} endpoint for {service} in {}; check `region_name` \
                 and `interface`",
                self.interface,
                self.region.as_deref().unwrap_or("any region"),
            );
            Error::new(Kind::Catalog, message)
        })
    }
}
