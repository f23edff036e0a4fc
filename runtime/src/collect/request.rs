//! POLL_TEMP_URL: a plain GET, conditional when the server allows.

use super::{Fetch, Fetched, Fingerprint, as_document};
use crate::http::{Client, Method, Reply, Request, Result, StatusCode};
use crate::settings::Endpoint;

pub struct Url {
    endpoint: Endpoint,
    condition: Option<(&'static str, String)>,
    last: Fingerprint,
}

impl Url {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, condition: None, last: Fingerprint::default() }
    }
}

impl Fetch for Url {
    fn fetch(&mut self, client: &Client, remembered: bool) -> Result<Fetched> {
        let mut request =
            Request::new(Method::GET, self.endpoint.url.clone()).timeout(self.endpoint.timeout);
        let condition = self.condition.as_ref().filter(|_| remembered);
        if let Some((header, value)) = condition {
            request = request.header(header, value);
        }
        let reply = client.follow(&request)?;
        if condition.is_some() && reply.status == StatusCode::NOT_MODIFIED {
            return Ok(Fetched::Same);
        }
        let reply = reply.ok()?;
        let parse =
            || as_document(reply.json()?, |what| reply.invalid(what)).map(Fetched::Document);
        self.last
            .unless_same(&reply.body, remembered, parse)
            .inspect(|_| self.condition = condition_for(&reply))
    }
}

fn condition_for(reply: &Reply) -> Option<(&'static str, String)> {
    if let Some(tag) = reply.header("ETag") {
        return Some(("If-None-Match", tag.into()));
    }
    // Dates count whole seconds, so one from this very second could hide a second change.
    let modified =
        reply.header("Last-Modified").filter(|date| Some(*date) != reply.header("Date"))?;
    Some(("If-Modified-Since", modified.into()))
}
