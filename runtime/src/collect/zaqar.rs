//! ZAQAR_MESSAGE: each message on the server's queue is a whole snapshot of the metadata.

use super::{Fetch, Fetched, as_document, json_body};
use crate::http::{Client, Method, Request, Result};
use crate::openstack::Session;
use crate::settings;

pub struct Zaqar {
    queue: String,
    session: Session,
}

impl Zaqar {
    pub fn new(settings: settings::Zaqar) -> Self {
        Self { queue: settings.queue_id, session: Session::new(settings.credentials) }
    }
}

impl Fetch for Zaqar {
    /// An empty queue means that the last snapshot is current.
    fn fetch(&mut self, client: &Client, _: bool) -> Result<Fetched> {
        let mut reply = self.session.call_queue(client, &self.queue, |mut url| {
            url.set_query(Some("pop=1"));
            Ok(Request::new(Method::DELETE, url))
        })?;
        if reply.body.is_empty() {
            return Ok(Fetched::Same);
        }
        let messages = json_body(&mut reply)?.get("messages").unwrap_or_default();
        match messages.items().next().and_then(|message| message.get("body")) {
            Some(body) => as_document(body, &reply).map(Fetched::Document),
            None => Ok(Fetched::Same),
        }
    }

    fn is_queue(&self) -> bool {
        true
    }
}
