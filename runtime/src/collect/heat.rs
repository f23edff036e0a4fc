//! POLL_SERVER_HEAT: the server's metadata from Heat's own API.

use super::{Fetch, Fetched, Fingerprint, as_document, json_body};
use crate::http::{Client, Method, Request, Result};
use crate::openstack::{Session, resource_url};
use crate::settings;

pub struct Heat {
    settings: settings::Heat,
    session: Session,
    last: Fingerprint,
}

impl Heat {
    pub fn new(settings: settings::Heat) -> Self {
        Self {
            session: Session::new(settings.credentials.clone()),
            settings,
            last: Fingerprint::default(),
        }
    }
}

impl Fetch for Heat {
    fn fetch(&mut self, client: &Client, remembered: bool) -> Result<Fetched> {
        let settings::Heat { stack_id, resource_name, .. } = &self.settings;
        let mut reply = self.session.call(client, "orchestration", |endpoint| {
            Ok(Request::new(
                Method::GET,
                resource_url(endpoint, stack_id, resource_name, "metadata"),
            ))
        })?;
        self.last.unless_same(self.last.of(&reply.body), remembered, || {
            let metadata = json_body(&mut reply)?.get("metadata");
            as_document(metadata.unwrap_or_default(), &reply).map(Fetched::Document)
        })
    }
}
