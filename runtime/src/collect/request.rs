//! POLL_TEMP_URL: a plain GET, conditional when the server allows.

use std::time::Instant;

use super::newest::{self, Newest};
use super::{Fetch, Fetched, Fingerprint, as_document, json_body};
use crate::http::{Client, Method, Reply, Request, Result, StatusCode};
use crate::paths::Paths;
use crate::settings::Endpoint;

pub struct Url {
    endpoint: Endpoint,
    /// The header that asks for changes only, and when it was made.
    condition: Option<(&'static str, String, Instant)>,
    last: Fingerprint,
    newest: Newest,
}

impl Url {
    pub fn new(paths: &Paths, endpoint: Endpoint) -> Self {
        let newest = Newest::new(paths.state("newest-reply.json"), &endpoint.url);
        Self { endpoint, condition: None, last: Fingerprint::default(), newest }
    }
}

impl Fetch for Url {
    fn fetch(&mut self, client: &Client, remembered: bool) -> Result<Fetched> {
        let mut request =
            Request::new(Method::GET, self.endpoint.url.clone()).timeout(self.endpoint.timeout);
        // A server whose clock was set back would answer "not modified since" to every change.
        let condition = self.condition.as_ref().filter(|(header, _, made)| {
            remembered && (*header == "If-None-Match" || made.elapsed() < newest::PATIENCE)
        });
        if let Some((header, value, _)) = condition {
            request = request.header(header, value);
        }
        let reply = client.follow(&request)?;
        if condition.is_some() && reply.status == StatusCode::NOT_MODIFIED {
            return Ok(Fetched::Same);
        }
        let mut reply = reply.ok()?;
        self.condition = None;
        self.newest.check(&reply)?;
        let print = self.last.of(&reply.body);
        let fetched = self.last.unless_same(print, remembered, || {
            as_document(json_body(&mut reply)?, &reply).map(Fetched::Document)
        });
        match fetched {
            Ok(_) => self.condition = condition_for(&reply),
            Err(_) => self.newest.discard(),
        }
        fetched
    }

    fn commit(&mut self) {
        self.newest.commit();
    }

    fn discard(&mut self) {
        self.newest.discard();
    }
}

fn condition_for(reply: &Reply) -> Option<(&'static str, String, Instant)> {
    if let Some(tag) = reply.header("ETag") {
        return Some(("If-None-Match", tag.into(), Instant::now()));
    }
    // Dates count whole seconds, so one from this very second could hide a second change.
    let modified =
        reply.header("Last-Modified").filter(|date| Some(*date) != reply.header("Date"))?;
    Some(("If-Modified-Since", modified.into(), Instant::now()))
}
