//! ZAQAR_MESSAGE: each message on the server's queue is a whole snapshot of the metadata.

use serde_json::Value;

use super::{Fetched, Source, as_document};
use crate::http::{Client, Method, Request, Result};
use crate::openstack::Session;
use crate::settings;

/// How many snapshots one round skips on its way to the newest.
const BACKLOG_LIMIT: usize = 1000;

pub struct Zaqar {
    queue: String,
    session: Session,
}

impl Zaqar {
    pub fn new(settings: settings::Zaqar) -> Self {
        Self { queue: settings.queue_id, session: Session::new(settings.credentials) }
    }

    fn pop(&mut self, client: &Client) -> Result<Option<Fetched>> {
        let reply = self.session.call_queue(client, &self.queue, |mut url| {
            url.set_query(Some("pop=1"));
            Ok(Request::new(Method::DELETE, url))
        })?;
        if reply.body.is_empty() {
            return Ok(None);
        }
        let body = reply.json()?.pointer_mut("/messages/0/body").map(Value::take);
        body.map(|body| as_document(body, |what| reply.invalid(what)).map(Fetched::Document))
            .transpose()
    }
}

impl Source for Zaqar {
    /// An empty queue means that the last snapshot is current.
    fn fetch(&mut self, client: &Client, _: bool) -> Result<Fetched> {
        let Some(mut newest) = self.pop(client)? else {
            return Ok(Fetched::Same);
        };
        // What has been popped is gone from the queue, so a later error must not lose it.
        for _ in 0..BACKLOG_LIMIT {
            let Ok(Some(newer)) = self.pop(client) else { break };
            newest = newer;
        }
        Ok(newest)
    }
}
