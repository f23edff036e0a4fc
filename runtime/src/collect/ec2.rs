//! The instance's EC2-style metadata, which never changes and so is fetched once.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use url::Url;

use super::{Fetch, Fetched, config_drive};
use crate::http::{self, Backoff, Client, Error, Kind, Method, Request, Result};
use crate::model::document;
use crate::settings::Endpoint;

const DEPTH_LIMIT: usize = 16;
const REQUEST_LIMIT: usize = 2000;

pub struct Ec2 {
    endpoint: Option<Endpoint>,
    cached: PathBuf,
    /// Many clouds have no such service, and waiting for it would slow every poll of Heat.
    failure: Option<(Error, Instant)>,
    backoff: Backoff,
}

impl Ec2 {
    pub fn new(endpoint: Option<Endpoint>, cached: PathBuf) -> Self {
        let backoff = Backoff::new(Duration::from_secs(60), Duration::from_secs(3600));
        Self { endpoint, cached, failure: None, backoff }
    }
}

impl Fetch for Ec2 {
    fn fetch(&mut self, client: &Client, _: bool) -> Result<Fetched> {
        if document::read_raw(&self.cached).is_ok_and(|data| data.is_object() && data.is_truthy()) {
            return Ok(Fetched::Same);
        }
        let Some(endpoint) = &self.endpoint else {
            return Ok(Fetched::Nothing);
        };
        if let Some((error, _)) = self.failure.as_ref().filter(|(_, retry)| Instant::now() < *retry)
        {
            return Err(error.clone());
        }
        match config_drive::read() {
            Ok(Some(document)) => return Ok(Fetched::Document(document)),
            Ok(None) => {}
            Err(error) => tracing::warn!("failed to read the config drive: {error:#}"),
        }
        let mut crawl = Crawl { client, timeout: endpoint.timeout, requests: 0 };
        let tree = crawl.tree(&endpoint.url, 0);
        let tree = tree.map(|tree| Fetched::Document((&Value::Object(tree)).into()));
        tree.inspect_err(|error| {
            self.failure = Some((error.clone(), Instant::now() + self.backoff.pause()))
        })
    }
}

struct Crawl<'a> {
    client: &'a Client,
    timeout: Duration,
    requests: usize,
}

impl Crawl<'_> {
    fn tree(&mut self, url: &Url, depth: usize) -> Result<Map<String, Value>> {
        let mut tree = Map::new();
        for line in
            self.text(http::below(url, [""]), depth)?.lines().filter(|line| !line.is_empty())
        {
            // `0=name` is how the list of public keys spells the subtree `0/`.
            let subtree = line.split_once('=').map(|(index, _)| index).or(line.strip_suffix('/'));
            let value = match subtree {
                Some(name) => self.tree(&http::below(url, [name]), depth + 1)?.into(),
                None => self.text(http::below(url, [line]), depth)?.into(),
            };
            tree.insert(subtree.unwrap_or(line).into(), value);
        }
        Ok(tree)
    }

    fn text(&mut self, url: Url, depth: usize) -> Result<String> {
        self.requests += 1;
        if depth > DEPTH_LIMIT || self.requests > REQUEST_LIMIT {
            return Err(Error::about(
                &url,
                Kind::TooLarge,
                "lists more than 2000 entries or 16 levels",
            ));
        }
        let request =
            Request { size_limit: 1 << 20, ..Request::new(Method::GET, url).timeout(self.timeout) };
        Ok(String::from_utf8_lossy(&self.client.follow(&request)?.ok()?.body).into_owned())
    }
}
